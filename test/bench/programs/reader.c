/*
 * reader COUNT count|latency SETTING... < "topic partitions" lines
 *
 * A read_committed consumer.  Once it has COUNT messages and is at the end of every partition, it
 * prints how many it saw, and how many different numbers from 0 to COUNT - 1 their keys held.
 * For latency, it first prints the time that each value starts with, and the time it came.
 */
#include "client.h"

#define PATIENCE_SECONDS 60

static long expected, seen, distinct, unfinished_partitions;
static bool *key_seen;
static bool print_latency;

/* The first number in some bytes, or -1. */
static long
first_number(const char *bytes, size_t len)
{
	long number = -1;

	for (size_t i = 0; i < len; i++)
		if (bytes[i] >= '0' && bytes[i] <= '9')
			number = (number < 0 ? 0 : number * 10) + (bytes[i] - '0');
		else if (number >= 0)
			break;
	return number;
}

static void
consume(rd_kafka_message_t *message, void *opaque)
{
	bool *finished = (bool *) rd_kafka_topic_opaque(message->rkt) + message->partition;
	bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;

	unfinished_partitions += *finished - at_end;
	*finished = at_end;
	if (message->err)
		return;

	long key = first_number(message->key, message->key_len);

	seen++;
	if (key >= 0 && key < expected && !key_seen[key])
	{
		key_seen[key] = true;
		distinct++;
	}
	if (print_latency)
		printf("%ld %.0f\n", first_number(message->payload, message->len),
			   seconds(CLOCK_REALTIME) * 1e6);
}

static void
start_topic(rd_kafka_t *consumer, rd_kafka_queue_t *queue, const char *name, int partitions)
{
	rd_kafka_topic_conf_t *conf = rd_kafka_topic_conf_new();

	rd_kafka_topic_conf_set_opaque(conf, calloc(partitions, sizeof(bool)));

	rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, name, conf);

	for (int partition = 0; partition < partitions; partition++)
		if (rd_kafka_consume_start_queue(topic, partition, 0, queue) != 0)
			fail(name, rd_kafka_err2str(rd_kafka_last_error()));
	unfinished_partitions += partitions;
}

int
main(int argc, char **argv)
{
	rd_kafka_t *consumer = open_client(RD_KAFKA_CONSUMER, argv + 3);
	rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
	double progress_at = seconds(CLOCK_MONOTONIC);
	char name[256];
	int partitions;

	expected = strtol(argv[1], NULL, 10);
	print_latency = strcmp(argv[2], "latency") == 0;
	key_seen = calloc(expected, sizeof(bool));
	while (scanf("%255s %d", name, &partitions) == 2)
		start_topic(consumer, queue, name, partitions);

	while ((seen < expected || unfinished_partitions > 0) &&
		   seconds(CLOCK_MONOTONIC) - progress_at < PATIENCE_SECONDS)
	{
		if (rd_kafka_consume_callback_queue(queue, 20, consume, NULL) > 0)
			progress_at = seconds(CLOCK_MONOTONIC);
		rd_kafka_poll(consumer, 0);
	}
	printf("%ld %ld\n", seen, distinct);
	return 0;
}

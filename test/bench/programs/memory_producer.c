/*
 * memory_producer TOPIC COUNT SETTING... < values
 *
 * librdkafka with no database behind it.  Sends key 0 to connect, then keys 1 to COUNT with the
 * input's lines as values, and prints the wall and CPU seconds that those took.
 */
#include <stdint.h>

#include "client.h"

#define MAX_VALUES 100000

static char *values[MAX_VALUES];
static size_t lengths[MAX_VALUES];

static int
read_values(void)
{
	int count = 0;
	size_t capacity = 0;
	ssize_t len;

	while (count < MAX_VALUES && (len = getline(&values[count], &capacity, stdin)) > 0)
	{
		lengths[count++] = len - 1;
		capacity = 0;
	}
	if (count == 0)
		fail("input", "no values");
	return count;
}

/* Gives an id the 62 random bits that a version 7 UUID has, so that it compresses like one. */
static void
vary_id(char *id, uint64_t n)
{
	uint64_t bits = n * UINT64_C(0x9E3779B97F4A7C15);

	bits = (bits ^ (bits >> 31)) * UINT64_C(0xBF58476D1CE4E5B9);
	for (int i = 20; i < 36; i++, bits >>= 4)
		if (id[i] != '-')
			id[i] = "0123456789abcdef"[bits & 15];
}

int
main(int argc, char **argv)
{
	long count = strtol(argv[2], NULL, 10);
	int value_count = read_values();
	rd_kafka_t *producer = open_client(RD_KAFKA_PRODUCER, argv + 3);
	rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, argv[1], NULL);
	char id[] = "01890a5d-ac96-774b-bcce-b302099a8057";
	char key[24];

	produce(producer, topic, "0", 1, values[0], lengths[0], id);
	rd_kafka_flush(producer, -1);

	double wall = seconds(CLOCK_MONOTONIC);
	double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);

	for (long n = 1; n <= count; n++)
	{
		vary_id(id, n);
		produce(producer, topic, key, snprintf(key, sizeof(key), "%ld", n), values[n % value_count],
				lengths[n % value_count], id);
		if (n % 4096 == 0)
			rd_kafka_poll(producer, 0);
	}
	rd_kafka_flush(producer, -1);
	printf("%f %f %s\n", seconds(CLOCK_MONOTONIC) - wall, seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu,
		   rd_kafka_version_str());
	return 0;
}

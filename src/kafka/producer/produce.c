/* The Produce request and response. */
#include <stdlib.h>

#include "kafka/producer/internal.h"

/* A later version tells the broker that the transaction follows KIP-890. */
#define LAST_V1_PRODUCE_VERSION 11
#define TAG_CURRENT_LEADER 0
#define TAG_NODE_ENDPOINTS 0

#define LOSSES_BEFORE_SHRINKING 3
#define MIN_LOWERED_REQUEST_SIZE (INT64_C(64) * 1024)
#define LOWERED_US (3600 * US_PER_SECOND)

struct KafkaProduceRequest
{
	KafkaProducer *producer;
	KafkaProduceRequest *next;
	KafkaInFlight *in_flight;
	int count;
	KafkaBatchOutcome outcomes[]; /* sorted by topic and partition */
};

static void
free_request(KafkaProduceRequest *request)
{
	KafkaProduceRequest **link = &request->producer->requests;

	while (*link != request)
		link = &(*link)->next;
	*link = request->next;
	host_free(request);
}

void
kafka_produce_abandon_all(KafkaProducer *producer)
{
	while (producer->requests)
	{
		kafka_in_flight_abandon(producer->requests->in_flight);
		free_request(producer->requests);
	}
}

typedef struct PartitionKey
{
	Bytes topic;
	int32_t index;
} PartitionKey;

static int
compare_with_outcome(const void *a, const void *b)
{
	const PartitionKey *key = a;
	const KafkaPartition *partition = ((const KafkaBatchOutcome *) b)->batch->partition;
	int order = kafka_compare_name(key->topic, partition->topic->metadata.name);

	return order != 0 ? order : compare64(key->index, partition->index);
}

static void
read_outcome(WireReader *reader, KafkaBatchOutcome *outcome)
{
	WireReader field;

	outcome->answered = true;
	outcome->error = wire_get_int16(reader);
	outcome->base_offset = wire_get_int64(reader);
	wire_get_int64(reader); /* LogAppendTimeMs */
	if (reader->version >= 5)
		wire_get_int64(reader); /* LogStartOffset */
	if (reader->version >= 8)
	{
		outcome->record_error_count = wire_get_count(reader, 6);
		outcome->record_errors = *reader;
		for (int32_t i = 0; i < outcome->record_error_count; i++)
		{
			int32_t index = wire_get_int32(reader);

			if (index < 0 || index >= outcome->batch->count)
				wire_fail(reader);
			wire_get_string(reader);
			wire_get_end(reader);
		}
		outcome->message = wire_get_string(reader);
	}
	if (reader->version >= 10 && wire_find_tag(reader, TAG_CURRENT_LEADER, &field))
	{
		KafkaLeader leader = {.id = wire_get_int32(&field)};

		leader.epoch = wire_get_int32(&field);
		if (!field.failed)
			outcome->new_leader = leader;
	}
	wire_get_end(reader);
}

/* The response is malformed unless it names each batch of the request exactly once. */
static void
read_outcomes(KafkaProduceRequest *request, WireReader *reader)
{
	int answered = 0;

	for (int32_t topics = wire_get_count(reader, 3); topics > 0; topics--)
	{
		PartitionKey key = {.topic = wire_get_string(reader)};

		for (int32_t left = wire_get_count(reader, 22); left > 0 && !reader->failed; left--)
		{
			key.index = wire_get_int32(reader);

			KafkaBatchOutcome *outcome = bsearch(&key, request->outcomes, (size_t) request->count,
												 sizeof(KafkaBatchOutcome), compare_with_outcome);

			if (outcome == NULL || outcome->answered)
				wire_fail(reader);
			else
				read_outcome(reader, outcome);
			answered++;
		}
		wire_get_end(reader);
	}
	wire_get_throttle(reader);
	if (answered != request->count)
		wire_fail(reader);
}

/* KIP-951: where the new leaders are. */
static void
learn_endpoints(KafkaClient *client, const WireReader *reader)
{
	WireReader field;

	if (reader->version < 10 || !wire_find_tag(reader, TAG_NODE_ENDPOINTS, &field))
		return;
	for (int32_t left = wire_get_count(&field, 11); left > 0; left--)
	{
		KafkaEndpoint endpoint;

		kafka_read_endpoint(&field, &endpoint);
		wire_get_string(&field); /* Rack */
		wire_get_end(&field);
		if (!field.failed)
			kafka_broker_learn(client, &endpoint);
	}
}

static void
answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	KafkaProduceRequest *request = owner;

	if (reader)
	{
		read_outcomes(request, reader);
		if (reader->failed)
			return;
		learn_endpoints(connection->client, reader);
	}
	for (int i = 0; i < request->count; i++)
		kafka_batch_answered(&request->outcomes[i], connection);
	free_request(request);
}

int32_t
kafka_request_size_limit(const KafkaProducer *producer)
{
	return producer->client->now < producer->lowered_until ? producer->lowered_request_size
														   : producer->config.max_request_size;
}

bool
kafka_may_be_too_large(const KafkaBatch *batch, int64_t request_size)
{
	return batch->losses >= LOSSES_BEFORE_SHRINKING && request_size > MIN_LOWERED_REQUEST_SIZE;
}

/*
 * Event Hubs and some proxies refuse a large request by closing the connection.  It may have been
 * written all the same, so its batches cannot be split.  The round is rebuilt with smaller ones.
 */
static void
shrink_requests(KafkaProducer *producer, const KafkaConnection *connection, int64_t size)
{
	KafkaMetadata *metadata = &producer->client->metadata;
	char text[KAFKA_TEXT_SIZE];

	producer->lowered_request_size = (int32_t) min64(max64(size / 2, MIN_LOWERED_REQUEST_SIZE),
													 kafka_request_size_limit(producer));
	producer->lowered_until = producer->client->now + LOWERED_US;
	for (int i = 0; i < metadata->topic_count; i++)
		kafka_topic_reset_limit(kafka_topic_of(metadata->topics[i]));
	kafka_format(text, "a request of %lld bytes keeps failing, so smaller ones are sent: %s",
				 (long long) size, connection->error);
	kafka_producer_fail(producer, KAFKA_FAILURE_ABORTABLE, KAFKA_NETWORK_EXCEPTION, text);
}

static void
lost(void *owner, KafkaConnection *connection)
{
	KafkaProduceRequest *request = owner;
	const KafkaBatch *most_lost = request->outcomes[0].batch;
	int64_t size = 0;

	for (int i = 0; i < request->count; i++)
	{
		KafkaBatch *batch = request->outcomes[i].batch;

		kafka_batch_lost(batch, connection);
		size += batch->wire.len;
		most_lost = batch->losses > most_lost->losses ? batch : most_lost;
	}
	if (kafka_may_be_too_large(most_lost, size) && (request->count > 1 || most_lost->count > 1) &&
		request->producer->state != KAFKA_PRODUCER_FAILED)
		shrink_requests(request->producer, connection, size);
	free_request(request);
}

static int
by_partition(const void *a, const void *b)
{
	return kafka_compare_partitions((*(KafkaBatch *const *) a)->partition,
									(*(KafkaBatch *const *) b)->partition);
}

static void
write_batches(WireWriter *writer, KafkaBatch **batches, int count)
{
	int topics = 1;

	for (int i = 1; i < count; i++)
		topics += batches[i]->partition->topic != batches[i - 1]->partition->topic;
	wire_put_count(writer, topics);
	for (int start = 0, end = 0; start < count; start = end)
	{
		const KafkaTopic *topic = batches[start]->partition->topic;

		while (end < count && batches[end]->partition->topic == topic)
			end++;
		wire_put_string(writer, topic->metadata.name);
		wire_put_count(writer, end - start);
		for (int i = start; i < end; i++)
		{
			wire_put_int32(writer, batches[i]->partition->index);
			wire_lend_bytes(writer, batches[i]->wire);
			wire_put_end(writer);
		}
		wire_put_end(writer);
	}
}

static void
count_sent(KafkaRecordMetrics *metrics, const KafkaBatch *batch)
{
	metrics->records_sent += batch->count;
	metrics->records_retried += batch->attempts > 0 ? batch->count : 0;
	metrics->bytes_sent += batch->wire.len;
	metrics->uncompressed_bytes += batch->size;
}

static void
mark_in_flight(KafkaProducer *producer, KafkaBatch *batch)
{
	count_sent(&producer->metrics.records, batch);
	count_sent(&batch->partition->topic->metrics, batch);
	kafka_sample_add(&producer->metrics.batch_size, batch->wire.len);
	kafka_sample_add(&producer->metrics.queue_time_us,
					 producer->client->now - max64(batch->created_at, producer->began_at));
	batch->attempts += batch->attempts < INT16_MAX;
	host_assert(!batch->in_flight && batch->wire.len > 0);
	host_assert(batch->partition->in_flight < batch->partition->queued);
	host_assert(batch->identity.producer_id < 0 || (batch->identity.producer_id == producer->id &&
													batch->identity.epoch == producer->epoch));
	batch->in_flight = true;
	batch->partition->in_flight++;
	batch->partition->sent_leader_epoch =
		batch->partition->topic->metadata.leaders[batch->partition->index].epoch;
	batch->partition->watch.has_sent = true;
}

void
kafka_produce_send(KafkaProducer *producer, KafkaConnection *connection, KafkaBatch **batches,
				   int count)
{
	static const KafkaResponseHandler handler = {answered, lost};
	int version = connection->versions[KAFKA_API_PRODUCE];
	int64_t records = 0;

	if (producer->transaction.version == 1)
		version = (int) min64(version, LAST_V1_PRODUCE_VERSION);
	if (version < (producer->transaction.version == 2 ? LAST_V1_PRODUCE_VERSION + 1 : 0))
	{
		char text[KAFKA_TEXT_SIZE];

		kafka_format(text, "%s supports no suitable version of Produce", connection->broker->name);
		kafka_producer_fail_with(producer, KAFKA_UNSUPPORTED_VERSION, text);
		return;
	}

	KafkaProduceRequest *request =
		host_alloc(sizeof(KafkaProduceRequest) + (size_t) count * sizeof(KafkaBatchOutcome));

	*request = (KafkaProduceRequest){.producer = producer,
									 .next = producer->requests,
									 .in_flight = kafka_connection_send(
										 connection, KAFKA_API_PRODUCE, version, &handler, request),
									 .count = count};
	producer->requests = request;
	qsort(batches, (size_t) count, sizeof(void *), by_partition);
	for (int i = 0; i < count; i++)
	{
		request->outcomes[i] = (KafkaBatchOutcome){.batch = batches[i],
												   .base_offset = -1,
												   .message = NULL_BYTES,
												   .new_leader = {.id = -1, .epoch = -1}};
		mark_in_flight(producer, batches[i]);
		records += batches[i]->count;
	}
	kafka_sample_add(&producer->metrics.records_per_request, records);

	WireWriter *writer = &request->in_flight->writer;

	request->in_flight->expects_answer = producer->config.acks != 0;
	wire_put_string(writer,
					producer->transaction.version ? producer->config.transactional_id : NULL);
	wire_put_int16(writer, producer->config.acks);
	wire_put_int32(writer, producer->client->config.request_timeout_ms);
	write_batches(writer, batches, count);
	wire_put_end(writer);
}

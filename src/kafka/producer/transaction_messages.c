/* The requests and responses that obtain a producer id and run a transaction. */
#include <stdlib.h>

#include "kafka/producer/internal.h"

#define KAFKA_4_PRODUCE_VERSION 12

static void
write_producer(WireWriter *writer, const KafkaProducer *producer)
{
	wire_put_int64(writer, producer->id);
	wire_put_int16(writer, producer->epoch);
}

static int
read_error(KafkaRequest *request, WireReader *reader)
{
	KafkaProducer *producer = request->owner;

	/* In a rolling upgrade the coordinator's release can change at any time. */
	producer->markers.can_be_dropped =
		request->key && request->connection->versions[KAFKA_API_PRODUCE] >= KAFKA_4_PRODUCE_VERSION;
	wire_get_throttle(reader);
	return wire_get_int16(reader);
}

/* Never names the old id: the point is to settle whatever it, or a rival, has left open. */
static void
write_init(KafkaRequest *request, WireWriter *writer)
{
	KafkaProducer *producer = request->owner;

	wire_put_string(writer, request->key);
	wire_put_int32(writer, request->key ? producer->config.transaction_timeout_ms : INT32_MAX);
	if (writer->version >= 3)
	{
		wire_put_int64(writer, -1);
		wire_put_int16(writer, -1);
	}
	wire_put_end(writer);
}

static int
read_new_epoch(KafkaRequest *request, WireReader *reader)
{
	int error = read_error(request, reader);
	int64_t id = wire_get_int64(reader);
	int16_t epoch = wire_get_int16(reader);

	if (error == KAFKA_NONE && (id < 0 || epoch < 0))
		wire_fail(reader);
	if (error == KAFKA_NONE && !reader->failed)
		kafka_producer_adopt(request->owner, id, epoch);
	return error;
}

static int
read_init(KafkaRequest *request, WireReader *reader)
{
	KafkaProducer *producer = request->owner;
	KafkaMarkers *markers = &producer->markers;

	producer->cluster_changes = request->client->metadata.cluster_changes;
	if (request->key)
	{
		markers->has_version_2 = request->connection->transaction_version >= 2;
		producer->transaction.version =
			markers->has_version_2 && markers->suspect_count == 0 ? 2 : 1;
	}
	return read_new_epoch(request, reader);
}

static void
write_add_offsets(KafkaRequest *request, WireWriter *writer)
{
	KafkaProducer *producer = request->owner;

	wire_put_string(writer, producer->config.transactional_id);
	write_producer(writer, producer);
	wire_put_string(writer, producer->config.offset_group);
	wire_put_end(writer);
}

static int
by_partition(const void *a, const void *b)
{
	return kafka_compare_partitions(*(KafkaPartition *const *) a, *(KafkaPartition *const *) b);
}

static void
write_index(WireWriter *writer, KafkaApi api, const KafkaPartition *partition)
{
	(void) api;
	wire_put_int32(writer, partition->index);
}

static void
write_add_partitions(KafkaRequest *request, WireWriter *writer)
{
	KafkaProducer *producer = request->owner;
	KafkaPartition **partitions = producer->partitions + producer->transaction.partitions_added;
	int count = producer->transaction.partitions_adding - producer->transaction.partitions_added;

	qsort(partitions, (size_t) count, sizeof(void *), by_partition);
	wire_put_string(writer, producer->config.transactional_id);
	write_producer(writer, producer);
	kafka_write_by_topic(writer, KAFKA_API_ADD_PARTITIONS_TO_TXN, partitions, count, write_index);
	wire_put_end(writer);
}

static void
blame_topic(KafkaRequest *request, Bytes name, int32_t partition, int error)
{
	KafkaTopic *topic = kafka_topic_of(kafka_metadata_find(request->client, name));
	char text[KAFKA_TEXT_SIZE];

	if (topic == NULL || topic->handles == 0)
		return;
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		kafka_metadata_want(request->client, &topic->metadata);
	if (kafka_error_class(error) != KAFKA_CLASS_BAD_TOPIC)
		return;
	kafka_format(text, "%s answered %s for topic \"%s\"", request->connection->broker->name,
				 kafka_error_name(error), topic->metadata.name);
	kafka_producer_refuse(request->owner, &(KafkaRefusal){KAFKA_REFUSED_TOPIC, topic, partition, 0,
														  (int16_t) error, text});
}

/* Returns the most telling error.  With "act", also follows up those that concern a topic. */
static int
read_partition_errors(KafkaRequest *request, WireReader *reader, bool act)
{
	const KafkaTransaction *transaction = &((KafkaProducer *) request->owner)->transaction;
	int result = KAFKA_NONE;
	int answered = 0;

	wire_get_throttle(reader);
	for (int32_t topics = wire_get_count(reader, 3); topics > 0; topics--)
	{
		Bytes name = wire_get_string(reader);

		for (int32_t left = wire_get_count(reader, 6); left > 0; left--, answered++)
		{
			int32_t partition = wire_get_int32(reader);
			int error = wire_get_int16(reader);

			wire_get_end(reader);
			if (error == KAFKA_NONE)
				continue;
			if (act)
				blame_topic(request, name, partition, error);
			if (result == KAFKA_NONE || result == KAFKA_OPERATION_NOT_ATTEMPTED)
				result = error;
		}
		wire_get_end(reader);
	}
	if (result == KAFKA_NONE &&
		answered != transaction->partitions_adding - transaction->partitions_added)
		wire_fail(reader);
	return result;
}

static int
read_add_partitions(KafkaRequest *request, WireReader *reader)
{
	WireReader again = *reader;
	int error = read_partition_errors(request, reader, false);

	if (error != KAFKA_NONE && !reader->failed)
		read_partition_errors(request, &again, true);
	return error;
}

static void
write_commit_offset(KafkaRequest *request, WireWriter *writer)
{
	KafkaProducer *producer = request->owner;
	KafkaTransaction *transaction = &producer->transaction;

	transaction->offset_unsent = false;
	wire_put_string(writer, producer->config.transactional_id);
	wire_put_string(writer, producer->config.offset_group);
	write_producer(writer, producer);
	if (writer->version >= 3)
	{
		wire_put_int32(writer, -1);	   /* GenerationId */
		wire_put_string(writer, "");   /* MemberId */
		wire_put_string(writer, NULL); /* GroupInstanceId */
	}
	kafka_write_offset(writer, producer->config.offset_topic, 0, transaction->offset,
					   transaction->metadata, writer->version >= 2);
}

static int
read_commit_offset(KafkaRequest *request, WireReader *reader)
{
	wire_get_throttle(reader);
	return kafka_read_offset_error(reader);
}

static void
write_end(KafkaRequest *request, WireWriter *writer)
{
	KafkaProducer *producer = request->owner;

	wire_put_string(writer, producer->config.transactional_id);
	write_producer(writer, producer);
	wire_put_int8(writer, true); /* Committed */
	wire_put_end(writer);
}

static int
read_end(KafkaRequest *request, WireReader *reader)
{
	return reader->version >= 5 ? read_new_epoch(request, reader) : read_error(request, reader);
}

const KafkaRequestType kafka_init_idempotent_request = {
	KAFKA_API_INIT_PRODUCER_ID, KAFKA_TO_ANY_BROKER, KAFKA_TRAFFIC_CONTROL, write_init, read_init};

const KafkaRequestType kafka_init_transactional_request = {
	KAFKA_API_INIT_PRODUCER_ID, KAFKA_TO_TRANSACTION_COORDINATOR, KAFKA_TRAFFIC_TRANSACTION,
	write_init, read_init};

const KafkaRequestType kafka_add_offsets_request = {
	KAFKA_API_ADD_OFFSETS_TO_TXN, KAFKA_TO_TRANSACTION_COORDINATOR, KAFKA_TRAFFIC_TRANSACTION,
	write_add_offsets, read_error};

const KafkaRequestType kafka_add_partitions_request = {
	KAFKA_API_ADD_PARTITIONS_TO_TXN, KAFKA_TO_TRANSACTION_COORDINATOR, KAFKA_TRAFFIC_TRANSACTION,
	write_add_partitions, read_add_partitions};

const KafkaRequestType kafka_commit_offset_request = {
	KAFKA_API_TXN_OFFSET_COMMIT, KAFKA_TO_GROUP_COORDINATOR, KAFKA_TRAFFIC_TRANSACTION,
	write_commit_offset, read_commit_offset};

const KafkaRequestType kafka_end_transaction_request = {
	KAFKA_API_END_TXN, KAFKA_TO_TRANSACTION_COORDINATOR, KAFKA_TRAFFIC_TRANSACTION, write_end,
	read_end};

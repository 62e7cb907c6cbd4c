/* The Metadata request and response. */
#include "kafka/client/metadata.h"

/* The least that an item takes on the wire, which bounds what a response can make us allocate. */
#define MIN_BROKER_SIZE 10
#define MIN_TOPIC_SIZE 9
#define MIN_PARTITION_SIZE 16
#define MAX_BROKERS 4096
#define MAX_TOPICS 100000

void
kafka_write_metadata_request(WireWriter *writer, const char *const *topics, int count,
							 bool auto_create, bool authorized_operations)
{
	static const char no_id[KAFKA_TOPIC_ID_SIZE];

	wire_put_count(writer, count);
	for (int i = 0; i < count; i++)
	{
		if (writer->version >= 10)
			wire_put_raw(writer, no_id, sizeof(no_id));
		wire_put_string(writer, topics[i]);
		wire_put_end(writer);
	}
	wire_put_int8(writer, auto_create);
	if (writer->version >= 8 && writer->version <= 10)
		wire_put_int8(writer, false); /* IncludeClusterAuthorizedOperations */
	if (writer->version >= 8)
		wire_put_int8(writer, authorized_operations);
	wire_put_end(writer);
}

void
kafka_read_endpoint(WireReader *reader, KafkaEndpoint *endpoint)
{
	endpoint->id = wire_get_int32(reader);
	endpoint->host = wire_get_string(reader);
	endpoint->port = wire_get_int32(reader);
}

static void
skip_broker_ids(WireReader *reader)
{
	wire_get_raw(reader, (int64_t) wire_get_count(reader, 4) * 4);
}

static void
read_partition(WireReader *reader, KafkaTopicDescription *topic)
{
	wire_get_int16(reader); /* its error adds nothing to whether there is a leader */

	int32_t index = wire_get_int32(reader);
	int32_t leader = wire_get_int32(reader);
	int32_t epoch = reader->version >= 7 ? wire_get_int32(reader) : -1;

	skip_broker_ids(reader); /* replicas */
	skip_broker_ids(reader); /* those in sync */
	if (reader->version >= 5)
		skip_broker_ids(reader); /* those offline */
	wire_get_end(reader);
	if (index < 0 || index >= topic->partition_count)
		wire_fail(reader);
	else
		topic->leaders[index] = (KafkaLeader){.id = leader, .epoch = epoch};
}

static void
read_topic(WireReader *reader, KafkaTopicDescription *topic)
{
	topic->error = wire_get_int16(reader);
	topic->name = wire_get_string(reader);
	topic->id = reader->version >= 10 ? wire_get_raw(reader, KAFKA_TOPIC_ID_SIZE) : NULL_BYTES;
	wire_get_int8(reader); /* IsInternal */
	topic->partition_count = wire_get_count(reader, MIN_PARTITION_SIZE);
	if (topic->partition_count > 0)
		topic->leaders = host_alloc((size_t) topic->partition_count * sizeof(KafkaLeader));
	for (int32_t i = 0; i < topic->partition_count; i++)
		topic->leaders[i] = (KafkaLeader){.id = -1, .epoch = -1};
	for (int32_t i = 0; i < topic->partition_count && !reader->failed; i++)
		read_partition(reader, topic);
	topic->authorized_operations = reader->version >= 8 ? wire_get_int32(reader) : INT32_MIN;
	wire_get_end(reader);
	if (topic->error == KAFKA_NONE && topic->partition_count == 0)
		topic->error = KAFKA_LEADER_NOT_AVAILABLE;
}

static int32_t
get_limited_count(WireReader *reader, int item_size, int32_t limit)
{
	int32_t count = wire_get_count(reader, item_size);

	if (count <= limit)
		return count;
	wire_fail(reader);
	return 0;
}

void
kafka_read_metadata_response(WireReader *reader, KafkaMetadataResponse *response)
{
	wire_get_throttle(reader);
	response->broker_count = get_limited_count(reader, MIN_BROKER_SIZE, MAX_BROKERS);
	response->brokers = host_alloc(((size_t) response->broker_count + 1) * sizeof(KafkaEndpoint));
	for (int32_t i = 0; i < response->broker_count; i++)
	{
		kafka_read_endpoint(reader, &response->brokers[i]);
		wire_get_string(reader); /* Rack */
		wire_get_end(reader);
	}
	response->cluster_id = wire_get_string(reader);
	response->controller_id = wire_get_int32(reader);
	response->topic_count = get_limited_count(reader, MIN_TOPIC_SIZE, MAX_TOPICS);
	response->topics =
		host_alloc_zero(((size_t) response->topic_count + 1) * sizeof(KafkaTopicDescription));
	for (int32_t i = 0; i < response->topic_count; i++)
		read_topic(reader, &response->topics[i]);
	if (reader->version >= 8 && reader->version <= 10)
		wire_get_int32(reader); /* ClusterAuthorizedOperations */
	response->error = reader->version >= 13 ? wire_get_int16(reader) : KAFKA_NONE;
	wire_get_end(reader);
}

void
kafka_free_metadata_response(KafkaMetadataResponse *response)
{
	for (int32_t i = 0; i < response->topic_count; i++)
		host_free(response->topics[i].leaders);
	host_free(response->topics);
	host_free(response->brokers);
}

#include "kafka/client/internal.h"
#include "kafka/client/probe.h"

/* Brokers check ACLs before they look for a partition, and stop when it is missing. */
#define MISSING_PARTITION INT32_MAX

struct KafkaProbe
{
	KafkaBroker broker; /* not among the client's */
	KafkaConnection *connection;
	KafkaQuestion question;
	const char *key;
	const char *topic;
	bool sent;
	bool answered;
	KafkaAnswer answer;
	char *response; /* what the metadata points into */
};

static void
write_metadata(const KafkaProbe *probe, WireWriter *writer)
{
	kafka_write_metadata_request(writer, &probe->topic, probe->topic != NULL, false, true);
}

static int
read_metadata(KafkaProbe *probe, WireReader *reader)
{
	KafkaMetadataResponse *metadata = &probe->answer.metadata;
	Bytes body = {reader->at, (int32_t) (reader->end - reader->at)};
	WireReader copy = *reader;

	copy.at = probe->response = kafka_copy_string(body);
	copy.end = copy.at + body.len;
	kafka_read_metadata_response(&copy, metadata);
	if (copy.failed || (probe->topic && metadata->topic_count != 1))
		wire_fail(reader);
	else if (probe->topic && metadata->error == KAFKA_NONE)
		return metadata->topics[0].error;
	return metadata->error;
}

static void
write_create(const KafkaProbe *probe, WireWriter *writer)
{
	kafka_write_create_topic(writer, probe->connection->client, probe->topic, *KAFKA_ONE_PARTITION,
							 1, true);
}

static int
read_error_with_message(KafkaProbe *probe, WireReader *reader)
{
	int error = wire_get_int16(reader);

	kafka_format(probe->answer.message, "%s", kafka_error_name(error));
	kafka_append_remote(probe->answer.message, wire_get_string(reader));
	return error;
}

static int
read_create(KafkaProbe *probe, WireReader *reader)
{
	wire_get_throttle(reader);
	wire_get_count(reader, 1);
	wire_get_string(reader);
	return read_error_with_message(probe, reader);
}

static void
write_commit(const KafkaProbe *probe, WireWriter *writer)
{
	kafka_write_offset_commit(writer, probe->key, probe->topic, MISSING_PARTITION, 0, "");
}

static int
read_partition_error(WireReader *reader)
{
	wire_get_count(reader, 1);
	wire_get_string(reader);
	wire_get_count(reader, 1);
	wire_get_int32(reader);

	int error = wire_get_int16(reader);

	/* The broker checks ACLs before it finds any of these, so they mean that we are allowed. */
	return error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_NOT_COORDINATOR ||
				   error == KAFKA_INVALID_PRODUCER_ID_MAPPING
			   ? KAFKA_NONE
			   : error;
}

static int
read_commit(KafkaProbe *probe, WireReader *reader)
{
	if (reader->version >= 3)
		wire_get_throttle(reader);
	return read_partition_error(reader);
}

/* Unlike InitProducerId, this fences nobody. */
static void
write_add_partition(const KafkaProbe *probe, WireWriter *writer)
{
	wire_put_string(writer, probe->key);
	wire_put_int64(writer, -1); /* ProducerId */
	wire_put_int16(writer, -1); /* ProducerEpoch */
	wire_put_count(writer, 1);
	wire_put_string(writer, probe->topic);
	wire_put_count(writer, 1);
	wire_put_int32(writer, MISSING_PARTITION);
	wire_put_end(writer);
	wire_put_end(writer);
}

static int
read_add_partition(KafkaProbe *probe, WireReader *reader)
{
	wire_get_throttle(reader);

	int error = read_partition_error(reader);

	return error == KAFKA_TOPIC_AUTHORIZATION_FAILED ? KAFKA_NONE : error;
}

static void
write_find(const KafkaProbe *probe, WireWriter *writer)
{
	wire_put_string(writer, probe->key);
	wire_put_int8(writer, probe->question == KAFKA_ASK_TRANSACTION_COORDINATOR);
	wire_put_end(writer);
}

static int
read_find(KafkaProbe *probe, WireReader *reader)
{
	wire_get_throttle(reader);
	return read_error_with_message(probe, reader);
}

static const struct
{
	KafkaApi api;
	void (*write)(const KafkaProbe *probe, WireWriter *writer);
	int (*read)(KafkaProbe *probe, WireReader *reader);
} questions[] = {
	[KAFKA_ASK_METADATA] = {KAFKA_API_METADATA, write_metadata, read_metadata},
	[KAFKA_ASK_MAY_CREATE] = {KAFKA_API_CREATE_TOPICS, write_create, read_create},
	[KAFKA_ASK_MAY_COMMIT_OFFSET] = {KAFKA_API_OFFSET_COMMIT, write_commit, read_commit},
	[KAFKA_ASK_MAY_TRANSACT] = {KAFKA_API_ADD_PARTITIONS_TO_TXN, write_add_partition,
								read_add_partition},
	[KAFKA_ASK_GROUP_COORDINATOR] = {KAFKA_API_FIND_COORDINATOR, write_find, read_find},
	[KAFKA_ASK_TRANSACTION_COORDINATOR] = {KAFKA_API_FIND_COORDINATOR, write_find, read_find},
};

static void
conclude(KafkaProbe *probe, int error)
{
	probe->answered = true;
	probe->answer.error = error;
	if (error == KAFKA_NETWORK_EXCEPTION && probe->connection->failing)
		kafka_format(probe->answer.message, "%s", probe->connection->error);
	else if (probe->answer.message[0] == '\0')
		kafka_format(probe->answer.message, "%s", kafka_error_name(error));
}

static void
answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	KafkaProbe *probe = owner;
	int error = questions[probe->question].read(probe, reader);

	if (!reader->failed)
		conclude(probe, error);
}

static void
lost(void *owner, KafkaConnection *connection)
{
	conclude(owner, KAFKA_NETWORK_EXCEPTION);
}

static void
send_question(KafkaProbe *probe)
{
	static const KafkaResponseHandler handler = {answered, lost};
	KafkaApi api = questions[probe->question].api;
	int version = kafka_probe_version(probe, api);

	probe->sent = true;
	if (probe->question == KAFKA_ASK_NOTHING)
		conclude(probe, KAFKA_NONE);
	else if (version < 0)
		conclude(probe, KAFKA_UNSUPPORTED_VERSION);
	else
		questions[probe->question].write(
			probe,
			&kafka_connection_send(probe->connection, api, version, &handler, probe)->writer);
}

const KafkaAnswer *
kafka_probe_poll(KafkaProbe *probe, int64_t now_us, int64_t *wake_at)
{
	KafkaConnection *connection = probe->connection;
	KafkaClient *client = connection->client;

	client->now = now_us;
	client->wake_at = KAFKA_NEVER;
	client->unfinished = false;
	do
	{
		client->progressed = false;
		kafka_connection_receive(connection);
		if (connection->failing)
			conclude(probe, KAFKA_NETWORK_EXCEPTION);
		else if (!probe->sent && kafka_connection_acquire(connection))
			send_question(probe);
		kafka_connection_transmit(connection);
	} while (client->progressed && !client->unfinished && !probe->answered);
	kafka_connection_schedule(connection);
	*wake_at = client->unfinished ? now_us : client->wake_at;
	return probe->answered ? &probe->answer : NULL;
}

void
kafka_probe_ask(KafkaProbe *probe, KafkaQuestion question, const char *key, const char *topic)
{
	kafka_free_metadata_response(&probe->answer.metadata);
	host_free(probe->response);
	probe->response = NULL;
	probe->answer = (KafkaAnswer){0};
	probe->question = question;
	probe->key = key;
	probe->topic = topic;
	probe->sent = probe->answered = false;
}

bool
kafka_probe_knows_versions(const KafkaProbe *probe)
{
	return kafka_probe_version(probe, KAFKA_API_METADATA) != 0;
}

int
kafka_probe_version(const KafkaProbe *probe, KafkaApi api)
{
	return probe->connection->versions[api];
}

bool
kafka_bootstrap_server(const KafkaClient *client, int index, KafkaEndpoint *endpoint)
{
	if (index >= client->broker_count)
		return false;

	const KafkaBroker *broker = client->brokers[index];

	*endpoint = (KafkaEndpoint){broker->id, bytes_of_string(broker->host), broker->port};
	return true;
}

KafkaProbe *
kafka_probe_create(KafkaClient *client, const KafkaEndpoint *endpoint, const char *name)
{
	KafkaProbe *probe = host_alloc_zero(sizeof(KafkaProbe));

	probe->broker.id = endpoint->id;
	probe->broker.host = kafka_copy_string(endpoint->host);
	probe->broker.port = endpoint->port;
	probe->broker.name = host_strdup(name);
	probe->connection = &probe->broker.connections[KAFKA_TRAFFIC_CONTROL];
	probe->connection->client = client;
	probe->connection->broker = &probe->broker;
	return probe;
}

void
kafka_probe_free(KafkaProbe *probe)
{
	if (probe == NULL)
		return;
	kafka_connection_close(probe->connection);
	kafka_probe_ask(probe, KAFKA_ASK_NOTHING, NULL, NULL);
	host_free(probe->broker.host);
	host_free(probe->broker.name);
	host_free(probe);
}

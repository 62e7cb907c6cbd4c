/* The CreateTopics request.  One creates all the missing topics that records are waiting for. */
#include "kafka/client/internal.h"

#define FIRST_DEFAULTS_VERSION 4 /* of CreateTopics, that takes -1 for a default */
#define FIRST_DESCRIBING_VERSION 5

/* A controller refuses a request that takes more than 10,000 records, its configs included. */
#define MAX_PARTITIONS_PER_REQUEST 256
#define ASSUMED_PARTITIONS 8 /* of a topic that takes the broker's default */

/* A refusal stays until someone changes the ACLs or the settings, so there is no hurry. */
#define RETRY_INTERVAL_US (2 * US_PER_SECOND)

static void
write_configs(WireWriter *writer, const char *lines)
{
	int count = 0;

	for (const char *p = lines; *p != '\0'; p++)
		count += *p == '\n';
	wire_put_count(writer, count);

	char *copy = host_strdup(lines);

	for (char *name = copy; *name != '\0';)
	{
		char *value = strchr(name, '=') + 1;
		char *end = strchr(value, '\n');

		value[-1] = *end = '\0';
		wire_put_string(writer, name);
		wire_put_string(writer, value);
		wire_put_end(writer);
		name = end + 1;
	}
	host_free(copy);
}

static void
write_topic(WireWriter *writer, const char *topic, KafkaNewTopic wanted, int brokers)
{
	if (writer->version < FIRST_DEFAULTS_VERSION && wanted.partitions < 0)
		wanted.partitions = 1;
	if (writer->version < FIRST_DEFAULTS_VERSION && wanted.replicas < 0)
		wanted.replicas = (int16_t) min64(brokers, 3);
	wire_put_string(writer, topic);
	wire_put_int32(writer, wanted.partitions);
	wire_put_int16(writer, wanted.replicas);
	wire_put_count(writer, 0); /* Assignments */
	write_configs(writer, wanted.configs);
	wire_put_end(writer);
}

static void
write_options(WireWriter *writer, const KafkaClient *client, bool validate_only)
{
	wire_put_int32(writer, client->config.request_timeout_ms);
	wire_put_int8(writer, validate_only);
	wire_put_end(writer);
}

void
kafka_write_create_topic(WireWriter *writer, const KafkaClient *client, const char *topic,
						 KafkaNewTopic wanted, int brokers, bool validate_only)
{
	wire_put_count(writer, 1);
	write_topic(writer, topic, wanted, brokers);
	write_options(writer, client, validate_only);
}

void
kafka_creation_configure(KafkaTopicCreation *creation, const KafkaNewTopic *wanted)
{
	host_free(creation->configs);
	creation->configs = wanted->configs ? host_strdup(wanted->configs) : NULL;
	creation->wanted = (KafkaNewTopic){wanted->partitions, wanted->replicas, creation->configs};
}

void
kafka_creation_free(KafkaTopicCreation *creation)
{
	host_free(creation->configs);
	host_free(creation->error);
}

void
kafka_create_if_missing(KafkaClient *client, KafkaTopicMetadata *topic)
{
	KafkaTopicCreation *creation = &topic->creation;

	if (creation->configs == NULL || creation->is_due || client->now < creation->retry_at)
		return;
	creation->is_due = client->metadata.has_topics_to_create = client->progressed = true;
}

static bool
is_to_be_created(const KafkaTopicMetadata *topic)
{
	return topic->creation.is_due && topic->creation.configs && topic->known &&
		   topic->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

/* Chooses the topics anew for each attempt, since they or their settings may have gone. */
static void
write_request(KafkaRequest *request, WireWriter *writer)
{
	KafkaMetadata *metadata = &request->client->metadata;
	int64_t partitions = 0;
	int count = 0;

	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicCreation *creation = &metadata->topics[i]->creation;
		int64_t more =
			creation->wanted.partitions < 0 ? ASSUMED_PARTITIONS : creation->wanted.partitions;

		creation->in_request = is_to_be_created(metadata->topics[i]) &&
							   (count == 0 || partitions + more <= MAX_PARTITIONS_PER_REQUEST);
		partitions += creation->in_request ? more : 0;
		count += creation->in_request;
	}
	wire_put_count(writer, count);
	for (int i = 0; i < metadata->topic_count; i++)
	{
		const KafkaTopicMetadata *topic = metadata->topics[i];

		if (topic->creation.in_request)
			write_topic(writer, topic->name, topic->creation.wanted, metadata->broker_count);
	}
	write_options(writer, request->client, false);
}

static void
end_attempt(KafkaClient *client, KafkaTopicMetadata *topic, int error, const char *message)
{
	KafkaTopicCreation *creation = &topic->creation;
	bool exists = error == KAFKA_NONE || error == KAFKA_TOPIC_ALREADY_EXISTS;

	host_free(creation->error);
	creation->error = exists ? NULL : host_strdup(message);
	creation->is_due = creation->in_request = false;
	creation->retry_at =
		client->now +
		(error == KAFKA_NOT_CONTROLLER ? kafka_retry_backoff(client, 1) : RETRY_INTERVAL_US);
	if (!exists)
		return;
	topic->refresh = (KafkaRefresh){0};
	kafka_metadata_await(client, topic);
}

static void
skip_description(WireReader *reader)
{
	wire_get_int32(reader); /* NumPartitions */
	wire_get_int16(reader); /* ReplicationFactor */
	for (int32_t configs = wire_get_count(reader, 6); configs > 0; configs--)
	{
		wire_get_string(reader); /* Name */
		wire_get_string(reader); /* Value */
		wire_get_raw(reader, 3); /* ReadOnly, ConfigSource, IsSensitive */
		wire_get_end(reader);
	}
}

static int
read_response(KafkaRequest *request, WireReader *reader)
{
	wire_get_throttle(reader);
	for (int32_t count = wire_get_count(reader, 4); count > 0; count--)
	{
		Bytes name = wire_get_string(reader);
		int error = wire_get_int16(reader);
		Bytes detail = wire_get_string(reader);
		char message[KAFKA_TEXT_SIZE];

		if (reader->version >= FIRST_DESCRIBING_VERSION)
			skip_description(reader);
		wire_get_end(reader);
		if (reader->failed)
			break;

		KafkaTopicMetadata *topic =
			bytes_is_null(name) ? NULL : kafka_metadata_find(request->client, name);

		if (topic == NULL || !topic->creation.in_request)
			continue;
		kafka_format(message, "%s answered CreateTopics with %s", request->connection->broker->name,
					 kafka_error_name(error));
		kafka_append_remote(message, detail);
		end_attempt(request->client, topic, error, message);
	}
	return KAFKA_NONE;
}

/* Ends the attempts that the answer, if there was one, did not mention. */
static void
finish_request(KafkaClient *client)
{
	KafkaMetadata *metadata = &client->metadata;
	KafkaRequest *request = &metadata->creation_request;
	const char *message =
		request->error != KAFKA_NONE ? request->message : "the answer to CreateTopics left it out";

	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

		if (topic->creation.in_request || (request->error != KAFKA_NONE && is_to_be_created(topic)))
			end_attempt(client, topic, KAFKA_UNKNOWN_SERVER_ERROR, message);
	}
	kafka_request_cancel(request);
}

void
kafka_creation_poll(KafkaClient *client)
{
	static const KafkaRequestType type = {KAFKA_API_CREATE_TOPICS, KAFKA_TO_BROKER,
										  KAFKA_TRAFFIC_CONTROL, write_request, read_response};
	KafkaMetadata *metadata = &client->metadata;
	KafkaRequest *request = &metadata->creation_request;
	bool is_any_missing = false;

	if (request->state == KAFKA_REQUEST_DONE)
		finish_request(client);
	if (!metadata->has_topics_to_create)
		return;
	metadata->has_topics_to_create = false;
	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

		if (topic->known && !is_to_be_created(topic))
			topic->creation.is_due = false;
		metadata->has_topics_to_create |= topic->creation.is_due;
		is_any_missing |= is_to_be_created(topic);
	}
	if (!is_any_missing || request->state != KAFKA_REQUEST_IDLE)
		return;
	*request = (KafkaRequest){.type = &type, .broker_id = metadata->controller_id};
	kafka_request_start(client, request);
}

/* The CreateTopics request, and when to send it for a topic that a record is waiting for. */
#include "kafka/client/internal.h"

#define FIRST_DEFAULTS_VERSION 4 /* of CreateTopics, that takes -1 for a default */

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

void
kafka_write_create_topic(WireWriter *writer, const KafkaClient *client, const char *topic,
						 KafkaNewTopic wanted, int brokers, bool validate_only)
{
	if (writer->version < FIRST_DEFAULTS_VERSION && wanted.partitions < 0)
		wanted.partitions = 1;
	if (writer->version < FIRST_DEFAULTS_VERSION && wanted.replicas < 0)
		wanted.replicas = (int16_t) min64(brokers, 3);
	wire_put_count(writer, 1);
	wire_put_string(writer, topic);
	wire_put_int32(writer, wanted.partitions);
	wire_put_int16(writer, wanted.replicas);
	wire_put_count(writer, 0); /* Assignments */
	write_configs(writer, wanted.configs);
	wire_put_end(writer);
	wire_put_int32(writer, client->config.request_timeout_ms);
	wire_put_int8(writer, validate_only);
	wire_put_end(writer);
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
	kafka_call_free(creation->call);
	host_free(creation->configs);
	host_free(creation->error);
}

static void
take_result(KafkaClient *client, KafkaTopicCreation *creation, const KafkaCallResult *result)
{
	host_free(creation->error);
	creation->error = result->error != KAFKA_NONE ? host_strdup(result->message) : NULL;
	creation->retry_at = client->now + RETRY_INTERVAL_US;
	kafka_call_free(creation->call);
	creation->call = NULL;
}

void
kafka_create_if_missing(KafkaClient *client, KafkaTopicMetadata *topic)
{
	KafkaTopicCreation *creation = &topic->creation;

	host_assert(topic->partition_count == 0);
	if (creation->call && kafka_call_result(creation->call))
		take_result(client, creation, kafka_call_result(creation->call));
	if (creation->configs && creation->call == NULL && client->now >= creation->retry_at &&
		topic->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		creation->call = kafka_ensure_topic(client, topic->name, &creation->wanted);
}

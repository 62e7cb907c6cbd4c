/* Creates a topic that a record is waiting for, if its settings say how. */
#include "kafka/client/internal.h"

/* A refusal stays until someone changes the ACLs or the settings, so there is no hurry. */
#define RETRY_INTERVAL_US (2 * US_PER_SECOND)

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

/* The cache of topics and their leaders. */
#include "kafka/client/internal.h"

#define MAX_CLUSTER_ID_LEN 128

static const char no_topic_id[KAFKA_TOPIC_ID_SIZE];

/* Where the topic is, or would be inserted. */
static int
position_of(const KafkaMetadata *metadata, Bytes name)
{
	int low = 0;
	int high = metadata->topic_count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (kafka_compare_name(name, metadata->topics[middle]->name) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

KafkaTopicMetadata *
kafka_metadata_find(const KafkaClient *client, Bytes name)
{
	const KafkaMetadata *metadata = &client->metadata;
	int at = position_of(metadata, name);

	if (at < metadata->topic_count && kafka_compare_name(name, metadata->topics[at]->name) == 0)
		return metadata->topics[at];
	return NULL;
}

void
kafka_metadata_add(KafkaClient *client, KafkaTopicMetadata *topic, const char *name)
{
	KafkaMetadata *metadata = &client->metadata;
	int at = position_of(metadata, bytes_of_string(name));

	topic->name = host_strdup(name);
	metadata->topics = kafka_grow(metadata->topics, metadata->topic_count,
								  &metadata->topic_capacity, sizeof(void *));
	memmove(&metadata->topics[at + 1], &metadata->topics[at],
			(size_t) (metadata->topic_count++ - at) * sizeof(void *));
	metadata->topics[at] = topic;
}

void
kafka_metadata_remove(KafkaClient *client, KafkaTopicMetadata *topic)
{
	KafkaMetadata *metadata = &client->metadata;
	int at = position_of(metadata, bytes_of_string(topic->name));

	memmove(&metadata->topics[at], &metadata->topics[at + 1],
			(size_t) (--metadata->topic_count - at) * sizeof(void *));
	kafka_creation_free(&topic->creation);
	host_free(topic->name);
	host_free(topic->leaders);
}

void
kafka_metadata_forget(KafkaTopicMetadata *topic)
{
	host_free(topic->leaders);
	topic->leaders = NULL;
	topic->partition_count = 0;
	topic->known = false;
}

static bool
is_real_id(Bytes id)
{
	return !bytes_is_null(id) && memcmp(id.data, no_topic_id, KAFKA_TOPIC_ID_SIZE) != 0;
}

static void
note_topic_id(KafkaTopicMetadata *topic, Bytes id)
{
	if (!is_real_id(id) || memcmp(id.data, topic->id, KAFKA_TOPIC_ID_SIZE) == 0)
		return;
	if (memcmp(topic->id, no_topic_id, KAFKA_TOPIC_ID_SIZE) != 0)
	{
		kafka_metadata_forget(topic);
		topic->id_changes++;
	}
	memcpy(topic->id, id.data, KAFKA_TOPIC_ID_SIZE);
}

/* Takes over the description's leaders. */
static void
update_topic(KafkaTopicMetadata *topic, KafkaTopicDescription *description)
{
	topic->error = description->error;
	if (description->error != KAFKA_NONE)
	{
		kafka_metadata_forget(topic);
		topic->known = true;
		topic->consecutive_errors += topic->consecutive_errors < INT16_MAX;
		return;
	}
	note_topic_id(topic, description->id);

	/* A broker that lags must not undo what another has told us. */
	for (int32_t i = 0; i < topic->partition_count && i < description->partition_count; i++)
	{
		KafkaLeader *fresh = &description->leaders[i];

		if (fresh->epoch >= 0 && fresh->epoch < topic->leaders[i].epoch &&
			!topic->leaders[i].has_failed)
			*fresh = topic->leaders[i];
	}
	/* Nor move keys back to where they went before partitions were added. */
	if (description->partition_count < topic->partition_count && is_real_id(description->id))
	{
		for (int32_t i = 0; i < description->partition_count; i++)
			topic->leaders[i] = description->leaders[i];
		return;
	}
	host_free(topic->leaders);
	topic->leaders = description->leaders;
	description->leaders = NULL;
	topic->partition_count = description->partition_count;
	topic->known = true;
	topic->consecutive_errors = topic->retries_left = 0;
}

static void
note_cluster_id(KafkaClient *client, Bytes id, const KafkaConnection *source)
{
	KafkaMetadata *metadata = &client->metadata;
	char text[KAFKA_TEXT_SIZE] = "";

	if (id.len <= 0)
		return;
	kafka_append_remote(text, (Bytes){id.data, (int32_t) min64(id.len, MAX_CLUSTER_ID_LEN)});

	const char *printable = text + strlen(": ");

	if (metadata->cluster_id && strcmp(metadata->cluster_id, printable) == 0)
		return;
	if (metadata->cluster_id)
	{
		metadata->cluster_changes++;
		kafka_brokers_forget(client, source, "another cluster answers at this address now");
		for (int i = 0; i < metadata->topic_count; i++)
			kafka_metadata_forget(metadata->topics[i]);
	}
	host_free(metadata->cluster_id);
	metadata->cluster_id = host_strdup(printable);
}

static int
apply_response(KafkaRequest *request, KafkaMetadataResponse *response)
{
	KafkaClient *client = request->client;

	if (response->error == KAFKA_REBOOTSTRAP_REQUIRED && client->config.rebootstrap)
		kafka_brokers_forget(client, NULL, "the cluster asked for a new bootstrap");
	if (response->error != KAFKA_NONE)
		return response->error;
	if (response->broker_count == 0)
		return KAFKA_BROKER_NOT_AVAILABLE;
	note_cluster_id(client, response->cluster_id, request->connection);
	kafka_brokers_update(client, response->brokers, response->broker_count);
	for (int32_t i = 0; i < response->topic_count; i++)
	{
		KafkaTopicMetadata *topic = kafka_metadata_find(client, response->topics[i].name);

		if (topic && topic->in_request)
		{
			update_topic(topic, &response->topics[i]);
			topic->answered = topic->asked;
		}
	}
	client->metadata.controller_id = response->controller_id;
	client->metadata.broker_count = response->broker_count;
	client->metadata.answered = true;
	client->metadata.answered_at = client->now;
	return KAFKA_NONE;
}

int
kafka_metadata_read(KafkaRequest *request, WireReader *reader)
{
	KafkaMetadataResponse response;

	kafka_read_metadata_response(reader, &response);

	int error = reader->failed ? KAFKA_NONE : apply_response(request, &response);

	kafka_free_metadata_response(&response);
	return error;
}

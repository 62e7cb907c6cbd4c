/* The cache of topics and their leaders, and when to refresh it. */
#include "kafka/cluster.h"

#define AWAIT_ATTEMPTS 8
#define MIN_MAX_AGE_MS 100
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
	host_free(topic->name);
	host_free(topic->leaders);
}

static void
want(KafkaClient *client, KafkaPacing *pacing)
{
	client->progressed |= !pacing->wanted;
	client->metadata_wanted = pacing->wanted = true;
}

void
kafka_metadata_want_brokers(KafkaClient *client)
{
	if (client->metadata.request.state == KAFKA_REQUEST_IDLE)
		want(client, &client->metadata.pacing);
}

void
kafka_metadata_want(KafkaClient *client, KafkaTopicMetadata *topic)
{
	if (!topic->in_request)
		want(client, &topic->pacing);
}

void
kafka_metadata_await(KafkaClient *client, KafkaTopicMetadata *topic)
{
	topic->persistence = AWAIT_ATTEMPTS;
	kafka_metadata_want(client, topic);
}

static void
pace(KafkaClient *client, KafkaPacing *pacing)
{
	if (client->metadata.asked_at - pacing->not_before > KAFKA_SLOW_US)
		pacing->streak = 0;
	pacing->not_before = client->now + kafka_retry_backoff(client, pacing->streak);
	if (pacing->streak < INT16_MAX)
		pacing->streak++;
}

static void
forget_topic(KafkaTopicMetadata *topic)
{
	host_free(topic->leaders);
	topic->leaders = NULL;
	topic->partition_count = 0;
	topic->known = false;
}

static void
note_topic_id(KafkaTopicMetadata *topic, Bytes id)
{
	if (bytes_is_null(id) || memcmp(id.data, no_topic_id, KAFKA_TOPIC_ID_SIZE) == 0 ||
		memcmp(id.data, topic->id, KAFKA_TOPIC_ID_SIZE) == 0)
		return;
	if (memcmp(topic->id, no_topic_id, KAFKA_TOPIC_ID_SIZE) != 0)
	{
		forget_topic(topic);
		topic->incarnation++;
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
		forget_topic(topic);
		topic->known = true;
		topic->misses += topic->misses < INT16_MAX;
		return;
	}
	note_topic_id(topic, description->id);

	/* A broker that lags must not undo what another has told us. */
	for (int32_t i = 0; i < topic->partition_count && i < description->partition_count; i++)
	{
		KafkaLeader *fresh = &description->leaders[i];

		if (fresh->epoch >= 0 && fresh->epoch < topic->leaders[i].epoch &&
			!topic->leaders[i].doubted)
			*fresh = topic->leaders[i];
	}
	/* Nor move keys back to where they went before partitions were added. */
	if (description->partition_count < topic->partition_count && !bytes_is_null(description->id))
	{
		memcpy(topic->leaders, description->leaders,
			   (size_t) description->partition_count * sizeof(KafkaLeader));
		return;
	}
	host_free(topic->leaders);
	topic->leaders = description->leaders;
	description->leaders = NULL;
	topic->partition_count = description->partition_count;
	topic->known = true;
	topic->misses = topic->persistence = 0;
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
			forget_topic(metadata->topics[i]);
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
	client->metadata.answered = true;
	client->metadata.answered_at = client->now;
	return KAFKA_NONE;
}

static int
read_response(KafkaRequest *request, WireReader *reader)
{
	KafkaMetadataResponse response;

	kafka_read_metadata_response(reader, &response);

	int error = reader->failed ? KAFKA_NONE : apply_response(request, &response);

	kafka_free_metadata_response(&response);
	return error;
}

/* Names only the topics that are wanted, so that one missing topic costs the others nothing. */
static void
write_request(KafkaRequest *request, WireWriter *writer)
{
	KafkaMetadata *metadata = &request->client->metadata;
	const char **names = host_alloc(((size_t) metadata->topic_count + 1) * sizeof(char *));
	int count = 0;

	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

		if (topic->pacing.wanted && topic->pacing.not_before <= request->client->now)
			topic->in_request = true;
		if (!topic->in_request)
			continue;
		topic->pacing.wanted = false;
		topic->asked++;
		names[count++] = topic->name;
	}
	kafka_write_metadata_request(writer, names, count, true, false);
	host_free(names);
}

static void
finish_request(KafkaClient *client)
{
	KafkaMetadata *metadata = &client->metadata;

	kafka_request_cancel(&metadata->request);
	pace(client, &metadata->pacing);
	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

		if (!topic->in_request)
			continue;
		topic->in_request = false;
		pace(client, &topic->pacing);
		if (topic->persistence > 0 && --topic->persistence > 0)
			kafka_metadata_want(client, topic);
		if (topic->partition_count > 0 && metadata->expires_at == KAFKA_NEVER)
			metadata->expires_at =
				client->now + max64(client->config.metadata_max_age_ms, MIN_MAX_AGE_MS) * US_PER_MS;
		topic->used_at = topic->used_at ? topic->used_at : client->now;
	}
	client->progressed = true;
}

/* Topics in use are looked up again; idle ones are forgotten until they are needed. */
static void
expire(KafkaClient *client)
{
	KafkaMetadata *metadata = &client->metadata;
	int64_t max_idle_us = client->config.metadata_max_idle_ms * US_PER_MS;

	metadata->expires_at = KAFKA_NEVER;
	metadata->expiries++;
	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

		if (topic->partition_count > 0 && client->now - topic->used_at <= max_idle_us)
			kafka_metadata_want(client, topic);
		else if (topic->partition_count > 0)
			forget_topic(topic);
	}
}

static bool
anything_is_due(KafkaClient *client)
{
	KafkaMetadata *metadata = &client->metadata;

	if (!client->metadata_wanted)
		return false;
	client->metadata_wanted = metadata->pacing.wanted;

	bool due = metadata->pacing.wanted && kafka_is_due(client, metadata->pacing.not_before);

	for (int i = 0; i < metadata->topic_count; i++)
	{
		const KafkaPacing *pacing = &metadata->topics[i]->pacing;

		client->metadata_wanted |= pacing->wanted;
		due |= pacing->wanted && kafka_is_due(client, pacing->not_before);
	}
	return due;
}

void
kafka_metadata_poll(KafkaClient *client)
{
	static const KafkaRequestType type = {KAFKA_API_METADATA, KAFKA_TO_ANY_BROKER,
										  KAFKA_LANE_CONTROL, write_request, read_response};
	KafkaMetadata *metadata = &client->metadata;
	int64_t trigger_us = max64(client->config.rebootstrap_trigger_ms * US_PER_MS, KAFKA_SLOW_US);

	if (metadata->request.state == KAFKA_REQUEST_DONE)
		finish_request(client);
	if (kafka_is_due(client, metadata->expires_at))
		expire(client);
	if (metadata->request.state == KAFKA_REQUEST_IDLE && anything_is_due(client))
	{
		metadata->request.type = &type;
		metadata->asked_at = client->now;
		metadata->pacing.wanted = false;
		kafka_request_start(client, &metadata->request);
		kafka_cluster_clock_stop(client);
	}
	if (metadata->request.state == KAFKA_REQUEST_PENDING && client->config.rebootstrap &&
		kafka_is_due(client, metadata->asked_at + trigger_us))
	{
		kafka_brokers_forget(client, NULL, "no metadata arrived, so bootstrapping again");
		metadata->asked_at = client->now;
	}
}

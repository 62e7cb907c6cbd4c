/* When to ask for metadata, and about which topics. */
#include "kafka/client/internal.h"

#define AWAIT_ATTEMPTS 8
#define MIN_MAX_AGE_MS 100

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
include_due_topics(KafkaClient *client)
{
	for (int i = 0; i < client->metadata.topic_count; i++)
	{
		KafkaTopicMetadata *topic = client->metadata.topics[i];

		if (topic->pacing.wanted && topic->pacing.not_before <= client->now)
			topic->in_request = true;
	}
}

/* Names only the topics that are wanted, so that one missing topic costs the others nothing. */
static void
write_request(KafkaRequest *request, WireWriter *writer)
{
	KafkaMetadata *metadata = &request->client->metadata;
	const char **names = host_alloc(((size_t) metadata->topic_count + 1) * sizeof(char *));
	int count = 0;

	include_due_topics(request->client);
	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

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
			kafka_metadata_forget(topic);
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
										  KAFKA_LANE_CONTROL, write_request, kafka_metadata_read};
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
		/* Now too, so that they back off even if the request fails before it is written. */
		include_due_topics(client);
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

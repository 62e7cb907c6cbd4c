/* When to ask for metadata, and about which topics. */
#include "kafka/client/internal.h"

#define AWAIT_ATTEMPTS 8
#define MIN_MAX_AGE_MS 100

static void
want(KafkaClient *client, KafkaRefresh *refresh)
{
	client->progressed |= !refresh->wanted;
	client->metadata_wanted = refresh->wanted = true;
}

void
kafka_metadata_want_brokers(KafkaClient *client)
{
	if (client->metadata.request.state == KAFKA_REQUEST_IDLE)
		want(client, &client->metadata.refresh);
}

void
kafka_metadata_want(KafkaClient *client, KafkaTopicMetadata *topic)
{
	if (!topic->in_request)
		want(client, &topic->refresh);
}

void
kafka_metadata_await(KafkaClient *client, KafkaTopicMetadata *topic)
{
	topic->retries_left = AWAIT_ATTEMPTS;
	kafka_metadata_want(client, topic);
}

static void
back_off(KafkaClient *client, KafkaRefresh *refresh)
{
	if (client->metadata.asked_at - refresh->not_before > KAFKA_SLOW_US)
		refresh->attempts = 0;
	refresh->not_before = client->now + kafka_retry_backoff(client, refresh->attempts);
	if (refresh->attempts < INT16_MAX)
		refresh->attempts++;
}

/*
 * A broker that creates topics on use would give them its own defaults.  A request either allows
 * that or does not, so the topics that we create ourselves go in requests of their own.
 */
static bool
is_due(const KafkaClient *client, const KafkaTopicMetadata *topic, bool allows_auto_create)
{
	return topic->refresh.wanted && topic->refresh.not_before <= client->now &&
		   (topic->creation.configs == NULL) == allows_auto_create;
}

/* The two kinds of request take turns while both have topics to ask about. */
static void
choose_kind_of_request(KafkaClient *client)
{
	KafkaMetadata *metadata = &client->metadata;
	bool other = !metadata->allows_auto_create;

	for (int i = 0; i < metadata->topic_count; i++)
		if (is_due(client, metadata->topics[i], other))
			metadata->allows_auto_create = other;
}

static void
include_due_topics(KafkaClient *client)
{
	for (int i = 0; i < client->metadata.topic_count; i++)
	{
		KafkaTopicMetadata *topic = client->metadata.topics[i];

		if (is_due(client, topic, client->metadata.allows_auto_create))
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
		topic->refresh.wanted = false;
		topic->asked++;
		names[count++] = topic->name;
	}
	kafka_write_metadata_request(writer, names, count, metadata->allows_auto_create, false);
	host_free(names);
}

static void
finish_request(KafkaClient *client)
{
	KafkaMetadata *metadata = &client->metadata;

	kafka_request_cancel(&metadata->request);
	back_off(client, &metadata->refresh);
	for (int i = 0; i < metadata->topic_count; i++)
	{
		KafkaTopicMetadata *topic = metadata->topics[i];

		if (!topic->in_request)
			continue;
		topic->in_request = false;
		back_off(client, &topic->refresh);
		if (topic->retries_left > 0 && --topic->retries_left > 0)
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
	client->metadata_wanted = metadata->refresh.wanted;

	bool due = metadata->refresh.wanted && kafka_is_due(client, metadata->refresh.not_before);

	for (int i = 0; i < metadata->topic_count; i++)
	{
		const KafkaRefresh *refresh = &metadata->topics[i]->refresh;

		client->metadata_wanted |= refresh->wanted;
		due |= refresh->wanted && kafka_is_due(client, refresh->not_before);
	}
	return due;
}

void
kafka_metadata_poll(KafkaClient *client)
{
	static const KafkaRequestType type = {KAFKA_API_METADATA, KAFKA_TO_ANY_BROKER,
										  KAFKA_TRAFFIC_CONTROL, write_request,
										  kafka_metadata_read};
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
		metadata->refresh.wanted = false;
		choose_kind_of_request(client);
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

/* Handles of topics, and whether they can be written. */
#include "kafka/producer/internal.h"

/* Room in a request for all but the batch: names, ids and the client's. */
#define REQUEST_OVERHEAD 1024
#define MAX_BATCH_LIMIT (256 * 1024 * 1024)

void
kafka_topic_reset_limit(KafkaTopic *topic)
{
	const KafkaProducerConfig *config = &topic->producer->config;
	/* Leave the pool room for one batch to fill while others are on their way. */
	int64_t limit = min64(kafka_request_size_limit(topic->producer) - REQUEST_OVERHEAD,
						  config->buffer_memory / 8);

	topic->batch_limit = (int32_t) min64(topic->config.batch_size, min64(limit, MAX_BATCH_LIMIT));
	topic->limit_lowered_at = topic->producer->client->metadata.expiries;
}

KafkaTopic *
kafka_topic_open(KafkaProducer *producer, const char *name, const KafkaTopicConfig *config)
{
	KafkaTopic *topic =
		kafka_topic_of(kafka_metadata_find(producer->client, bytes_of_string(name)));

	if (topic == NULL)
	{
		topic = host_alloc_zero(sizeof(KafkaTopic));
		topic->producer = producer;
		topic->sticky_partition = -1;
		kafka_metadata_add(producer->client, &topic->metadata, name);
	}
	else if (topic->handles == 0)
		producer->closed_topics--;
	topic->handles++;
	topic->config = *config;
	kafka_creation_configure(&topic->metadata.creation, &config->creation);
	kafka_topic_reset_limit(topic);
	return topic;
}

static void
free_topic(KafkaTopic *topic)
{
	for (int32_t i = 0; i < topic->partition_capacity; i++)
	{
		if (topic->partitions[i])
			host_free(topic->partitions[i]->watch.unproven);
		host_free(topic->partitions[i]);
	}
	topic->producer->closed_topics -= topic->handles == 0;
	kafka_metadata_remove(topic->producer->client, &topic->metadata);
	host_free(topic->partitions);
	host_free(topic->unavailable);
	host_free(topic);
}

void
kafka_topic_close(KafkaTopic *topic)
{
	host_assert(topic->handles > 0);
	if (--topic->handles == 0)
		topic->producer->closed_topics++;
}

/*
 * A closed topic stays while its sequence numbers are current.  Opened afresh it would count from 0
 * again, and the broker would drop its first batch as a duplicate.
 */
void
kafka_topics_sweep(KafkaProducer *producer, bool all)
{
	KafkaMetadata *metadata = &producer->client->metadata;

	for (int i = metadata->topic_count - 1; i >= 0; i--)
	{
		KafkaTopic *topic = kafka_topic_of(metadata->topics[i]);

		if (all || (topic->handles == 0 && topic->watched_partitions == 0 &&
					topic->sequence_resets != producer->sequence_resets))
			free_topic(topic);
	}
}

const char *
kafka_topic_name(const KafkaTopic *topic)
{
	return topic->metadata.name;
}

int32_t
kafka_topic_partition_count(const KafkaTopic *topic)
{
	return topic->metadata.partition_count;
}

KafkaPartition *
kafka_topic_partition(KafkaTopic *topic, int32_t index)
{
	host_assert(index >= 0);
	if (index >= topic->partition_capacity)
	{
		int32_t capacity = (int32_t) max64(topic->metadata.partition_count, index + 1);

		topic->partitions = host_realloc(topic->partitions, (size_t) capacity * sizeof(void *));
		while (topic->partition_capacity < capacity)
			topic->partitions[topic->partition_capacity++] = NULL;
	}
	if (topic->partitions[index] == NULL)
	{
		topic->partitions[index] = host_alloc(sizeof(KafkaPartition));
		*topic->partitions[index] = (KafkaPartition){.topic = topic,
													 .index = index,
													 .pipelining_until = INT64_MIN,
													 .waiting_since = KAFKA_NEVER,
													 .avoided_until = INT64_MIN};
		kafka_watch_init(&topic->partitions[index]->watch);
	}
	return topic->partitions[index];
}

int
kafka_compare_partitions(const KafkaPartition *a, const KafkaPartition *b)
{
	if (a->topic != b->topic)
		return strcmp(a->topic->metadata.name, b->topic->metadata.name);
	return compare64(a->index, b->index);
}

void
kafka_write_by_topic(WireWriter *writer, KafkaApi api, KafkaPartition *const *partitions, int count,
					 KafkaPartitionWriter write_partition)
{
	int topics = 1;

	for (int i = 1; i < count; i++)
		topics += partitions[i]->topic != partitions[i - 1]->topic;
	wire_put_count(writer, topics);
	for (int start = 0, end = 0; start < count; start = end)
	{
		while (end < count && partitions[end]->topic == partitions[start]->topic)
			end++;
		wire_put_string(writer, partitions[start]->topic->metadata.name);
		wire_put_count(writer, end - start);
		for (int i = start; i < end; i++)
			write_partition(writer, api, partitions[i]);
		wire_put_end(writer);
	}
}

KafkaBroker *
kafka_leader_of(const KafkaTopic *topic, int32_t index)
{
	if (index >= topic->metadata.partition_count)
		return NULL;
	return kafka_broker_by_id(topic->producer->client, topic->metadata.leaders[index].id);
}

/* The cache may be old, so only a look-up that starts from now can show that something is missing.
 */
static KafkaAppendResult
confirm(KafkaTopic *topic, KafkaAppendResult missing)
{
	KafkaClient *client = topic->producer->client;
	KafkaTopicMetadata *metadata = &topic->metadata;

	if (topic->confirming_lookup == 0 || client->now > topic->confirmed_until)
	{
		topic->confirming_lookup = metadata->asked + 1;
		topic->confirmed_until = KAFKA_NEVER;
	}
	if (metadata->answered < topic->confirming_lookup)
	{
		kafka_metadata_want(client, metadata);
		return KAFKA_APPEND_NO_METADATA;
	}
	topic->confirmed_until = min64(topic->confirmed_until, client->now + KAFKA_SLOW_US);
	return missing;
}

static bool
is_suspect(const KafkaTopic *topic, int32_t partition)
{
	return partition < topic->partition_capacity && topic->partitions[partition] &&
		   topic->partitions[partition]->watch.is_suspect;
}

KafkaAppendResult
kafka_topic_check_leader(KafkaTopic *topic, int32_t partition)
{
	if (kafka_leader_of(topic, partition) && !is_suspect(topic, partition))
		return KAFKA_APPENDED;
	topic->leaderless = partition;
	if (is_suspect(topic, partition))
		return KAFKA_APPEND_NO_LEADER;
	kafka_metadata_want(topic->producer->client, &topic->metadata);
	/* In an outage nobody answers, and then no partition is to blame. */
	if (topic->producer->client->metadata.answered_at <
		topic->producer->client->now - KAFKA_SLOW_US)
		return KAFKA_APPEND_NO_METADATA;
	return confirm(topic, KAFKA_APPEND_NO_LEADER);
}

int32_t
kafka_topic_leaderless(const KafkaTopic *topic)
{
	return topic->leaderless;
}

KafkaAppendResult
kafka_topic_check(KafkaTopic *topic, int32_t partition)
{
	KafkaTopicMetadata *metadata = &topic->metadata;

	if (metadata->partition_count > 0)
		return partition < metadata->partition_count ? KAFKA_APPENDED
													 : confirm(topic, KAFKA_APPEND_NO_PARTITION);
	kafka_metadata_await(topic->producer->client, metadata);
	kafka_create_if_missing(topic->producer->client, metadata);
	if (!metadata->known)
		return KAFKA_APPEND_NO_METADATA;
	if (kafka_error_class(metadata->error) == KAFKA_CLASS_BAD_TOPIC)
		return KAFKA_APPEND_TOPIC_DENIED;
	return KAFKA_APPEND_NO_TOPIC;
}

void
kafka_topic_describe_error(const KafkaTopic *topic, char *text)
{
	const KafkaTopicCreation *creation = &topic->metadata.creation;
	int error = topic->metadata.error;

	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION && creation->configs && creation->error)
	{
		kafka_format(text, "topic \"%s\" does not exist (%s), and could not be created: %s",
					 topic->metadata.name, kafka_error_name(error), creation->error);
		return;
	}
	kafka_format(text, "topic \"%s\" %s (%s)", topic->metadata.name,
				 error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION	 ? "does not exist"
				 : error == KAFKA_TOPIC_AUTHORIZATION_FAILED ? "is not open to this user"
				 : error == KAFKA_INVALID_TOPIC_EXCEPTION	 ? "has a name that Kafka refuses"
															 : "is not available",
				 kafka_error_name(error));
}

static bool
describe_leader_problem(KafkaTopic *topic, int32_t partition, char *text)
{
	KafkaBroker *leader = kafka_leader_of(topic, partition);
	KafkaConnection *connection = leader ? &leader->connections[KAFKA_TRAFFIC_DATA] : NULL;

	if (is_suspect(topic, partition))
	{
		kafka_suspect_describe(topic->partitions[partition], text);
		return true;
	}
	if (connection && !connection->failing)
		return false;
	kafka_sender_note_unavailable(topic->producer);
	kafka_metadata_want(topic->producer->client, &topic->metadata);
	if (connection == NULL)
		kafka_format(text, "partition %d of topic \"%s\" has no leader", partition,
					 topic->metadata.name);
	else
	{
		connection->wanted = true;
		kafka_format(text, "partition %d of topic \"%s\": %s", partition, topic->metadata.name,
					 connection->error);
	}
	return true;
}

const char *
kafka_topic_unavailable(KafkaTopic *topic, int32_t partition)
{
	char text[KAFKA_TEXT_SIZE];

	if (kafka_topic_check(topic, partition) == KAFKA_APPENDED)
	{
		if (partition < 0 || !describe_leader_problem(topic, partition, text))
			return NULL;
	}
	else if (!topic->metadata.known)
		kafka_format(text, "no broker has answered about topic \"%s\" yet", topic->metadata.name);
	else if (topic->metadata.partition_count == 0)
		kafka_topic_describe_error(topic, text);
	else
		kafka_format(text, "topic \"%s\" has no partition %d, only 0 to %d", topic->metadata.name,
					 partition, topic->metadata.partition_count - 1);
	host_free(topic->unavailable);
	topic->unavailable = host_strdup(text);
	return topic->unavailable;
}

bool
kafka_topic_metrics(const KafkaProducer *producer, int index, KafkaTopicMetrics *metrics)
{
	const KafkaMetadata *metadata = &producer->client->metadata;

	if (index >= metadata->topic_count)
		return false;

	const KafkaTopic *topic = kafka_topic_of(metadata->topics[index]);

	*metrics =
		(KafkaTopicMetrics){topic->metadata.name, topic->metadata.partition_count, topic->metrics};
	return true;
}

/* Which partition a record goes to. */
#include "kafka/producer/hash.h"
#include "kafka/producer/internal.h"

int32_t
kafka_topic_partition_for(const KafkaTopic *topic, const KafkaRecord *record)
{
	int32_t count = topic->metadata.partition_count;

	if (record->partition >= 0)
		return record->partition;
	if (count == 0)
		return -1;
	if (record->hash >= 0)
		return (int32_t) (record->hash % count);
	if (topic->config.ignore_keys)
		return -1;
	return kafka_partition_of_key(topic->config.partitioner, record->key, count);
}

static const KafkaPartition *
partition_if_used(const KafkaTopic *topic, int32_t index)
{
	return index < topic->partition_capacity ? topic->partitions[index] : NULL;
}

static bool
is_available(const KafkaTopic *topic, int32_t index)
{
	const KafkaClient *client = topic->producer->client;
	const KafkaBroker *leader = kafka_leader_of(topic, index);
	const KafkaPartition *partition = partition_if_used(topic, index);
	int64_t timeout_us = topic->config.availability_timeout_ms * US_PER_MS;

	if (leader == NULL)
		return false;

	const KafkaConnection *connection = &leader->connections[KAFKA_TRAFFIC_DATA];

	/* A connection is opened on demand, so a failure must not rule the leader out for ever. */
	if (connection->failing && client->now < connection->reconnect_at + KAFKA_SLOW_US)
		return false;
	if (partition == NULL)
		return true;
	if (client->now < partition->avoided_until)
		return false;
	return !topic->config.adaptive_partitioning || timeout_us <= 0 ||
		   partition->waiting_since >= kafka_cluster_clock(client) - timeout_us;
}

static int
queue_length(const KafkaTopic *topic, int32_t index)
{
	const KafkaPartition *partition = partition_if_used(topic, index);

	return partition && topic->config.adaptive_partitioning ? partition->queued : 0;
}

/* KIP-794: the shorter a partition's queue, the likelier it is drawn. */
static int32_t
draw_partition(KafkaTopic *topic)
{
	KafkaClient *client = topic->producer->client;
	int32_t count = topic->metadata.partition_count;
	int32_t drawn = (int32_t) kafka_random(client, (uint64_t) count);
	int64_t longest = 0;
	uint64_t total = 0;

	for (int32_t i = 0; i < count; i++)
		longest = max64(longest, queue_length(topic, i));
	if (longest == 0 && is_available(topic, drawn))
		return drawn;
	for (int32_t i = 0; i < count; i++)
	{
		uint64_t weight = (uint64_t) (longest + 1 - queue_length(topic, i));

		if (!is_available(topic, i))
			continue;
		total += weight;
		if (kafka_random(client, total) < weight)
			drawn = i;
	}
	return drawn;
}

static int32_t
next_in_turn(const KafkaTopic *topic)
{
	uint32_t count = (uint32_t) topic->metadata.partition_count;

	for (uint32_t i = 0; i < count; i++)
		if (is_available(topic, (int32_t) ((topic->turn + i) % count)))
			return (int32_t) ((topic->turn + i) % count);
	return topic->turn < count ? (int32_t) topic->turn : 0;
}

int32_t
kafka_choose_partition(KafkaTopic *topic)
{
	int32_t sticky = topic->sticky_partition;

	if (topic->config.partitioner == KAFKA_PARTITIONER_ROUND_ROBIN)
		return next_in_turn(topic);
	if (sticky >= 0 && sticky < topic->metadata.partition_count)
	{
		const KafkaPartition *partition = partition_if_used(topic, sticky);

		if ((partition && partition->open) || is_available(topic, sticky))
			return sticky;
	}
	topic->sticky_partition = draw_partition(topic);
	topic->sticky_bytes = 0;
	return topic->sticky_partition;
}

void
kafka_note_placed(KafkaTopic *topic, int32_t partition, int64_t size)
{
	topic->turn = (uint32_t) partition + 1;
	topic->sticky_bytes += size;
	if (topic->sticky_bytes >= topic->batch_limit)
		topic->sticky_partition = -1;
}

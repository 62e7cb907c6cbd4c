/* Which partition a record goes to. */
#include <zlib.h>

#include "kafka/producer/partitioner.h"
#include "kafka/producer/internal.h"

uint32_t
kafka_murmur2(Bytes key)
{
	const uint32_t multiplier = 0x5bd1e995;
	const uint8_t *at = (const uint8_t *) key.data;
	uint32_t hash = 0x9747b28c ^ (uint32_t) key.len;
	int32_t left = key.len;

	for (; left >= 4; left -= 4, at += 4)
	{
		uint32_t word = at[0] | at[1] << 8 | at[2] << 16 | (uint32_t) at[3] << 24;

		word *= multiplier;
		hash = hash * multiplier ^ (word ^ word >> 24) * multiplier;
	}
	if (left > 0)
	{
		while (left-- > 0)
			hash ^= (uint32_t) at[left] << (8 * left);
		hash *= multiplier;
	}
	hash = (hash ^ hash >> 13) * multiplier;
	return hash ^ hash >> 15;
}

static uint32_t
fnv1a(Bytes key)
{
	uint32_t hash = 0x811c9dc5;

	for (int32_t i = 0; i < key.len; i++)
		hash = (hash ^ (uint8_t) key.data[i]) * 0x01000193;
	return hash;
}

int32_t
kafka_partition_of_key(KafkaPartitioner partitioner, Bytes key, int32_t partitions)
{
	uint32_t hash;

	if (bytes_is_null(key))
		return -1;
	switch (partitioner)
	{
		case KAFKA_PARTITIONER_MURMUR2:
			hash = kafka_murmur2(key) & INT32_MAX;
			break;
		case KAFKA_PARTITIONER_CRC32:
			/* librdkafka treats an empty key as none. */
			if (key.len == 0)
				return -1;
			hash = (uint32_t) crc32(0, (const Bytef *) key.data, (uInt) key.len);
			break;
		case KAFKA_PARTITIONER_FNV1A:
			/* Sarama takes the hash as signed, and drops the sign. */
			hash = fnv1a(key);
			hash = hash > INT32_MAX ? 0 - hash : hash;
			break;
		default:
			return -1;
	}
	return (int32_t) (hash % (uint32_t) partitions);
}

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

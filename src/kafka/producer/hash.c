/* Where other clients put a key. */
#include "kafka/producer/hash.h"

#include <zlib.h>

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

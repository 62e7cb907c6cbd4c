/* The memory of all batches: blocks in power-of-two sizes, reused, within one limit. */
#ifndef KAFKA_PRODUCER_POOL_H
#define KAFKA_PRODUCER_POOL_H

#include "kafka/protocol/util.h"

#define KAFKA_POOL_MIN_BLOCK 512
#define KAFKA_POOL_SIZE_CLASSES 14 /* up to 4 MB */

typedef struct KafkaPool
{
	int64_t limit;	/* on used and cached together */
	int64_t used;	/* in blocks that are handed out */
	int64_t cached; /* in blocks that wait for reuse */
	void *free_blocks[KAFKA_POOL_SIZE_CLASSES];
} KafkaPool;

/* The size to ask for to get at least so many bytes; within the limit if they are. */
extern int64_t kafka_pool_block_size(const KafkaPool *pool, int64_t needed);

static inline bool
kafka_pool_has_room(const KafkaPool *pool, int64_t size)
{
	return pool->used + size <= pool->limit;
}

/* This does not check the limit.  Only a split exceeds it, and frees the old batch at once. */
extern void *kafka_pool_take(KafkaPool *pool, int64_t size);
extern void kafka_pool_give(KafkaPool *pool, void *block, int64_t size);
extern void kafka_pool_release_cached(KafkaPool *pool);

#endif

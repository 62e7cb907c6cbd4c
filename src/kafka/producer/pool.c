/* The memory of all batches. */
#include "kafka/producer/pool.h"

#define BLOCK_ALIGNMENT 8

static int64_t
rank_size(int rank)
{
	return (int64_t) KAFKA_POOL_MIN_BLOCK << rank;
}

/* -1 for an odd size, which is not kept for reuse. */
static int
rank_of(int64_t size)
{
	for (int rank = 0; rank < KAFKA_POOL_RANKS; rank++)
		if (size == rank_size(rank))
			return rank;
	return -1;
}

int64_t
kafka_pool_block_size(const KafkaPool *pool, int64_t needed)
{
	for (int rank = 0; rank < KAFKA_POOL_RANKS && rank_size(rank) <= pool->limit; rank++)
		if (needed <= rank_size(rank))
			return rank_size(rank);
	return (needed + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
}

static void *
pop(KafkaPool *pool, int rank)
{
	void *block = pool->free_blocks[rank];

	pool->free_blocks[rank] = *(void **) block;
	pool->cached -= rank_size(rank);
	return block;
}

static void
shrink_cache(KafkaPool *pool, int64_t target)
{
	for (int rank = KAFKA_POOL_RANKS - 1; rank >= 0; rank--)
		while (pool->cached > target && pool->free_blocks[rank])
			host_free(pop(pool, rank));
}

void *
kafka_pool_take(KafkaPool *pool, int64_t size)
{
	int rank = rank_of(size);

	pool->used += size;
	if (rank >= 0 && pool->free_blocks[rank])
		return pop(pool, rank);
	shrink_cache(pool, pool->limit - pool->used);
	return host_alloc((size_t) size);
}

void
kafka_pool_give(KafkaPool *pool, void *block, int64_t size)
{
	int rank = rank_of(size);

	pool->used -= size;
	if (rank < 0 || pool->used + pool->cached + size > pool->limit)
	{
		host_free(block);
		return;
	}
	*(void **) block = pool->free_blocks[rank];
	pool->free_blocks[rank] = block;
	pool->cached += size;
}

void
kafka_pool_release_cached(KafkaPool *pool)
{
	shrink_cache(pool, 0);
}

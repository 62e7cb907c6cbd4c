/* The memory of all batches. */
#include "kafka/producer/pool.h"

#define BLOCK_ALIGNMENT 8

static int64_t
size_of_class(int size_class)
{
	return (int64_t) KAFKA_POOL_MIN_BLOCK << size_class;
}

/* -1 for an odd size, which is not kept for reuse. */
static int
class_of_size(int64_t size)
{
	for (int size_class = 0; size_class < KAFKA_POOL_SIZE_CLASSES; size_class++)
		if (size == size_of_class(size_class))
			return size_class;
	return -1;
}

int64_t
kafka_pool_block_size(const KafkaPool *pool, int64_t needed)
{
	for (int size_class = 0;
		 size_class < KAFKA_POOL_SIZE_CLASSES && size_of_class(size_class) <= pool->limit;
		 size_class++)
		if (needed <= size_of_class(size_class))
			return size_of_class(size_class);
	return (needed + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
}

static void *
pop(KafkaPool *pool, int size_class)
{
	void *block = pool->free_blocks[size_class];

	host_assert(pool->cached >= size_of_class(size_class));
	pool->free_blocks[size_class] = *(void **) block;
	pool->cached -= size_of_class(size_class);
	return block;
}

static void
shrink_cache(KafkaPool *pool, int64_t target)
{
	for (int size_class = KAFKA_POOL_SIZE_CLASSES - 1; size_class >= 0; size_class--)
		while (pool->cached > target && pool->free_blocks[size_class])
			host_free(pop(pool, size_class));
}

void *
kafka_pool_take(KafkaPool *pool, int64_t size)
{
	int size_class = class_of_size(size);

	host_assert(size > 0 && size % BLOCK_ALIGNMENT == 0);
	pool->used += size;
	if (size_class >= 0 && pool->free_blocks[size_class])
		return pop(pool, size_class);
	shrink_cache(pool, pool->limit - pool->used);
	return host_alloc((size_t) size);
}

void
kafka_pool_give(KafkaPool *pool, void *block, int64_t size)
{
	int size_class = class_of_size(size);

	host_assert(size > 0 && size <= pool->used);
	pool->used -= size;
	if (size_class < 0 || pool->used + pool->cached + size > pool->limit)
	{
		host_free(block);
		return;
	}
	*(void **) block = pool->free_blocks[size_class];
	pool->free_blocks[size_class] = block;
	pool->cached += size;
}

void
kafka_pool_release_cached(KafkaPool *pool)
{
	shrink_cache(pool, 0);
	host_assert(pool->cached == 0);
}

/* Records into batches, and batches into their partition's queue. */
#include "kafka/producer/internal.h"

/* Bounds the response that lists every record of a batch as invalid. */
#define MAX_BATCH_RECORDS 32768
#define GROWTH_FACTOR 4

static KafkaBatchIdentity
next_identity(KafkaPartition *partition, int32_t count)
{
	KafkaProducer *producer = partition->topic->producer;

	if (producer->config.guarantee == KAFKA_NO_GUARANTEE)
		return (KafkaBatchIdentity){-1, -1, -1, false};
	if (partition->sequence_resets != producer->sequence_resets)
		partition->next_sequence = 0;
	partition->topic->sequence_resets = partition->sequence_resets = producer->sequence_resets;

	int32_t sequence = partition->next_sequence;

	host_assert(producer->id >= 0 && producer->epoch >= 0 && sequence >= 0);
	partition->next_sequence = kafka_sequence_after(sequence, count);
	return (KafkaBatchIdentity){producer->id, producer->epoch, sequence,
								producer->config.guarantee == KAFKA_EXACTLY_ONCE};
}

static void
close_batch(KafkaPartition *partition)
{
	KafkaProducer *producer = partition->topic->producer;
	KafkaBatch *batch = partition->open;

	host_assert(partition->in_round && batch->count > 0);
	host_assert((partition->first == NULL) == (partition->queued == 0));
	kafka_batch_close(batch, &producer->compressor, next_identity(partition, batch->count));
	batch->partition = partition;
	batch->serial = producer->next_serial++;
	partition->open = NULL;
	partition->usual_space =
		max64(batch->size + batch->count * KAFKA_TAG_SIZE, partition->usual_space / 2);
	if (partition->last)
		partition->last->next = batch;
	else
		partition->first = batch;
	partition->last = batch;
	partition->queued++;
	producer->queued++;
}

void
kafka_producer_flush(KafkaProducer *producer)
{
	for (int i = 0; i < producer->partition_count; i++)
		if (producer->partitions[i]->open)
			close_batch(producer->partitions[i]);
}

void
kafka_partition_join_round(KafkaPartition *partition)
{
	KafkaTopic *topic = partition->topic;
	KafkaProducer *producer = topic->producer;

	host_assert(partition->open == NULL && partition->first == NULL && partition->in_flight == 0);
	producer->partitions = kafka_grow(producer->partitions, producer->partition_count,
									  &producer->partition_capacity, sizeof(void *));
	producer->partitions[producer->partition_count++] = partition;
	partition->in_round = true;
	if (partition->topic_id_changes != topic->metadata.id_changes)
		partition->pipelining_until = INT64_MIN;
	partition->topic_id_changes = topic->metadata.id_changes;
	/* The topic's own limit may have been raised since. */
	if (topic->limit_lowered_at != producer->client->metadata.expiries)
		kafka_topic_reset_limit(topic);
}

/*
 * Queued batches free their memory once they are acknowledged.  If open batches fill most of the
 * pool, waiting would not help, so they are sent as they are.
 */
static void
note_full(KafkaProducer *producer)
{
	int64_t open_bytes = 0;

	producer->metrics.buffer_exhausted += !producer->is_buffer_exhausted;
	producer->is_buffer_exhausted = true;
	for (int i = 0; i < producer->partition_count; i++)
		if (producer->partitions[i]->open)
			open_bytes += producer->partitions[i]->open->block_size;
	if (producer->queued == 0 || open_bytes > producer->pool.limit / 4 * 3)
		kafka_producer_flush(producer);
}

/*
 * The block size for a full batch.  Blocks are powers of two, so the batch's own overhead is taken
 * out of batch.size; adding it on top would double the block.
 */
static int64_t
full_block_size(const KafkaTopic *topic)
{
	int64_t copies = topic->config.codec == KAFKA_CODEC_NONE ? 1 : 2;

	return kafka_pool_block_size(&topic->producer->pool, topic->batch_limit * copies);
}

static KafkaAppendResult
open_batch(KafkaPartition *partition, const KafkaRecord *record, int64_t fixed_size)
{
	KafkaTopic *topic = partition->topic;
	KafkaProducer *producer = topic->producer;
	KafkaPool *pool = &producer->pool;
	KafkaCodec codec = topic->config.codec;
	int64_t length = fixed_size + 2; /* both deltas are 0 */
	int64_t size = KAFKA_BATCH_HEADER_SIZE + varint_size(length) + length;
	int64_t space = size + KAFKA_TAG_SIZE;
	int64_t block_size = kafka_pool_block_size(pool, kafka_batch_block_for(codec, space));

	/* A record that leaves no room for its compressed copy goes as it is. */
	if (block_size > pool->limit)
	{
		codec = KAFKA_CODEC_NONE;
		block_size = kafka_pool_block_size(pool, kafka_batch_block_for(codec, space));
	}
	if (size > producer->config.max_request_size || block_size > pool->limit)
		return KAFKA_APPEND_TOO_LARGE;

	/* A partition in the transaction needs its marker, so one without a leader must stay out. */
	KafkaAppendResult leader =
		partition->in_round ? KAFKA_APPENDED : kafka_topic_check_leader(topic, partition->index);

	if (leader != KAFKA_APPENDED)
		return leader;

	int64_t usual =
		kafka_pool_block_size(pool, kafka_batch_block_for(codec, partition->usual_space));

	usual = min64(usual, full_block_size(topic));
	if (usual > block_size && (partition->in_round || pool->used + usual <= pool->limit / 2))
		block_size = usual;
	if (!kafka_pool_has_room(pool, block_size))
	{
		if (pool->used == 0)
			partition->usual_space = 0;
		note_full(producer);
		return KAFKA_APPEND_FULL;
	}
	if (!partition->in_round)
		kafka_partition_join_round(partition);
	partition->open = kafka_batch_create(pool, block_size, codec, topic->config.compression_level,
										 record->timestamp_ms);
	partition->open->created_at = producer->client->now;
	producer->unacknowledged_bytes += partition->open->size;
	producer->is_buffer_exhausted = false;
	return KAFKA_APPENDED;
}

static inline int64_t
size_with(const KafkaBatch *batch, int64_t length)
{
	return batch->size + varint_size(length) + length;
}

static inline int64_t
space_with(const KafkaBatch *batch, int64_t length)
{
	return size_with(batch, length) + (batch->count + 1) * KAFKA_TAG_SIZE;
}

static inline bool
may_take(const KafkaTopic *topic, const KafkaBatch *batch, int64_t length)
{
	return size_with(batch, length) <= topic->batch_limit && batch->count < MAX_BATCH_RECORDS;
}

/* Leaves the partition with an open batch that the record fits in. */
static KafkaAppendResult
make_room(KafkaPartition *partition, const KafkaRecord *record, int64_t fixed_size)
{
	KafkaTopic *topic = partition->topic;
	KafkaPool *pool = &topic->producer->pool;
	KafkaBatch *batch = partition->open;

	if (batch == NULL)
		return open_batch(partition, record, fixed_size);

	int64_t length = kafka_record_length(batch, record, fixed_size);
	int64_t needed = kafka_batch_block_for(batch->codec, space_with(batch, length));
	int64_t full = full_block_size(topic);

	if (may_take(topic, batch, length) && needed <= full)
	{
		/* Growing copies the batch, so grow in large steps while memory is plentiful. */
		int64_t wanted = pool->used < pool->limit / 4 ? batch->block_size * GROWTH_FACTOR : 0;
		int64_t block_size = kafka_pool_block_size(pool, min64(max64(needed, wanted), full));

		if (!kafka_pool_has_room(pool, block_size))
		{
			note_full(topic->producer);
			return KAFKA_APPEND_FULL;
		}
		partition->open = kafka_batch_enlarge(pool, batch, block_size);
		return KAFKA_APPENDED;
	}
	close_batch(partition);
	return open_batch(partition, record, fixed_size);
}

KafkaAppendResult
kafka_producer_append(KafkaTopic *topic, const KafkaRecord *record)
{
	KafkaProducer *producer = topic->producer;
	int32_t count = topic->metadata.partition_count;

	/* The caller learns of a failure when it polls. */
	if (producer->state != KAFKA_PRODUCER_IN_ROUND)
		return KAFKA_APPEND_FULL;
	if (count == 0 || record->partition >= count)
		return kafka_topic_check(topic, record->partition);
	if (producer->unacknowledged_bytes >= producer->window.size)
	{
		if (producer->queued == 0)
			kafka_producer_flush(producer);
		return KAFKA_APPEND_FULL;
	}

	int32_t index = kafka_topic_partition_for(topic, record);
	bool free_choice = index < 0;

	if (free_choice)
		index = kafka_choose_partition(topic);

	KafkaPartition *partition = index < topic->partition_capacity && topic->partitions[index]
									? topic->partitions[index]
									: kafka_topic_partition(topic, index);
	KafkaBatch *batch = partition->open;
	int64_t fixed_size = kafka_record_fixed_size(record);
	int64_t length = batch ? kafka_record_length(batch, record, fixed_size) : 0;

	if (batch == NULL || !may_take(topic, batch, length) ||
		space_with(batch, length) > batch->space)
	{
		KafkaAppendResult result = make_room(partition, record, fixed_size);

		if (result != KAFKA_APPENDED)
			return result;
		batch = partition->open;
		length = kafka_record_length(batch, record, fixed_size);
	}
	producer->unacknowledged_bytes += varint_size(length) + length;
	kafka_batch_append(batch, record, length);
	kafka_sample_add(&producer->metrics.record_size, length);
	if (free_choice)
		kafka_note_placed(topic, index, length);
	return KAFKA_APPENDED;
}

/* Takes a batch out of the queue, and returns the one before it. */
static KafkaBatch *
unlink_batch(KafkaPartition *partition, KafkaBatch *batch)
{
	KafkaBatch **link = &partition->first;
	KafkaBatch *previous = NULL;

	for (; *link != batch; link = &previous->next)
		previous = *link;
	host_assert(partition->queued > 0 && partition->topic->producer->queued >= partition->queued);
	*link = batch->next;
	if (partition->last == batch)
		partition->last = previous;
	partition->queued--;
	partition->topic->producer->queued--;
	return previous;
}

void
kafka_partition_remove(KafkaPartition *partition, KafkaBatch *batch)
{
	unlink_batch(partition, batch);
	partition->topic->producer->unacknowledged_bytes -= batch->size;
	kafka_batch_free(&partition->topic->producer->pool, batch);
}

void
kafka_partition_split(KafkaPartition *partition, KafkaBatch *batch)
{
	KafkaProducer *producer = partition->topic->producer;
	KafkaBatch *previous = unlink_batch(partition, batch);
	KafkaBatch **link = previous ? &previous->next : &partition->first;
	KafkaBatch *halves[2];

	producer->unacknowledged_bytes -= batch->size;
	kafka_batch_split(&producer->pool, &producer->compressor, batch, halves);
	producer->unacknowledged_bytes += halves[0]->size + halves[1]->size;
	host_assert(halves[0]->count > 0 && halves[1]->count > 0);
	host_assert(halves[0]->identity.sequence < 0 ||
				halves[1]->identity.sequence ==
					kafka_sequence_after(halves[0]->identity.sequence, halves[0]->count));
	halves[0]->next = halves[1];
	halves[1]->next = *link;
	*link = halves[0];
	if (halves[1]->next == NULL)
		partition->last = halves[1];
	partition->queued += 2;
	producer->queued += 2;
	producer->metrics.batch_splits++;
}

void
kafka_accumulator_clear(KafkaProducer *producer)
{
	for (int i = 0; i < producer->partition_count; i++)
	{
		KafkaPartition *partition = producer->partitions[i];

		if (partition->open)
			kafka_batch_free(&producer->pool, partition->open);
		while (partition->first)
			kafka_partition_remove(partition, partition->first);
		partition->open = NULL;
		partition->in_flight = 0;
		partition->in_round = partition->in_transaction = false;
		kafka_partition_clear_error(partition);
	}
	host_assert(producer->queued == 0 && producer->pool.used == 0);
	producer->partition_count = 0;
	producer->unacknowledged_bytes = 0;
}

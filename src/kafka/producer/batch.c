/* Closing and splitting record batches. */
#include "kafka/producer/batch.h"

#include "kafka/protocol/wire.h"

#define MAGIC 2
#define ATTRIBUTE_TRANSACTIONAL 0x10
#define LENGTH_END 12 /* the length counts from here */
#define CRC_END 21	  /* and the checksum from here */
#define COMPRESSED_OVERHEAD (KAFKA_BATCH_HEADER_SIZE + KAFKA_COMPRESS_SLACK)

int64_t
kafka_batch_block_for(KafkaCodec codec, int64_t space)
{
	if (codec != KAFKA_CODEC_NONE)
		space += KAFKA_BATCH_HEADER_SIZE + kafka_compress_bound(space) + 1;
	return (int64_t) sizeof(KafkaBatch) + space;
}

static void
set_block_size(KafkaBatch *batch, int64_t block_size)
{
	batch->block_size = block_size;
	batch->space = block_size - (int64_t) sizeof(KafkaBatch);
	if (batch->codec != KAFKA_CODEC_NONE)
		/* The compressed copy may need 7/6 of the plain size: see kafka_compress_bound(). */
		batch->space = (batch->space - COMPRESSED_OVERHEAD) * 6 / 13;
}

KafkaBatch *
kafka_batch_create(KafkaPool *pool, int64_t block_size, KafkaCodec codec, int level,
				   int64_t base_timestamp)
{
	KafkaBatch *batch = kafka_pool_take(pool, block_size);

	*batch = (KafkaBatch){.size = KAFKA_BATCH_HEADER_SIZE,
						  .base_timestamp = base_timestamp,
						  .max_timestamp = INT64_MIN,
						  .codec = codec,
						  .level = level};
	set_block_size(batch, block_size);
	return batch;
}

KafkaBatch *
kafka_batch_enlarge(KafkaPool *pool, KafkaBatch *batch, int64_t block_size)
{
	KafkaBatch *larger = kafka_pool_take(pool, block_size);

	host_assert(block_size >= batch->block_size && batch->wire.data == NULL);
	memcpy(larger, batch, offsetof(KafkaBatch, data) + (size_t) batch->size);
	set_block_size(larger, block_size);
	memcpy(kafka_batch_tags(larger), kafka_batch_tags(batch),
		   (size_t) (batch->count * KAFKA_TAG_SIZE));
	kafka_batch_free(pool, batch);
	return larger;
}

void
kafka_batch_free(KafkaPool *pool, KafkaBatch *batch)
{
	kafka_pool_give(pool, batch, batch->block_size);
}

static void
write_header(KafkaBatch *batch, char *start, int32_t size, KafkaCodec codec)
{
	const KafkaBatchIdentity *identity = &batch->identity;
	char *at = wire_store(start, 0, 8); /* base offset */

	at = wire_store(at, size - LENGTH_END, 4);
	at = wire_store(at, -1, 4); /* leader epoch */
	at = wire_store(at, MAGIC, 1);

	char *crc = at;

	at = wire_store(at + 4, codec | (identity->transactional ? ATTRIBUTE_TRANSACTIONAL : 0), 2);
	at = wire_store(at, batch->count - 1, 4);
	at = wire_store(at, batch->base_timestamp, 8);
	at = wire_store(at, batch->max_timestamp, 8);
	at = wire_store(at, identity->producer_id, 8);
	at = wire_store(at, identity->epoch, 2);
	at = wire_store(at, identity->sequence, 4);
	wire_store(at, batch->count, 4);
	wire_store(crc, host_crc32c(start + CRC_END, (size_t) size - CRC_END), 4);
	batch->wire = (Bytes){start, size};
}

static void
reverse_tags(KafkaBatch *batch)
{
	uint32_t *tags = kafka_batch_tags(batch);

	for (int32_t low = 0, high = batch->count - 1; low < high; low++, high--)
	{
		uint32_t tag = tags[low];

		tags[low] = tags[high];
		tags[high] = tag;
	}
}

void
kafka_batch_close(KafkaBatch *batch, KafkaCompressor *compressor, KafkaBatchIdentity identity)
{
	Bytes records = {batch->data + KAFKA_BATCH_HEADER_SIZE, batch->size - KAFKA_BATCH_HEADER_SIZE};
	char *copy = batch->data + batch->size;
	size_t len = 0;

	host_assert(batch->count > 0 && batch->wire.data == NULL);
	batch->identity = identity;
	reverse_tags(batch);
	if (batch->codec != KAFKA_CODEC_NONE)
		len = kafka_compress(compressor, batch->codec, batch->level, records,
							 copy + KAFKA_BATCH_HEADER_SIZE,
							 (size_t) kafka_compress_bound(records.len));
	if (len > 0 && len < (size_t) records.len)
		write_header(batch, copy, KAFKA_BATCH_HEADER_SIZE + (int32_t) len, batch->codec);
	else
		write_header(batch, batch->data, batch->size, KAFKA_CODEC_NONE);
}

/* Checks nothing, so it is only for bytes that we wrote ourselves. */
static const char *
varint_load(const char *at, int64_t *value)
{
	uint64_t bits = 0;
	int shift = 0;

	do
	{
		bits |= (uint64_t) (*at & 0x7f) << shift;
		shift += 7;
	} while (*at++ & 0x80);
	*value = (int64_t) (bits >> 1 ^ (bits & 1 ? UINT64_MAX : 0));
	return at;
}

/* Steps through the plain records, from KAFKA_BATCH_HEADER_SIZE up to the batch's size. */
static int32_t
next_record(const KafkaBatch *batch, int32_t at)
{
	int64_t length;
	const char *body = varint_load(batch->data + at, &length);

	return (int32_t) (body + length - batch->data);
}

/* Only the offset delta changes, and it never grows. */
static void
copy_record(KafkaBatch *to, const char *record, uint32_t tag)
{
	int64_t length;
	int64_t time_delta;
	int64_t offset_delta;
	const char *body = varint_load(record, &length);
	const char *rest = varint_load(varint_load(body + 1, &time_delta), &offset_delta);
	char *at = varint_store(to->data + to->size,
							length - varint_size(offset_delta) + varint_size(to->count));

	*at++ = 0;
	at = varint_store(varint_store(at, time_delta), to->count);
	at = kafka_store_bytes(at, (Bytes){rest, (int32_t) (body + length - rest)});
	to->size = (int32_t) (at - to->data);
	to->count++;
	to->max_timestamp =
		max64(to->max_timestamp, (int64_t) ((uint64_t) to->base_timestamp + (uint64_t) time_delta));
	*kafka_batch_tags(to) = tag;
}

static KafkaBatch *
copy_range(KafkaPool *pool, KafkaCompressor *compressor, KafkaBatch *batch, int32_t first,
		   int32_t count, int32_t from, int32_t to)
{
	int64_t space = KAFKA_BATCH_HEADER_SIZE + (to - from) + count * KAFKA_TAG_SIZE;
	/* Exact sizes, so that the halves take hardly more of the pool than the whole. */
	int64_t block_size = (kafka_batch_block_for(batch->codec, space) + 7) / 8 * 8;
	KafkaBatch *part =
		kafka_batch_create(pool, block_size, batch->codec, batch->level, batch->base_timestamp);
	KafkaBatchIdentity identity = batch->identity;

	for (int32_t i = 0; i < count; i++, from = next_record(batch, from))
		copy_record(part, batch->data + from, kafka_batch_tags(batch)[first + i]);
	if (identity.sequence >= 0)
		identity.sequence = kafka_sequence_after(identity.sequence, first);
	kafka_batch_close(part, compressor, identity);
	part->partition = batch->partition;
	part->serial = batch->serial;
	part->created_at = batch->created_at;
	return part;
}

void
kafka_batch_split(KafkaPool *pool, KafkaCompressor *compressor, KafkaBatch *batch,
				  KafkaBatch *halves[2])
{
	int32_t middle = next_record(batch, KAFKA_BATCH_HEADER_SIZE);
	int32_t count = 1;

	host_assert(batch->count > 1 && !batch->in_flight);

	/* Split by bytes, not by count: one huge record is then alone after two splits. */
	for (; count < batch->count - 1; count++)
	{
		int32_t next = next_record(batch, middle);

		if (next > batch->size / 2)
			break;
		middle = next;
	}
	halves[0] = copy_range(pool, compressor, batch, 0, count, KAFKA_BATCH_HEADER_SIZE, middle);
	halves[1] =
		copy_range(pool, compressor, batch, count, batch->count - count, middle, batch->size);
	kafka_batch_free(pool, batch);
}

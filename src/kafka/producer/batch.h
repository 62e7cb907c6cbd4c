/*
 * A record batch (magic 2).  It lies in one block of the pool:
 *
 *		KafkaBatch | header, records | header, compressed records | free | tags
 *
 * The plain records stay beside the compressed ones, so that a batch can be split.
 */
#ifndef KAFKA_PRODUCER_BATCH_H
#define KAFKA_PRODUCER_BATCH_H

#include "base/varint.h"
#include "kafka/producer/codec.h"
#include "kafka/producer/pool.h"

#define KAFKA_BATCH_HEADER_SIZE 61
#define KAFKA_TAG_SIZE ((int64_t) sizeof(uint32_t))

/* Who writes a batch, and where in the partition's sequence. */
typedef struct KafkaBatchIdentity
{
	int64_t producer_id; /* -1 without idempotence, like the next two */
	int16_t epoch;
	int32_t sequence;
	bool transactional;
} KafkaBatchIdentity;

typedef struct KafkaBatch
{
	int64_t block_size;
	int64_t space; /* for the header, records and tags */
	int32_t size;  /* of the header and the plain records */
	int32_t count;
	int64_t base_timestamp;
	int64_t max_timestamp;
	KafkaCodec codec;
	int level;

	/* Once closed: */
	KafkaBatchIdentity identity;
	Bytes wire; /* what is sent: the plain or the compressed form */

	/* The sender's bookkeeping: */
	struct KafkaBatch *next;
	struct KafkaPartition *partition;
	uint64_t serial; /* orders the batches of all partitions by age */
	int64_t created_at;
	int attempts;
	int losses; /* attempts that ended with their connection */
	bool in_flight;

	char data[];
} KafkaBatch;

/* How large a block must be to have so much space. */
extern int64_t kafka_batch_block_for(KafkaCodec codec, int64_t space);

extern KafkaBatch *kafka_batch_create(KafkaPool *pool, int64_t block_size, KafkaCodec codec,
									  int level, int64_t base_timestamp);
/* Moves an open batch to a larger block. */
extern KafkaBatch *kafka_batch_enlarge(KafkaPool *pool, KafkaBatch *batch, int64_t block_size);
extern void kafka_batch_free(KafkaPool *pool, KafkaBatch *batch);

/* Compresses, unless that gains nothing, and writes the header. */
extern void kafka_batch_close(KafkaBatch *batch, KafkaCompressor *compressor,
							  KafkaBatchIdentity identity);

/* Replaces a closed batch of several records by two over the same sequence numbers. */
extern void kafka_batch_split(KafkaPool *pool, KafkaCompressor *compressor, KafkaBatch *batch,
							  KafkaBatch *halves[2]);

/* In the order of the records once the batch is closed, and in reverse until then. */
static inline uint32_t *
kafka_batch_tags(KafkaBatch *batch)
{
	return (uint32_t *) (void *) ((char *) batch + batch->block_size) - batch->count;
}

static inline int32_t
kafka_sequence_after(int32_t sequence, int32_t count)
{
	return (int32_t) (((uint32_t) sequence + (uint32_t) count) & INT32_MAX);
}

/* The bytes of a record that do not depend on its batch: all but its length and two deltas. */
static inline int64_t
kafka_record_fixed_size(const KafkaRecord *record)
{
	return 1 + varint_size(record->key.len) + max64(record->key.len, 0) +
		   varint_size(record->value.len) + max64(record->value.len, 0) +
		   varint_size(record->header_count) + max64(record->headers[0].len, 0) +
		   max64(record->headers[1].len, 0);
}

static inline int64_t
kafka_timestamp_delta(const KafkaBatch *batch, int64_t timestamp)
{
	return (int64_t) ((uint64_t) timestamp - (uint64_t) batch->base_timestamp);
}

/* What the record's length field will say if it is the next in this batch. */
static inline int64_t
kafka_record_length(const KafkaBatch *batch, const KafkaRecord *record, int64_t fixed_size)
{
	return fixed_size + varint_size(kafka_timestamp_delta(batch, record->timestamp_ms)) +
		   varint_size(batch->count);
}

static inline char *
kafka_store_bytes(char *at, Bytes bytes)
{
	if (bytes.len <= 0)
		return at;
	memcpy(at, bytes.data, (size_t) bytes.len);
	return at + bytes.len;
}

/* The caller has made sure of the space. */
static inline void
kafka_batch_append(KafkaBatch *batch, const KafkaRecord *record, int64_t length)
{
	char *at = varint_store(batch->data + batch->size, length);

	*at++ = 0; /* attributes */
	at = varint_store(at, kafka_timestamp_delta(batch, record->timestamp_ms));
	at = varint_store(at, batch->count);
	at = kafka_store_bytes(varint_store(at, record->key.len), record->key);
	at = kafka_store_bytes(varint_store(at, record->value.len), record->value);
	at = kafka_store_bytes(varint_store(at, record->header_count), record->headers[0]);
	at = kafka_store_bytes(at, record->headers[1]);
	prefetch_message(at, 0);
	batch->size = (int32_t) (at - batch->data);
	batch->count++;
	host_assert(batch->size + batch->count * KAFKA_TAG_SIZE <= batch->space);
	batch->max_timestamp = max64(batch->max_timestamp, record->timestamp_ms);
	*kafka_batch_tags(batch) = record->tag;
}

#endif

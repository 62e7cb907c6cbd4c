/*
 * The producer.  It publishes in rounds: begin, append, commit.  Under exactly-once a round is a
 * Kafka transaction that carries a group offset.
 *
 * The caller can rebuild any round, so the producer never repairs one.  It retries what is safe to
 * retry unchanged, and splits a batch that is too large; anything else fails the round, and
 * kafka_producer_start() begins afresh under a new epoch.
 */
#ifndef KAFKA_PRODUCER_PRODUCER_H
#define KAFKA_PRODUCER_PRODUCER_H

#include "kafka/client/client.h"

typedef struct KafkaProducer KafkaProducer;
typedef struct KafkaTopic KafkaTopic;

typedef enum KafkaGuarantee
{
	KAFKA_EXACTLY_ONCE,
	KAFKA_AT_LEAST_ONCE, /* idempotent, without transactions */
	KAFKA_NO_GUARANTEE
} KafkaGuarantee;

typedef enum KafkaCodec
{
	KAFKA_CODEC_NONE,
	KAFKA_CODEC_GZIP,
	KAFKA_CODEC_SNAPPY,
	KAFKA_CODEC_LZ4,
	KAFKA_CODEC_ZSTD
} KafkaCodec;

typedef enum KafkaPartitioner
{
	KAFKA_PARTITIONER_MURMUR2,
	KAFKA_PARTITIONER_CRC32,
	KAFKA_PARTITIONER_FNV1A,
	KAFKA_PARTITIONER_ROUND_ROBIN
} KafkaPartitioner;

typedef struct KafkaProducerConfig
{
	KafkaGuarantee guarantee;
	int16_t acks; /* -1 for all */
	const char *transactional_id;
	const char *offset_group;
	const char *offset_topic;
	int32_t transaction_timeout_ms;
	int32_t delivery_timeout_ms;
	int32_t retries;
	int32_t max_request_size;
	int64_t buffer_memory; /* bounds all batches, compressed copies and tags together */
} KafkaProducerConfig;

typedef struct KafkaTopicConfig
{
	int32_t batch_size;
	KafkaCodec codec;
	int32_t compression_level;
	KafkaPartitioner partitioner;
	bool ignore_keys;
	bool adaptive_partitioning;
	int32_t availability_timeout_ms;
	KafkaNewTopic creation; /* if its configs are not NULL, a missing topic is created so */
} KafkaTopicConfig;

typedef struct KafkaRecord
{
	Bytes key;
	Bytes value;
	/* Headers as a v2 record holds them, without their count, in two parts that are joined. */
	Bytes headers[2];
	int32_t header_count;
	int64_t timestamp_ms;
	int32_t partition; /* -1 leaves it to the hash or the partitioner */
	int64_t hash;	   /* if not negative, the partition is this modulo their number */
	uint32_t tag;	   /* the caller's name for the record, given back in outcomes */
} KafkaRecord;

typedef enum KafkaRefusalScope
{
	KAFKA_REFUSED_RECORD,	 /* too large or invalid: the same bytes will fail again */
	KAFKA_REFUSED_PARTITION, /* out of retries or of delivery_timeout_ms */
	KAFKA_REFUSED_TOPIC		 /* missing, unauthorized or invalid */
} KafkaRefusalScope;

typedef struct KafkaRefusal
{
	KafkaRefusalScope scope;
	KafkaTopic *topic;
	int32_t partition;
	uint32_t tag; /* of a refused record */
	int16_t error;
	const char *message;
	/* Of a batch with only the refused record, as sent and before compression; otherwise 0. */
	int32_t size;
	int32_t plain_size;
} KafkaRefusal;

/* Called from kafka_client_poll().  They must not call the producer, but for kafka_topic_name(). */
typedef struct KafkaProducerCallbacks
{
	void *context;
	/* Record i of the batch is at base_offset + i.  The base is -1 if the broker gave none. */
	void (*acknowledged)(void *context, int32_t partition, int64_t base_offset,
						 const uint32_t *tags, int32_t count);
	/* The round fails, after all refusals that are known by then have been reported. */
	void (*refused)(void *context, const KafkaRefusal *refusal);
} KafkaProducerCallbacks;

typedef enum KafkaProducerState
{
	KAFKA_PRODUCER_STOPPED,	 /* as created: it has fenced nobody */
	KAFKA_PRODUCER_STARTING, /* obtaining a producer id, which settles any earlier transaction */
	KAFKA_PRODUCER_READY,	 /* between rounds; the last one, if any, is committed */
	KAFKA_PRODUCER_IN_ROUND,
	KAFKA_PRODUCER_COMMITTING,
	KAFKA_PRODUCER_FAILED /* sends nothing more; a commit that was asked for is in doubt */
} KafkaProducerState;

typedef enum KafkaFailureKind
{
	KAFKA_FAILURE_REFUSED,	 /* see the refusals */
	KAFKA_FAILURE_ABORTABLE, /* starting again mends it */
	KAFKA_FAILURE_FENCED,	 /* by a rival, or by the transaction's timeout */
	KAFKA_FAILURE_FATAL		 /* stays until the settings, the ACLs or the cluster change */
} KafkaFailureKind;

typedef struct KafkaFailure
{
	KafkaFailureKind kind;
	int16_t error;
	const char *message;
} KafkaFailure;

/* A client has at most one producer, which is destroyed first.  Copies config and callbacks. */
extern KafkaProducer *kafka_producer_create(KafkaClient *client, const KafkaProducerConfig *config,
											const KafkaProducerCallbacks *callbacks);
extern void kafka_producer_destroy(KafkaProducer *producer);

/*
 * From any state: drops all batches without further callbacks, and obtains a new id or epoch.  Once
 * READY, nothing sent earlier can be committed any more.
 */
extern void kafka_producer_start(KafkaProducer *producer);
extern KafkaProducerState kafka_producer_state(const KafkaProducer *producer);
extern const KafkaFailure *kafka_producer_failure(const KafkaProducer *producer);

/* A handle lives until it is closed, which is allowed only outside a round. */
extern KafkaTopic *kafka_topic_open(KafkaProducer *producer, const char *name,
									const KafkaTopicConfig *config);
extern void kafka_topic_close(KafkaTopic *topic);
extern const char *kafka_topic_name(const KafkaTopic *topic);
extern int32_t kafka_topic_partition_count(const KafkaTopic *topic); /* 0 if unknown */

/*
 * Why a topic (partition -1) or one of its partitions cannot be written now, or NULL if it seems
 * that it can: it is in the metadata, and the leader has answered since it last failed us.  Asking
 * about an unavailable one makes the client look again, with back-off, for a short while.
 */
extern const char *kafka_topic_unavailable(KafkaTopic *topic, int32_t partition);

/* READY to IN_ROUND.  The offset is sent ahead of the records.  A round may stay empty. */
extern void kafka_producer_begin(KafkaProducer *producer, int64_t offset, const char *metadata);

typedef enum KafkaAppendResult
{
	KAFKA_APPENDED,
	KAFKA_APPEND_FULL,		   /* poll and try again; open batches go out to make room */
	KAFKA_APPEND_NO_METADATA,  /* poll and try again; no broker has answered on this topic yet */
	KAFKA_APPEND_NO_TOPIC,	   /* unknown, perhaps being created; the client keeps asking */
	KAFKA_APPEND_TOPIC_DENIED, /* unauthorized or invalid */
	KAFKA_APPEND_NO_PARTITION, /* not in metadata that was fetched after it was first asked for */
	KAFKA_APPEND_NO_LEADER,	   /* likewise: see kafka_topic_leaderless() */
	KAFKA_APPEND_TOO_LARGE	   /* for max_request_size or buffer_memory */
} KafkaAppendResult;

/* Copies the record into a batch.  Only full batches are sent before a flush or a commit. */
extern KafkaAppendResult kafka_producer_append(KafkaTopic *topic, const KafkaRecord *record);

/* The partition that the last KAFKA_APPEND_NO_LEADER was about. */
extern int32_t kafka_topic_leaderless(const KafkaTopic *topic);

/* The size of a batch with only this record, as it would be sent or before compression. */
extern int64_t kafka_record_size(KafkaTopic *topic, const KafkaRecord *record, bool compressed);

/* For the metrics: the caller has kept back a record that the topic would refuse. */
extern void kafka_topic_count_refusal(KafkaTopic *topic);

/* Where a record would go, or -1 if that is unknown or the partitioner is free to choose. */
extern int32_t kafka_topic_partition_for(const KafkaTopic *topic, const KafkaRecord *record);

/* Lets the batches that are open now go out. */
extern void kafka_producer_flush(KafkaProducer *producer);

/* Shortens delivery_timeout_ms for the current round, which only probes a doubtful partition. */
extern void kafka_producer_limit_round(KafkaProducer *producer, int32_t timeout_ms);

/*
 * IN_ROUND to COMMITTING, then READY: flushes, waits for every acknowledgement, sends the offset
 * again if it differs from the one given at begin, and ends the transaction.
 */
extern void kafka_producer_commit(KafkaProducer *producer, int64_t offset, const char *metadata);

#endif

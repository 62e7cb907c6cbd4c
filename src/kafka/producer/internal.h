/*
 * The inside of a KafkaProducer, for the files of this folder.
 *
 * As in Java, the accumulator appends records to each partition's open batch.  Closing a batch
 * gives it its sequence numbers and puts it in the partition's queue.  The sender takes batches
 * from the front of those queues, and they stay there until the broker acknowledges them.  So a
 * queue is always in sequence order, and a retry sends the very same bytes.
 */
#ifndef KAFKA_PRODUCER_INTERNAL_H
#define KAFKA_PRODUCER_INTERNAL_H

#include "kafka/producer/batch.h"
#include "kafka/producer/metrics.h"
#include "kafka/producer/watch.h"
#include "kafka/producer/window.h"
#include "kafka/client/internal.h"

typedef struct KafkaPartition
{
	KafkaTopic *topic;
	int32_t index;
	KafkaBatch *open;
	int64_t usual_space; /* a new batch starts as large as recent ones, so it seldom has to grow */

	uint64_t sequence_resets; /* the producer's, when the sequence last started from 0 */
	int32_t next_sequence;

	/* Closed batches in sequence order, until they are acknowledged. */
	KafkaBatch *first;
	KafkaBatch *last;
	int queued;
	int in_flight;
	KafkaConnection *connection; /* all batches in flight are on this one */
	int32_t sent_leader_epoch;	 /* the leader's when the last of them was sent */

	/* More than one batch may be in flight only to this leader, until then: see next_to_send(). */
	int32_t pipelining_leader;
	int64_t pipelining_until;

	bool in_round;
	bool in_transaction;	   /* by AddPartitionsToTxn */
	uint32_t topic_id_changes; /* the topic's id_changes when the partition joined the round */

	/* Since the last acknowledgement: */
	int64_t waiting_since; /* by kafka_cluster_clock(), or KAFKA_NEVER */
	uint64_t lookups_before_waiting;
	int failures;
	int error;
	char *error_text;
	int32_t failed_leader;
	int64_t retry_at;

	int64_t avoided_until; /* records without a key go elsewhere until then */
	KafkaWatch watch;
} KafkaPartition;

struct KafkaTopic
{
	KafkaTopicMetadata metadata; /* first, for kafka_topic_of() */
	KafkaProducer *producer;
	KafkaTopicConfig config;
	int handles;
	uint64_t sequence_resets; /* the producer's, when it last closed a batch */

	KafkaPartition **partitions; /* each made on first use */
	int32_t partition_capacity;

	int32_t batch_limit;	   /* batch.size, or less since a broker found a batch too large */
	uint32_t limit_lowered_at; /* the metadata's expiries; the next expiry resets batch_limit */

	int32_t sticky_partition; /* -1 when it is time to choose */
	int64_t sticky_bytes;
	uint32_t turn; /* of the round robin */

	/* Making sure that a partition, or its leader, is really missing: */
	uint64_t confirming_lookup; /* the metadata request that decides it, or 0 */
	int64_t confirmed_until;
	int32_t leaderless;

	bool is_watched; /* each of its partitions has been, once */
	int watched_partitions;
	int64_t last_unknown_round; /* that had a record here whose offset was lost */

	char *unavailable;
	KafkaRecordMetrics metrics;
};

typedef struct KafkaTransaction
{
	int version;		  /* of the protocol (KIP-890): 1 or 2, or 0 without transactions */
	KafkaRequest control; /* to the transaction coordinator, one at a time */
	KafkaRequest offset_request;
	int64_t offset;
	char *metadata;
	bool offset_unsent;
	bool offset_accepted; /* some offset of this round, so the transaction is open */
	bool group_added;
	int partitions_added;  /* so many of the round's partitions are added */
	int partitions_adding; /* and so many will be, once the request in progress succeeds */
} KafkaTransaction;

typedef struct KafkaProduceRequest KafkaProduceRequest;

struct KafkaProducer
{
	KafkaClient *client;
	KafkaProducerConfig config;
	KafkaProducerCallbacks callbacks;
	KafkaProducerState state;
	KafkaFailure failure;
	char failure_text[KAFKA_TEXT_SIZE];

	int64_t id; /* -1 for none */
	int16_t epoch;
	uint64_t sequence_resets; /* counts the times that sequences started afresh */
	uint32_t cluster_changes; /* the metadata's, when the id was obtained */
	int closed_topics;

	KafkaPool pool;
	KafkaCompressor compressor;
	KafkaWindow window;
	int32_t lowered_request_size; /* in place of max_request_size, until lowered_until */
	int64_t lowered_until;
	int64_t degraded_until; /* some partition has lately been found unavailable */

	/* The round: */
	KafkaPartition **partitions;
	int partition_count;
	int partition_capacity;
	int queued;					  /* closed batches */
	int64_t unacknowledged_bytes; /* of open and queued batches, before compression */
	uint64_t next_serial;
	bool is_buffer_exhausted; /* an append found the pool full */
	int32_t delivery_timeout_ms;
	int64_t began_at; /* this and committing_at are KAFKA_NEVER until the next poll */
	int64_t committing_at;
	KafkaProduceRequest *requests;
	KafkaBatch **ready; /* the sender's scratch list */
	int ready_capacity;
	KafkaTransaction transaction;
	KafkaMarkers markers;

	KafkaProducerMetrics metrics;
};

static inline KafkaTopic *
kafka_topic_of(KafkaTopicMetadata *metadata)
{
	return (KafkaTopic *) metadata;
}

/* producer.c */
extern void kafka_producer_fail(KafkaProducer *producer, KafkaFailureKind kind, int error,
								const char *message);
/* Takes the kind of failure from the error's class. */
extern void kafka_producer_fail_with(KafkaProducer *producer, int error, const char *message);
extern void kafka_producer_refuse(KafkaProducer *producer, const KafkaRefusal *refusal);
extern void kafka_producer_adopt(KafkaProducer *producer, int64_t id, int16_t epoch);
extern void kafka_producer_finish_round(KafkaProducer *producer);

/* topic.c */
extern KafkaPartition *kafka_topic_partition(KafkaTopic *topic, int32_t index);
extern KafkaAppendResult kafka_topic_check(KafkaTopic *topic, int32_t partition);
extern KafkaAppendResult kafka_topic_check_leader(KafkaTopic *topic, int32_t partition);
extern void kafka_topic_describe_error(const KafkaTopic *topic, char *text);
extern void kafka_topic_reset_limit(KafkaTopic *topic);
/* NULL while the partition has no leader that we know. */
extern KafkaBroker *kafka_leader_of(const KafkaTopic *topic, int32_t index);
extern void kafka_topics_sweep(KafkaProducer *producer, bool all);
extern int kafka_compare_partitions(const KafkaPartition *a, const KafkaPartition *b);

typedef void (*KafkaPartitionWriter)(WireWriter *writer, KafkaApi api,
									 const KafkaPartition *partition);

/* Writes a request's array of topics, from one or more partitions that are sorted by topic. */
extern void kafka_write_by_topic(WireWriter *writer, KafkaApi api,
								 KafkaPartition *const *partitions, int count,
								 KafkaPartitionWriter write_partition);

/* partitioner.c: for records that may go anywhere */
extern int32_t kafka_choose_partition(KafkaTopic *topic);
extern void kafka_note_placed(KafkaTopic *topic, int32_t partition, int64_t size);

/* accumulator.c */
extern void kafka_partition_join_round(KafkaPartition *partition);
extern void kafka_partition_remove(KafkaPartition *partition, KafkaBatch *batch);
extern void kafka_partition_split(KafkaPartition *partition, KafkaBatch *batch);
extern void kafka_accumulator_clear(KafkaProducer *producer);

/* sender.c */
extern void kafka_sender_poll(KafkaProducer *producer);
extern void kafka_sender_note_unavailable(KafkaProducer *producer);

/* produce.c */
extern void kafka_produce_send(KafkaProducer *producer, KafkaConnection *connection,
							   KafkaBatch **batches, int count);
extern void kafka_produce_abandon_all(KafkaProducer *producer);
extern int32_t kafka_request_size_limit(const KafkaProducer *producer);
/* Whether its size may be why the batch keeps losing its connection. */
extern bool kafka_may_be_too_large(const KafkaBatch *batch, int64_t request_size);

/* outcome.c: what becomes of a batch that has been in flight */
typedef struct KafkaBatchOutcome
{
	KafkaBatch *batch;
	bool answered;
	int error;
	int64_t base_offset;
	Bytes message;
	WireReader record_errors;
	int32_t record_error_count;
	KafkaLeader new_leader;
} KafkaBatchOutcome;

extern void kafka_batch_answered(KafkaBatchOutcome *outcome, const KafkaConnection *connection);
extern void kafka_batch_lost(KafkaBatch *batch, const KafkaConnection *connection);
extern void kafka_partition_clear_error(KafkaPartition *partition);

/* transaction.c */
extern void kafka_transaction_obtain_id(KafkaProducer *producer);
extern void kafka_transaction_set_offset(KafkaProducer *producer, int64_t offset,
										 const char *metadata);
extern void kafka_transaction_poll(KafkaProducer *producer);
extern bool kafka_transaction_admits(const KafkaProducer *producer, const KafkaPartition *partition,
									 const KafkaConnection *connection);
extern void kafka_transaction_reset(KafkaProducer *producer);

/* transaction_messages.c */
extern const KafkaRequestType kafka_init_idempotent_request;
extern const KafkaRequestType kafka_init_transactional_request;
extern const KafkaRequestType kafka_add_offsets_request;
extern const KafkaRequestType kafka_add_partitions_request;
extern const KafkaRequestType kafka_commit_offset_request;
extern const KafkaRequestType kafka_end_transaction_request;

#endif

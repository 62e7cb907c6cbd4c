/*
 * Makes sure that each transaction's markers reach its partitions.
 *
 * Kafka 4's coordinator drops the marker of a partition that has no leader (KAFKA-20734).  The
 * transaction then stays open there, and takes the next marker that our producer id writes: a later
 * abort would lose committed records, and a later commit would reveal aborted ones.
 *
 * So the producer watches a partition from the end of a transaction until the partition's last
 * stable offset shows the marker.  A partition that may lack one is *suspect*.  Nothing is written
 * to it until the caller has settled it, and meanwhile transactions use protocol version 1, under
 * which the producer id lasts.
 */
#ifndef KAFKA_PRODUCER_MARKERS_H
#define KAFKA_PRODUCER_MARKERS_H

#include "kafka/producer/producer.h"

typedef struct KafkaSuspect
{
	KafkaTopic *topic;
	int32_t partition;

	/* What the caller must make durable before the producer is started again. */
	bool is_unsaved;
	int64_t unproven_from;		 /* the first committed offset not seen stable, or INT64_MAX */
	int64_t unknown_since_round; /* further committed records have unknown offsets; 0 if none */
	int64_t open_at;			 /* where a committed transaction was seen to be open, or -1 */

	/* What the leader has said, after the coordinator finished the last transaction there. */
	bool has_answer;
	bool is_gone; /* the topic was deleted */
	int64_t stable_offset;
	int64_t epoch_start; /* the first offset of the current leader epoch */
	bool is_stuck;		 /* a transaction is open that may have lost its marker */
	bool may_have_aborted;
	bool may_settle; /* the back-off since the last attempt is over */
} KafkaSuspect;

/* Whether the coordinator is Kafka 4 or later. */
extern bool kafka_markers_can_be_dropped(const KafkaProducer *producer);

/* Gives the current round a number, to be returned by kafka_markers_unproven_round(). */
extern void kafka_markers_number_round(KafkaProducer *producer, int64_t round);

/* The earliest committed round whose records are neither seen stable nor saved, or INT64_MAX. */
extern int64_t kafka_markers_unproven_round(const KafkaProducer *producer);

/* Whether aborted records may be open on a partition that is not suspect yet. */
extern bool kafka_markers_doubt_abort(const KafkaProducer *producer);

/* Watches a record whose commit this producer did not see.  Partition and offset may be -1. */
extern void kafka_markers_watch_record(KafkaTopic *topic, int32_t partition, int64_t offset,
									   int64_t round);

/* Keeps the round's records back until it is called with false. */
extern void kafka_markers_defer_records(KafkaProducer *producer, bool defer);
extern bool kafka_markers_defers_records(const KafkaProducer *producer);

/* Has the leaders asked within milliseconds, not at their next turn. */
extern void kafka_markers_hurry(KafkaProducer *producer);

/* Grows whenever a leader has answered, or a partition has become suspect. */
extern uint64_t kafka_markers_news(const KafkaProducer *producer);

/* Whether suspects need kafka_producer_start(): to change version, or to await the coordinator. */
extern bool kafka_markers_need_start(const KafkaProducer *producer);

/* Names the partition that the coordinator of Kafka 3 or older is waiting for, or NULL. */
extern const char *kafka_markers_problem(const KafkaProducer *producer);

/* Steps through the suspects.  The position starts at 0. */
extern bool kafka_suspect_next(const KafkaProducer *producer, int *position, KafkaSuspect *suspect);

/* The caller has stored the suspect, or found it stored.  This also uses up its answer. */
extern void kafka_suspect_saved(KafkaTopic *topic, int32_t partition);

/* Adds the suspect to the round just begun, which gives it that round's marker. */
extern void kafka_suspect_settle(KafkaTopic *topic, int32_t partition_index);

/* Whether the round's offset and partitions are in its transaction, so that each gets a marker. */
extern bool kafka_markers_are_enlisted(const KafkaProducer *producer);

extern void kafka_suspect_clear(KafkaTopic *topic, int32_t partition);

#endif

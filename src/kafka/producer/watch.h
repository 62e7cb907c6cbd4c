/* What the producer knows about the markers of one partition.  markers.h says why. */
#ifndef KAFKA_PRODUCER_WATCH_H
#define KAFKA_PRODUCER_WATCH_H

#include "kafka/client/connection.h"
#include "kafka/producer/markers.h"

struct KafkaPartition;

/* After so many errors in a row, a topic's metadata is not about to come. */
#define ERRORS_OF_CLOSED_TOPIC 3

/* The offsets that one committed transaction wrote to the partition. */
typedef struct KafkaWritten
{
	int64_t round;
	int64_t transaction;
	int64_t first;
	int64_t end;
} KafkaWritten;

/* A "transaction" here is a value of KafkaMarkers.ended. */
typedef struct KafkaWatch
{
	bool is_listed;
	uint32_t topic_id_changes;

	/* In the current round: */
	bool has_sent;
	int64_t first_offset; /* -1 before an acknowledgement */
	int64_t end_offset;

	/* What may still be open: */
	KafkaWritten *unproven;
	int unproven_count;
	int unproven_capacity;
	int64_t unknown_since_round; /* of committed records whose offsets are lost; 0 if none */
	bool may_have_aborted;
	int64_t last_transaction;
	int64_t last_first_offset; /* of that transaction, or -1 */

	/* Signs that the partition has not been offline since: */
	int32_t leader_epoch;
	int64_t acknowledged_at;

	/* Asking its leader: */
	bool is_asked;
	int64_t ask_at;
	int32_t asked_epoch;
	int64_t asked_after;   /* the last transaction that was complete by then */
	int64_t hurried_after; /* likewise, when a round last had it asked early */
	int32_t started_epoch;
	int64_t epoch_start; /* the first offset of started_epoch */
	int64_t stable_offset;
	int64_t doubted_since; /* KAFKA_NEVER after a good answer */

	/* As a suspect: */
	bool is_suspect;
	bool is_unsaved;
	bool has_answer;
	bool is_gone;
	bool is_settling;
	int64_t open_at;
	int attempts;
	int64_t settle_at;
} KafkaWatch;

typedef struct KafkaWatchRequest KafkaWatchRequest;

typedef struct KafkaMarkers
{
	bool can_be_dropped; /* the coordinator is Kafka 4 or later */
	bool has_version_2;
	bool defers_records;
	int64_t round;
	int64_t ended;	   /* counts the transactions that we have committed or given up */
	int64_t completed; /* the coordinator is done with the markers of so many */

	struct KafkaPartition **watched;
	int watched_count;
	int watched_capacity;
	int suspect_count;
	int64_t poll_at;
	KafkaWatchRequest *requests;
	uint64_t news;
	char problem[KAFKA_TEXT_SIZE];
} KafkaMarkers;

/* watch.c: following rounds */
extern void kafka_watch_init(KafkaWatch *watch);
extern KafkaWatch *kafka_watch(struct KafkaPartition *partition);
extern void kafka_watch_topic(KafkaTopic *topic);
extern void kafka_watch_acknowledged(struct KafkaPartition *partition, int64_t base_offset,
									 int32_t count);
extern void kafka_watch_round_ending(KafkaProducer *producer);
extern void kafka_watch_round_ended(KafkaProducer *producer, bool committed);
/* The coordinator has let a transaction begin, so it is done with all earlier ones. */
extern void kafka_watch_completed(KafkaProducer *producer);
/* Whether the partition may join the transaction, and a batch be sent to it. */
extern bool kafka_watch_admits(struct KafkaPartition *partition);
extern bool kafka_watch_is_stuck(const KafkaWatch *watch);

/* watch_poll.c: asking leaders, and judging their answers */
extern void kafka_watch_poll(KafkaProducer *producer);
extern void kafka_watch_stable_offset(struct KafkaPartition *partition, int64_t offset);
extern void kafka_watch_failed(struct KafkaPartition *partition, int error);

/* watch_messages.c: ListOffsets and OffsetForLeaderEpoch, for partitions of one leader */
extern void kafka_watch_send(KafkaConnection *connection, KafkaApi api,
							 struct KafkaPartition **partitions, int count);
extern void kafka_watch_abandon_requests(KafkaProducer *producer);

/* suspect.c */
extern void kafka_suspect_begin(struct KafkaPartition *partition);
extern void kafka_suspect_describe(const struct KafkaPartition *partition, char *text);

#endif

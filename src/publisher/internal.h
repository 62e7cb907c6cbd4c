/* What the parts of the publisher share. */
#ifndef PUBLISHER_INTERNAL_H
#define PUBLISHER_INTERNAL_H

#include "format/suspects.h"
#include "kafka/producer/markers.h"
#include "publisher/plan.h"
#include "publisher/holds/holds.h"
#include "publisher/acks.h"
#include "publisher/pace.h"
#include "publisher/publisher.h"

#define MILLISECONDS(n) ((int64_t) (n) *1000)

#define TOPIC_BUCKETS 4096
#define MAX_OPEN_TOPICS 16384
#define NO_LANE INT32_MIN

struct Topic
{
	Topic *next_in_bucket;
	KafkaTopic *handle; /* opened on demand */
	bool is_requested;	/* its metadata has been asked for ahead of its use */
	int64_t last_round;
	TopicHolds holds;
	Bytes name;
	char name_data[];
};

typedef enum Settlement
{
	SETTLE_NOTHING,
	SETTLE_SEAL, /* sends nothing, and comes before the first attempt */
	SETTLE_COMMIT,
	SETTLE_ABORT,
	SETTLE_RESEND,
	SETTLE_CURSOR /* aborts on the partition of __consumer_offsets that has the cursor */
} Settlement;

typedef struct Round
{
	RoundPlan plan;
	Span span; /* being read; its start moves along */
	bool is_begun;
	bool awaits_receipt; /* of the round before */
	int64_t started_at;
	int64_t bytes;
	int64_t last_held_position;
	bool is_overtaking;
	int32_t released_lane; /* NO_LANE in a round of new messages */
	CommitTimes commit_times;
	Settlement settlement; /* of this suspect; the round then sends nothing else */
	Suspect suspect;
} Round;

struct Publisher
{
	PublisherHost host;
	KafkaProducerConfig config;
	Store *store;
	KafkaClient *client;
	KafkaProducer *producer;
	Lease *lease;

	PublisherStep step;
	int64_t step_since;
	int64_t now;
	int64_t wake_at;
	bool has_progressed;
	bool is_stopping;
	int64_t stopping_since;
	bool must_abort; /* a failed round's transaction is open, and blocks consumers */
	bool is_idle;
	bool has_aborted;		  /* and the abort's markers are not all accounted for */
	bool has_sealed_suspects; /* since one of them was last found open */
	bool has_loaded_suspects; /* into the present producer */
	bool has_unflushed_suspects;
	bool has_unknown_offsets; /* in a round after the stable one */

	KafkaCall *cursor_call;
	int64_t backoff_us;
	char problem[1024];

	Cursor cursor; /* as of the last receipt */
	Round round;
	PendingAcks acks;
	Pace pace;
	int64_t next_round_at;
	int64_t max_round_bytes;
	int64_t round_bytes;	  /* shrinks when rounds fail, so that less work is lost */
	int cursor_size;		  /* shrinks to the offset metadata that the cluster takes */
	bool splits_transactions; /* one has run out of transaction.timeout.ms */

	Topic *topics[TOPIC_BUCKETS];
	Topic *last_topic;
	int topic_count;
	bool topics_are_stale;
	char *prefixed[2]; /* a key and a value, each behind its schema's registry id */
	size_t prefixed_size[2];

	Holds *holds;
	bool is_release_turn;
};

#define for_each_topic(topic, publisher)                                                           \
	for (int bucket = 0; bucket < TOPIC_BUCKETS; bucket++)                                         \
		for (Topic * (topic) = (publisher)->topics[bucket]; (topic);                               \
			 (topic) = (topic)->next_in_bucket)

static inline void
wake_by(Publisher *publisher, int64_t at_us)
{
	if (at_us < publisher->wake_at)
		publisher->wake_at = at_us;
}

static inline int64_t
doubled(int64_t value, int64_t least, int64_t most)
{
	return value * 2 < least ? least : value * 2 > most ? most : value * 2;
}

/* publisher.c */
extern void go_to(Publisher *publisher, PublisherStep step);

/* stop.c */
extern bool stop_take_step(Publisher *publisher); /* false if the usual step must be taken first */

/* recovery.c */
extern void round_abandon(Publisher *publisher);
extern void recovery_begin(Publisher *publisher, KafkaFailureKind kind, const char *message);
extern void recovery_restart(Publisher *publisher);
extern void recovery_await_cursor(Publisher *publisher);
extern void recovery_cancel(Publisher *publisher);

/* round.c */
extern void round_prepare(Publisher *publisher);
extern void round_begin(Publisher *publisher);
extern void round_await_last_receipt(Publisher *publisher);
extern void round_end(Publisher *publisher);
extern bool await_durability(Publisher *publisher);
extern void advance_stable_round(Publisher *publisher);
extern void round_choose(Publisher *publisher);
extern void round_start_reading(Publisher *publisher);
extern void round_seal(Publisher *publisher);
extern void round_commit(Publisher *publisher);
extern void round_write_receipt(Publisher *publisher);

/* suspects.c */
extern void suspects_load(Publisher *publisher);
extern void suspects_watch_rounds(Publisher *publisher, int64_t after_round);
extern int64_t suspects_stable_round(const Publisher *publisher, int64_t last_round);
/* Stores what is new about suspects, and commits durably.  False if nothing was. */
extern bool suspects_save(Publisher *publisher);
/* In recovery, once the cursor is known: notes how the last settlement ended. */
extern void suspects_resolve_attempts(Publisher *publisher);
extern void suspects_assume_aborted(Publisher *publisher);
extern bool suspect_find(Publisher *publisher, const KafkaSuspect *seen, Suspect *suspect);

/* settle.c */
extern bool settle_if_due(Publisher *publisher); /* true if it went to another step */
extern void settle_cursor(Publisher *publisher);
extern void settle_take_step(Publisher *publisher);

/* read.c */
extern void read_messages(Publisher *publisher);

/* topics.c */
extern Topic *topic_named(Publisher *publisher, Bytes name);
extern KafkaTopic *topic_handle(Publisher *publisher, Topic *topic);
extern void topics_close_handles(Publisher *publisher);
extern void topics_forget(Publisher *publisher, int64_t unused_since_round);

#endif

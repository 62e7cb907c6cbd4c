/* What the parts of the publisher share. */
#ifndef PUBLISHER_INTERNAL_H
#define PUBLISHER_INTERNAL_H

#include "kafka/client/topic_configs.h"
#include "format/suspects.h"
#include "kafka/producer/markers.h"
#include "publisher/extent.h"
#include "publisher/ledger.h"
#include "publisher/overtaking.h"
#include "publisher/pace.h"
#include "publisher/publisher.h"

#define MILLISECONDS(n) ((int64_t) (n) *1000)

#define TOPIC_BUCKETS 4096
#define MAX_OPEN_TOPICS 16384
#define NO_LANE INT32_MIN
#define HOLD_ERROR_SIZE 1152

/* A lane that new messages must join, until it has been released to its end. */
typedef struct Block
{
	int32_t lane;
	char *error;
	bool has_new_error; /* that the lane's first message does not show yet */
	bool is_doubtful;	/* nothing has got through since it was refused */
	int64_t retry_at;
	int64_t backoff_us;
	int64_t rerouted_version; /* of the chains, when its partition was last found to be gone */
	/* The block is lifted once a whole pass over the lanes, later than this one, finds it empty. */
	int64_t pass;
} Block;

/* The pass of a block whose messages have yet to reach the lane. */
#define PASS_PENDING INT64_MAX

/* What a topic's refusals have shown. */
typedef struct LearnedLimits
{
	int64_t at; /* of the first; 0 if there was none */
	bool needs_key;
	int64_t size;		/* the least of a record that was too large; 0 if none was */
	int64_t plain_size; /* likewise, before compression */
	int16_t size_error;
	bool has_time_range;
	int64_t earliest_ms;
	int64_t latest_ms;
	int64_t time_range_at;
} LearnedLimits;

typedef struct Limits
{
	int64_t safe_size; /* a record with fewer bytes than this needs no check */
	int64_t expires_at;
	int64_t asked_at;
	bool is_wanted; /* a message waits for a new description */
	KafkaTopicLimits described;
	LearnedLimits learned;
} Limits;

typedef struct Topic
{
	struct Topic *next_in_bucket;
	KafkaTopic *handle; /* opened on demand */
	bool is_announced;	/* the client has been told of the handle ahead of its use */
	int64_t last_round;
	int64_t chains_version; /* of the publisher, when the filter was loaded */
	uint8_t *chain_filter;	/* a bit for each key that may have a chain; NULL if none has */
	Limits limits;
	Block *blocks;
	int block_count;
	Bytes name;
	char name_data[];
} Topic;

typedef struct RefusedRecord
{
	MessageAddress address; /* of a message that is held already, only its number, as the ordinal */
	int16_t error_code;
	char *error;
} RefusedRecord;

typedef struct Refusals
{
	RefusedRecord *records;
	int count;
	int capacity;
	bool is_sorted;
} Refusals;

/* Chains can be very long, so they are parked and unparked over several steps. */
typedef struct Parking
{
	int budget;			 /* how many more messages this step may look at */
	int64_t refused;	 /* the number of the message whose chain is being parked, */
	int64_t parked_from; /* and that of the earliest behind it that has been */
	bool is_unparking;
	Lane unparked_through; /* how far that has got */
} Parking;

typedef enum Settlement
{
	SETTLE_NOTHING,
	SETTLE_COMMIT,
	SETTLE_ABORT,
	SETTLE_RESEND,
	SETTLE_CURSOR /* aborts on the partition of __consumer_offsets that has the cursor */
} Settlement;

typedef struct Round
{
	Extent extent;
	Span span; /* being read; its start moves along */
	bool is_begun;
	int64_t started_at;
	int64_t bytes;
	int64_t last_held_position;
	Topic *last_held_topic;
	bool is_overtaking;
	int32_t released_lane; /* NO_LANE in a round of new messages */
	Topic *released_topic;
	bool drains_lane;
	uint8_t released_keys[8192]; /* a bit for each key that this round may have released */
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
	bool has_loaded_suspects; /* into the present producer */
	bool has_unflushed_suspects;

	KafkaCall *cursor_call;
	int64_t backoff_us;
	char problem[1024];

	Cursor cursor; /* as of the last receipt */
	Round round;
	Ledger ledger;
	Pace pace;
	int64_t next_round_at;
	int64_t max_round_bytes;
	int64_t round_bytes;	  /* shrinks when rounds fail, so that less work is lost */
	bool splits_transactions; /* one has run out of transaction.timeout.ms */
	int64_t patience_until;	  /* for new topics */

	Topic *topics[TOPIC_BUCKETS];
	Topic *last_topic;
	int topic_count;
	int block_count;
	bool topics_are_stale;
	int64_t chains_version;
	uint32_t spread; /* of keyless messages, around blocked partitions */
	char *prefixed[2];
	size_t prefixed_size[2];
	char hold_error[HOLD_ERROR_SIZE];

	Refusals refused_new;
	Refusals refused_held;
	KafkaConfigsCall *configs_call;
	int64_t configs_asked_at;

	Overtaking overtaking;
	Parking parking;
	bool has_seen_decisions;
	DecisionTotals decisions;
	int64_t decided_at; /* when the last retry or discard was noticed */
	int64_t retried_at;

	Lane lane; /* where the pass over the lanes stands */
	int rounds_on_lane;
	int64_t stay_version; /* the pass stays on that lane if this is still the chains_version */
	int64_t pass;
	int64_t lanes_in_pass;
	bool released_in_pass;
	bool is_release_turn;
	int64_t release_at;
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

/* recovery.c */
extern void round_abandon(Publisher *publisher);
extern void recovery_begin(Publisher *publisher, KafkaFailureKind kind, const char *message);
extern void recovery_restart(Publisher *publisher);
extern void recovery_await_cursor(Publisher *publisher);
extern void recovery_cancel(Publisher *publisher);

/* round.c */
extern void round_prepare(Publisher *publisher);
extern void round_begin(Publisher *publisher);
extern void round_end(Publisher *publisher);
extern bool await_durability(Publisher *publisher);
extern void advance_stable_round(Publisher *publisher);
extern void round_take_step(Publisher *publisher);

/* suspects.c */
extern void suspects_load(Publisher *publisher);
extern void suspects_watch_rounds(Publisher *publisher, int64_t after_round);
extern int64_t suspects_stable_round(const Publisher *publisher, int64_t last_round);
/* Stores what is new about suspects, and commits durably.  False if nothing was. */
extern bool suspects_save(Publisher *publisher);
/* In recovery, once the cursor is known: notes how the last settlement ended. */
extern void suspects_resolve_attempts(Publisher *publisher);
extern bool suspect_find(Publisher *publisher, const KafkaSuspect *seen, Suspect *suspect);

/* settle.c */
extern bool settle_if_due(Publisher *publisher); /* true if it went to another step */
extern void settle_cursor(Publisher *publisher);
extern void settle_take_step(Publisher *publisher);

/* read.c */
extern void read_messages(Publisher *publisher);

/* dispatch.c */
typedef enum Dispatch
{
	DISPATCH_SENT,
	DISPATCH_WAIT,
	DISPATCH_HOLD
} Dispatch;

/* Appends a message to a batch, unless it must wait or be held.  The caller minds its chain. */
extern Dispatch dispatch(Publisher *publisher, Topic *topic, const Message *message, Hold *hold);

static inline Dispatch
hold_refused(int16_t error_code, const char *error, Hold *hold)
{
	*hold = (Hold){LANE_RECORD, .refused = true, .parked = true, error_code, error};
	return DISPATCH_HOLD;
}

/* limits.c */

/* DISPATCH_SENT if nothing is known against the record, which is then the caller's to send. */
extern Dispatch limits_check(Publisher *publisher, Topic *topic, const KafkaRecord *record,
							 Hold *hold);
extern void limits_learn(Publisher *publisher, Topic *topic, const KafkaRefusal *refusal);
extern void limits_cancel(Publisher *publisher);

/* chains.c */

/* If the message's key has a chain, says how to hold it at the end.  May write to the buffer. */
extern bool chain_join(Store *store, const Message *message, Hold *hold, char *buffer);

/* These need store_lock_holds(), and take the entry that store_next_held() last returned. */
extern void chain_move(Store *store, HeldEntry *member, int32_t lane, const char *error);

/* These two return false if the budget ran out, and go on from there when they are called again. */
extern bool chain_park(Store *store, Parking *parking, HeldEntry *refused, int16_t error_code,
					   const char *error);
extern bool chains_unpark(Store *store, Parking *parking);

/* release.c */
extern bool release_if_due(Publisher *publisher);
extern void release_committed(Publisher *publisher);

/* topics.c */
extern Topic *topic_named(Publisher *publisher, Bytes name);
extern KafkaTopic *topic_handle(Publisher *publisher, Topic *topic);
extern void topics_close_handles(Publisher *publisher);
extern void topics_drop_handles(Publisher *publisher);
extern void topics_forget(Publisher *publisher, int64_t unused_since_round);
extern bool topic_may_have_chain(Publisher *publisher, Topic *topic, Bytes key);
extern void topic_note_chain(Topic *topic, Bytes key);
extern Block *topic_find_block(const Topic *topic, int32_t lane);
extern Block *topic_block(Publisher *publisher, Topic *topic, int32_t lane, const char *error);
extern void topic_unblock(Publisher *publisher, Topic *topic, Block *block);
extern void blocks_set_pass(Publisher *publisher, int64_t pass);
extern void blocks_lift_empty(Publisher *publisher);

/* refusals.c */
extern void refusal_record(void *context, const KafkaRefusal *refusal);
extern void warn_of_hold(Publisher *publisher, const Topic *topic, const char *error);
extern void block_back_off(Publisher *publisher, Block *block);
extern void refusal_add(Refusals *refusals, MessageAddress address, int16_t error_code,
						const char *error);
extern const RefusedRecord *refusal_find(Refusals *refusals, MessageAddress address);
extern const RefusedRecord *refusal_oldest(Refusals *refusals);
extern void refusal_forget_oldest(Refusals *refusals);
/* Those of the messages that a cursor covers, or all for NULL. */
extern void refusals_forget(Refusals *refusals, const Cursor *covered);

#endif

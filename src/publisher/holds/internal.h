/* What the files of this folder share. */
#ifndef PUBLISHER_HOLDS_INTERNAL_H
#define PUBLISHER_HOLDS_INTERNAL_H

#include "kafka/protocol/errors.h"
#include "kafka/protocol/util.h"
#include "publisher/holds/overtaking.h"
#include "publisher/internal.h"

#define HOLD_ERROR_SIZE 1152

/* The lane of a topic or partition that takes no records.  New messages join it without trying. */
typedef struct ClosedLane
{
	int32_t lane;
	char *error;
	bool has_new_error; /* that the lane's first message does not show yet */
	bool has_delivered; /* since the last refusal */
	int64_t retry_at;
	int64_t backoff_us;
	int64_t rerouted_version; /* the chains_version when its partition was last found to be gone */
	int64_t used_in_pass;	  /* the last that it is known to have had messages in */
} ClosedLane;

/* In place of a pass, while the messages that closed the lane have yet to be stored in it. */
#define AWAITING_MESSAGES INT64_MAX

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

/* One visit to each lane that has unparked messages: see release.c. */
typedef struct Pass
{
	int64_t number;
	int64_t due_at; /* of its next step */
	int64_t lanes;	/* visited so far */
	bool has_progressed;
	Lane lane; /* being visited */
	int turns_on_lane;
	bool stays_on_lane;
} Pass;

struct Holds
{
	int closed_lane_count;	/* of all topics */
	int64_t chains_version; /* raised when chains may have ended, or come back */
	int64_t wait_until;		/* for a new topic or a leader: see dispatch.c */
	uint32_t spread;		/* steers keyless messages around closed partitions */
	int64_t filtered_mends; /* the total when chains_version was last raised for one */
	char error[HOLD_ERROR_SIZE];
	char *dead_letter_headers;

	Refusals refused_new;
	Refusals refused_held; /* all in the lane that the pass is visiting */
	KafkaConfigsCall *configs_call;
	int64_t configs_asked_at;

	DecisionTotals decisions;
	int64_t decided_at; /* when the last retry or discard was noticed */
	int64_t retried_at;
	Parking parking;
	Pass pass;
	Overtaking overtaking;

	/* Of the current round: */
	Topic *topic; /* that it releases, or that it last held a message of */
	bool empties_lane;
	uint8_t released_keys[8192];
};

/* A filter has a bit for each hash of a key, so it may seem to have keys that were never added. */
static inline void
filter_add(uint8_t *filter, size_t size, uint32_t hash)
{
	filter[hash / 8 % size] |= 1 << hash % 8;
}

static inline bool
filter_has(const uint8_t *filter, size_t size, uint32_t hash)
{
	return filter[hash / 8 % size] & 1 << hash % 8;
}

static inline Dispatch
hold_refused(int16_t error_code, const char *error, Hold *hold)
{
	*hold = (Hold){LANE_RECORD, .refused = true, .parked = true, error_code, error};
	return DISPATCH_HOLD;
}

/* holds.c */
extern void warn_of_hold(Publisher *publisher, const Topic *topic, const char *error);

/* To be called when a key gets a chain. */
extern void note_chain(Topic *topic, Bytes key);

/* dispatch.c: puts the registry's id before a key or value, which the host may first encode */
extern RegistryAnswer add_schema_id(Publisher *publisher, Topic *topic, bool is_key, int64_t schema,
									Bytes *bytes, const char **reason);

/* dead_letter.c */

typedef enum DeadLetter
{
	DEAD_LETTER_NONE, /* the message is to be parked */
	DEAD_LETTER_WAIT,
	DEAD_LETTER_MADE /* the hold is then the letter's, and both are valid until the next dispatch */
} DeadLetter;

extern DeadLetter dead_letter_make(Publisher *publisher, Topic *topic, const StoredMessage *refused,
								   Hold *hold, StoredMessage *letter);

/* Makes a held message a dead letter, or else is chain_park(), whose rules apply. */
extern bool set_aside_refused(Publisher *publisher, Topic *topic, HeldEntry *refused,
							  int16_t error_code, const char *error);

/* lanes.c */
extern ClosedLane *lane_find_closed(const Topic *topic, int32_t lane);
extern ClosedLane *lane_close(Holds *holds, Topic *topic, int32_t lane, const char *error);
extern void lane_open(Holds *holds, Topic *topic, ClosedLane *closed);
extern void lane_back_off(ClosedLane *closed, int64_t now);
extern void lanes_open_empty(Publisher *publisher);

/* chains.c */

/* If the message's key has a chain, says how to hold it at the end.  May write to the buffer. */
extern bool chain_join(Store *store, const Message *message, int32_t partitions, Hold *hold,
					   char *buffer);
extern bool blames_another(const Hold *hold);
extern bool chain_begins_with(Store *store, const HeldEntry *entry);

/*
 * Sets the hold of a message that comes from another topic, so that it fits into its new chain at
 * its number.  It keeps its error unless the chain gives it one.
 */
extern void chain_insert(Store *store, HeldEntry *entry, char *buffer);

/* These need store_lock_holds(), and take the entry that store_next_held() last returned. */
extern void chain_move(Store *store, HeldEntry *member, int32_t lane, const char *error);

/* These two return false if the budget ran out, and go on from there when they are called again. */
extern bool chain_park(Store *store, Parking *parking, HeldEntry *refused, int16_t error_code,
					   const char *error);
extern bool chains_unpark(Store *store, Parking *parking);

/* parking.c: false while it has work left, and then nothing may be released */
extern bool parking_update(Publisher *publisher);
/* store_lock_holds(), but false also if a mend has left chains out of order since the update. */
extern bool lock_chains(Publisher *publisher);

/* limits.c */

/* DISPATCH_SENT if nothing is known against the record, which is then the caller's to send. */
extern Dispatch limits_check(Publisher *publisher, Topic *topic, const KafkaRecord *record,
							 Hold *hold);
extern void limits_learn(Publisher *publisher, Topic *topic, const KafkaRefusal *refusal);

/* refusals.c */
extern void refusal_add(Refusals *refusals, MessageAddress address, int16_t error_code,
						const char *error);
extern const RefusedRecord *refusal_find(Refusals *refusals, MessageAddress address);
extern const RefusedRecord *refusal_oldest(Refusals *refusals);
extern void refusal_forget_oldest(Refusals *refusals);
/* Those of the messages that a cursor covers, or all for NULL. */
extern void refusals_forget(Refusals *refusals, const Cursor *covered);

/* release.c */
extern void release_committed(Publisher *publisher);

#endif

/*
 * One producer's outbox, as its relay sees it.
 *
 * This header includes no server header: the simulator runs the publisher on a store of its own.
 *
 * The first call opens a database transaction, and store_commit() ends it; pointers that were
 * returned are invalid from then on.  Commits are not flushed, so a crash loses the latest ones,
 * back to the last point that store_is_durable() confirmed.
 */
#ifndef FORMAT_STORE_H
#define FORMAT_STORE_H

#include "format/chunk.h"

typedef struct Store Store;

extern void store_commit(Store *store);

/*
 * An incarnation lasts from a server's start to its stop.  Its first position is above every
 * stored one, and above the high-water mark and first position of the last receipt.
 */
extern uint64_t store_incarnation(Store *store, int64_t *first_position);

/* Commits, and makes store_is_durable() wait for that commit. */
extern void store_commit_durably(Store *store);

/* Whether WAL and synchronous standbys have those commits, and all that a survey saw committed. */
extern bool store_is_durable(Store *store);

/* Finding what has committed.  A survey is a snapshot, and the writers at work just before it. */

typedef struct Survey
{
	int64_t next_position;	  /* all below had been handed out before the snapshot */
	const int64_t *in_flight; /* ascending: those whose writers were still at work then */
	int in_flight_count;
} Survey;

typedef struct SurveyedTransaction
{
	int64_t position;
	bool committed; /* in the survey's snapshot; otherwise it may yet */
	bool was_prepared_at_startup;
	ChunkHeader header;
} SurveyedTransaction;

/*
 * Takes a snapshot, and has the relay woken by the next commit.  False if the settings that the
 * relay runs on are older than that snapshot.
 */
extern bool store_survey(Store *store, Survey *survey);

/* Checks the settings again after a walk: a change may have committed together with a message. */
extern bool store_survey_is_current(Store *store);

/* Walks in order the transactions of a range that have rows and are not known to have aborted. */
extern void store_seek_transactions(Store *store, int64_t first_position, int64_t last_position);
extern const SurveyedTransaction *store_next_transaction(Store *store);

/* Walks the committed messages of a span.  A message is valid until the next is asked for. */
extern void store_seek_messages(Store *store, const Span *span);
extern const StoredMessage *store_next_message(Store *store);

/* Receipts */

extern void store_last_receipt(Store *store, Cursor *cursor); /* cursor_of_nothing if none */
extern void store_write_receipt(Store *store, const Cursor *cursor);
extern void store_write_placements(Store *store, int64_t round, MessageAddress first, Bytes page);

/* A seal is a row that proves that all of a round's holds and releases were stored. */
extern void store_write_seal(Store *store, int64_t round);
extern bool store_has_seal(Store *store, int64_t round);

/* Undoes the placements, seals, holds and releases that are numbered above the cursor's. */
extern void store_roll_back(Store *store, const Cursor *cursor);

/*
 * Serves one request for a replay, if there is any: copies those of its messages that `delivered`
 * covers to the given position, which no writer uses, and deletes the request.
 */
extern bool store_copy_replay(Store *store, const Cursor *delivered, int64_t position);

/*
 * Held messages
 *
 * The store only keeps them and finds them.  The rules are in publisher/holds/.
 *
 * They queue in lanes, by what they wait for.  Those of one topic and non-null key form a chain,
 * which lies in one lane.  A refused message and the rest of its chain are parked: they are not
 * released until the user acts.
 */

#define LANE_REDIRECTED (-3) /* the user gave it this topic, and it has yet to join its chain */
#define LANE_RECORD (-2)	 /* waits for nothing, once it is not parked */
#define LANE_TOPIC (-1)		 /* other lanes are partitions */

/* With an id after it, the error of a message that only waits for that other one. */
#define HELD_BEHIND "held behind message "

typedef struct Hold
{
	int32_t lane;
	bool refused;
	bool parked;
	int16_t error_code; /* Kafka's, for a refused message that is being stored; otherwise 0 */
	const char *error;	/* NULL once the user has retried it, or discarded what it waited behind */
} Hold;

/* A place in a topic's lane, among either its parked messages or its others. */
typedef struct Lane
{
	char topic[MESSAGE_MAX_TOPIC_LEN + 1];
	int32_t lane;
	bool parked;
	int64_t after_number; /* a scan leaves out the messages up to this one */
} Lane;

/* A held message without its payload. */
typedef struct HeldEntry
{
	int64_t number;
	Hold hold;
	const uint8_t *id;
	Bytes topic;
	Bytes key;
} HeldEntry;

extern void store_hold(Store *store, int64_t number, const StoredMessage *stored, const Hold *hold);

/* The CRC-32C of each key that has a chain, once, up to `max` of them.  Returns how many. */
extern int store_chained_keys(Store *store, Bytes topic, uint32_t *hashes, int max);

typedef struct DecisionTotals
{
	int64_t retries;   /* calls */
	int64_t discarded; /* messages */
	int64_t mends;	   /* those of the retries that changed a value or topic */
} DecisionTotals;

/* What the user has done so far. */
extern DecisionTotals store_decisions(Store *store);

/* Advances to the next lane that has a message.  An empty topic name starts. */
extern bool store_next_lane(Store *store, Lane *lane);

/*
 * Two scans can be open at once: one of a lane, and one of a chain.  An entry is valid until its
 * scan moves on.  The scan of a lane skips what has been parked or moved meanwhile.
 */
extern void store_seek_lane(Store *store, const Lane *lane);
extern HeldEntry *store_next_held(Store *store);

/* The message of the entry that store_next_held() last returned. */
extern const StoredMessage *store_read_held(Store *store);

/* Scans a chain after a number or, backward, before it.  A keyless message is a chain by itself. */
extern void store_seek_chain(Store *store, const HeldEntry *member, int64_t number, bool backward);
extern HeldEntry *store_next_in_chain(Store *store);

/* Keeps retry and discard out until the commit; false if one is at work.  The rest need it. */
extern bool store_lock_holds(Store *store);

/* Stores the caller's changes to the hold of either scan's current entry. */
extern void store_update_held(Store *store, const HeldEntry *entry);

/* Replaces the message that store_next_held() last returned with one of the same id. */
extern void store_replace_held(Store *store, const Message *message, const Hold *hold);

/* Takes the message that store_next_held() last returned out of its lane and chain. */
extern void store_release(Store *store, int64_t release_number);

#endif

/*
 * The tables of held and of released messages.  format/store.h explains their terms.
 *
 * Releasing moves a row from one table to the other, so the indexes that the relay searches hold
 * only what is still waiting.  Everything here reads with the active snapshot.
 */
#ifndef OUTBOX_HELD_HELD_H
#define OUTBOX_HELD_HELD_H

#include "pg/rows.h"
#include "format/store.h"

#define HELD_TABLE "held_messages"
#define RELEASED_TABLE "released_messages"
#define HELD_AGAIN_TABLE "held_again" /* producer, number, wal_position */

enum HeldColumn
{
	HELD_NUMBER,
	HELD_POSITION,
	HELD_COMMITTED_US,
	HELD_AT,
	HELD_ID,
	HELD_PRODUCER,
	HELD_LANE,
	HELD_KEY_HASH,
	HELD_PARKED,
	HELD_REFUSED,
	HELD_TOPIC,
	HELD_KEY,
	HELD_ERROR, /* null while it is pending again, after a retry or a discard */
	HELD_MESSAGE,
	RELEASED_NUMBER /* only in the released table */
};

/* Of a row of either table.  Points into the row, or into the current memory context. */
extern void held_decode(const Row *row, StoredMessage *stored);
extern HeldEntry held_entry(const Row *row);
extern Datum held_encode_message(const Message *message);

/* Changes the row in memory to have another message with the same id. */
extern void held_set_message(Row *row, const Message *message);

extern void held_insert(Relation table, int producer, int64 number, const StoredMessage *stored,
						const Hold *hold);
extern void held_release(RowScan *held, Relation released, int64 release_number);
extern void held_roll_back(int producer, const Cursor *cursor);
extern void released_delete_through(int producer, int64 release_number);

/* In either table. */
extern bool held_find_id(RowScan *scan, Relation table, Snapshot snapshot, int producer,
						 const uint8 *id);

/* Leaves a note in HELD_AGAIN_TABLE, if the producer has acknowledgement interceptors. */
extern void held_again_note(int producer, int64 number);

/* Lets the active snapshot, which must be a private copy, see the changes made so far. */
extern void held_see_own_changes(void);

/* chains.c */

typedef struct ChainScan
{
	RowScan rows;
	Bytes key; /* other keys with its hash are skipped; null skips nothing */
} ChainScan;

/* Scans some numbers of a message's chain.  Its key must stay in place meanwhile. */
extern void chain_begin(ChainScan *chain, Relation table, int producer, const HeldEntry *member,
						Condition numbers, ScanDirection direction);
extern bool chain_next(ChainScan *chain);

extern Datum chain_hash(Bytes key);
extern bool chain_exists(Relation table, int producer, Bytes topic, Bytes key);
extern int chain_key_hashes(Relation table, int producer, Bytes topic, uint32 *hashes, int max);

/* Stores the scan's row with the caller's changes and this error, which may be NULL. */
extern void held_update(RowScan *scan, const char *error);

#endif

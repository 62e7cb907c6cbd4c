/* What a producer's writers and its relay share in memory: positions, and who is still writing. */
#ifndef OUTBOX_SHARED_H
#define OUTBOX_SHARED_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/spin.h"

#include "format/chunk.h"
#include "outbox/schedule/key.h"

#define MAX_PRODUCERS_PER_DATABASE 8

/* The size of the held messages, and the counts that it was last summed at. */
typedef struct HeldSum
{
	Oid ring;
	int64 holds;
	int64 releases;
	int64 discarded;
	int64 bytes;
} HeldSum;

/*
 * A slot belongs to one producer number in one database.  An activated producer keeps it until the
 * database is dropped.  In a copy, which has no relay, a transaction that sends only borrows it.
 */
typedef struct Slot
{
	slock_t mutex;
	Oid database; /* invalid if the slot is free */
	int producer;
	Oid ring; /* the first segment: tells one installation of the extension from the next */
	bool is_kept;
	int borrowers; /* transactions; the slot is freed when the last one ends, unless it is kept */

	uint64 incarnation;	  /* random, and new whenever the slot is seeded */
	int64 first_position; /* that this incarnation handed out */
	int64 next_position;
	int segment;		/* that writers append to */
	int64 committed_us; /* of the latest position */
	int64 messages;		/* running totals, for the next chunk header */
	int64 bytes;
	int64 bytes_gone;	   /* of those, at least this many are no longer backlog */
	XLogRecPtr commit_lsn; /* the end of the latest commit whose writer has finished */
	Latch *sleeper;		   /* the relay's, if it wants to be woken by the next commit */
	HeldSum held;
	ScheduleKey first_newly_scheduled; /* since the relay last looked */
	int64 in_doubt_below; /* Kafka may have such positions, though no receipt says so */

	ConditionVariable progress; /* broadcast after each receipt */
} Slot;

extern int max_slots;

extern Size shared_size(void);
extern void shared_attach(void);

/* Raises an error unless the library was loaded through shared_preload_libraries. */
extern void require_preloaded(void);

extern Slot *slot_at(int index);
extern int slot_index(const Slot *slot);

/* The slot that the current database keeps or this transaction has borrowed, or NULL. */
extern Slot *slot_find(int producer);

/* Finds it or makes it, seeded from the stored rows.  Needs a transaction. */
extern Slot *slot_acquire(int producer);
extern void slot_keep(Slot *slot);
extern void slot_free(Slot *slot);

/* At the end of a transaction, once its positions are finished. */
extern void slots_return_borrowed(void);

/* Makes sure that positions are handed out above rows that a restore has loaded since. */
extern void slot_reseed(Slot *slot);

/*
 * Takes the next position, which is in flight until slot_finish_position().  Given the header's
 * size, fills in the rest of it.
 */
extern int64 slot_take_position(Slot *slot, ChunkHeader *header, int *segment);
extern void slot_finish_position(Slot *slot, XLogRecPtr commit_lsn);

/* Fills an array of MaxBackends elements, in ascending order.  Returns how many there are. */
extern int slot_positions_in_flight(const Slot *slot, int64 *positions);

extern int compare_positions(const void *a, const void *b);

/* Sleeps on the condition variable, for a short while at most.  False once the deadline is past. */
extern bool slot_await_progress(Slot *slot, TimestampTz deadline);

extern void slot_set_doubt(Slot *slot, int64 below_position);

/* A consistent copy of the fields that the mutex guards. */
extern Slot slot_read(Slot *slot);

#endif

/* A producer's messages with what has become of them, all as of one snapshot. */
#ifndef OUTBOX_READ_HISTORY_H
#define OUTBOX_READ_HISTORY_H

#include "datatype/timestamp.h"

#include "outbox/ring.h"

typedef enum MessageState
{
	MESSAGE_PENDING = 1,
	MESSAGE_DELIVERED = 2,
	MESSAGE_HELD = 4,
	MESSAGE_SCHEDULED = 8,
	MESSAGE_STAGED = 16 /* not in any history: see staged.h */
} MessageState;

#define ANY_MESSAGE_STATE                                                                          \
	(MESSAGE_PENDING | MESSAGE_DELIVERED | MESSAGE_HELD | MESSAGE_SCHEDULED | MESSAGE_STAGED)

typedef struct HistoryEntry
{
	const Message *message;
	MessageState state;
	int32 partition;		/* -1 if unknown */
	int64 offset;			/* -1 if unknown */
	TimestampTz outcome_at; /* delivered or held; 0 if unknown */
	Datum error;			/* text, of a held message */
	int32 lane;				/* likewise */
	bool retries_itself;
} HistoryEntry;

typedef struct History History;

/* Lives in the current memory context.  The snapshot must be registered or active. */
extern History *history_open(Ring *ring, Snapshot snapshot);
extern void history_close(History *history);

extern const Cursor *history_receipt(const History *history);

/*
 * Each starts a scan for history_next(): of the messages in any of these states, or of those that
 * were delivered or held between two receipts.  The cursors must stay valid until it ends.
 */
extern void history_seek_states(History *history, int states);
extern void history_seek_between(History *history, const Cursor *from, const Cursor *to);
/* The others leave out the copies that replays made. */
extern void history_seek_replays(History *history, const Cursor *from, const Cursor *to);

/* An entry is valid until the next call. */
extern const HistoryEntry *history_next(History *history);
extern const HistoryEntry *history_find(History *history, const uint8 *id);

#endif

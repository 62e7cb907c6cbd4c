/* How much has been committed and not delivered. */
#ifndef OUTBOX_WRITE_BACKLOG_H
#define OUTBOX_WRITE_BACKLOG_H

#include "outbox/ring.h"

typedef struct Backlog
{
	int64 messages; /* pending */
	int64 held;
	int64 bytes;	 /* of both */
	int64 oldest_us; /* commit time of the oldest pending message, or 0 */
} Backlog;

/*
 * Counts up to `exact_transactions` one by one.  The rest come from running totals, which include
 * transactions that aborted while they were committing.
 */
extern void backlog_measure(Ring *ring, Snapshot snapshot, int exact_transactions,
							Backlog *backlog);

/* Waits until the backlog is within max_bytes, or raises an error. */
extern void backlog_wait_for_room(int producer_number, int64 max_bytes, int max_block_ms);

#endif

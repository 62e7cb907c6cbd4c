/* How much has committed and is not dealt with yet. */
#ifndef OUTBOX_WRITE_BACKLOG_H
#define OUTBOX_WRITE_BACKLOG_H

#include "outbox/ring.h"

typedef struct Backlog
{
	int64 messages; /* pending */
	int64 held;
	int64 bytes;	 /* of both */
	int64 oldest_us; /* its commit time; 0 if there is no backlog */
} Backlog;

/*
 * Counts so many transactions exactly.  Any others come from running totals, which also count those
 * that failed at the last moment.
 */
extern void backlog_measure(Ring *ring, Snapshot snapshot, int exact_transactions,
							Backlog *backlog);

/* Waits until the backlog is within max_bytes, or raises an error. */
extern void backlog_wait_for_room(int producer_number, int64 max_bytes, int max_block_ms);

#endif

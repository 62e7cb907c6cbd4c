/*
 * A pending message that is discarded stays in its chunk, where other messages' addresses depend on
 * it.  A row of this table hides it from every reader, for as long as the chunk is there.
 */
#ifndef OUTBOX_DISCARD_RANGES_H
#define OUTBOX_DISCARD_RANGES_H

#include "outbox/ring.h"

#define DISCARDED_TABLE "discarded_ranges"

/* Consecutive messages of one transaction. */
typedef struct DiscardedRange
{
	int64 position;
	int64 first_ordinal;
	int64 last_ordinal;
	int64 bytes;
} DiscardedRange;

typedef struct RangeScan
{
	Ring *ring;
	Snapshot snapshot;
	RowScan rows;
	int64 partial_position; /* not 0 while the scan is of the rest of one transaction */
	DiscardedRange range;	/* its position is INT64_MAX after the last */
} RangeScan;

/* Goes to the first range that ends at or after the address.  The caller ends scan->rows. */
extern void ranges_begin(RangeScan *scan, Ring *ring, Snapshot snapshot, MessageAddress from);
extern void ranges_next(RangeScan *scan);

/* Must be asked in ascending order. */
extern bool ranges_contain(RangeScan *scan, MessageAddress address);

extern void ranges_add(int producer, const DiscardedRange *range);

/* Of the transactions that the cursor wholly covers.  Reads with the active snapshot. */
extern void ranges_delete(int producer, const Cursor *cursor);

#endif

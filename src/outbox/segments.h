/* Where each segment of a ring stands, from being written to being reclaimed. */
#ifndef OUTBOX_SEGMENTS_H
#define OUTBOX_SEGMENTS_H

#include "datatype/timestamp.h"

#include "outbox/ring.h"

/* In place of delivered_at, once a segment is to be truncated. */
#define SEGMENT_EXPIRED DT_NOBEGIN

typedef struct Segment
{
	int64 turn; /* counts the ring's rotations; writers use the segment with the highest */
	TimestampTz started_at;
	int64 started_round;
	TimestampTz delivered_at; /* when it was found to be wholly delivered, or 0 */
	Datum delivered_cursor;	  /* the receipt that showed it */
	TransactionId noted_by;	  /* the transaction that stored all this */
	int64 reclaimed_until_us; /* the latest commit that it has ever dropped */
} Segment;

/* Needed to change the rows or to delete history.  Lasts until the transaction ends. */
extern bool segments_lock(int producer, bool wait);

/* Returns the current one. */
extern int segments_read(int producer, Segment segments[RING_SIZE]);
extern void segment_write(int producer, int number, const Segment *segment);

#endif

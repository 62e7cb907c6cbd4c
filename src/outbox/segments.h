/* Where each segment of a ring stands, from being written to being reclaimed. */
#ifndef OUTBOX_SEGMENTS_H
#define OUTBOX_SEGMENTS_H

#include "datatype/timestamp.h"

#include "outbox/ring.h"

/* In place of delivered_at, once a segment is to be truncated. */
#define SEGMENT_EXPIRED DT_NOBEGIN

typedef struct Segment
{
	int64 turn; /* rises with each segment that is started; writers use the highest */
	TimestampTz started_at;
	int64 started_round;
	TimestampTz delivered_at; /* when it was found to be wholly delivered, or 0 */
	Datum delivered_cursor;	  /* the receipt that showed it */
	TransactionId written_by; /* the row's xmin */
	int64 reclaimed_until_us; /* the commit time of the newest message that it has lost */
} Segment;

/* Needed to change the rows or to delete history.  Lasts until the transaction ends. */
extern bool segments_lock(int producer, bool wait);

/* Returns the number of the segment that writers use. */
extern int segments_read(int producer, Segment segments[RING_SIZE]);
extern void segment_write(int producer, int number, const Segment *segment);

#endif

/*
 * The rows that the relay appends for each round.  First come pages of placements, which give each
 * message's partition and offset.  A round that holds or releases messages then has a seal.  Last
 * comes the receipt, with the cursor; the other rows count only once it is there.
 */
#ifndef OUTBOX_READ_RECEIPTS_H
#define OUTBOX_READ_RECEIPTS_H

#include "datatype/timestamp.h"

#include "format/placement.h"
#include "outbox/ring.h"

/* Returns when it was written, or 0 with cursor_of_nothing if there is none. */
extern TimestampTz receipts_last(Ring *ring, Snapshot snapshot, Cursor *cursor);
extern TimestampTz segment_last_receipt(Relation receipts, Snapshot snapshot, Cursor *cursor);

/* The first receipt of this round or a later one, or else the last. */
extern void receipts_from(Ring *ring, Snapshot snapshot, int64 round, Cursor *cursor);

/* That of the last round whose markers have surely arrived.  Later rounds may be sent again. */
extern void receipts_last_stable(Ring *ring, Snapshot snapshot, Cursor *cursor);

/* Of any row, provisional ones included; 0 if there is none. */
extern int64 segment_last_round(Relation receipts, Snapshot snapshot);

extern void receipts_write(int producer, int segment, const Cursor *cursor);
extern void receipts_write_seal(int producer, int segment, int64 round);
extern void receipts_write_page(int producer, int segment, int64 round, int32 page_number,
								MessageAddress first, Bytes page);
extern bool receipts_have_seal(Ring *ring, Snapshot snapshot, int64 round);
extern void receipts_delete_after(int producer, Snapshot snapshot, int64 round);

/* Cursors are stored as their text, here and elsewhere. */
extern Datum cursor_to_datum(const Cursor *cursor);
extern void cursor_from_datum(Datum datum, Cursor *cursor);

/* Keeps the last page that it read, so that look-ups in order are quick.  All zeroes is a valid
 * initial state. */
typedef struct PlacementFinder
{
	PlacementReader reader;
	const Placement *current;
	TimestampTz written_at;
	char page[PLACEMENT_PAGE_SIZE];
} PlacementFinder;

/* NULL if the server crashed between Kafka's commit and storing the page, or the disk was full. */
extern const Placement *placement_find(PlacementFinder *finder, Ring *ring, Snapshot snapshot,
									   MessageAddress address);

#endif

/* How far the acknowledgement interceptors have got. */
#include "postgres.h"

#include "outbox/read/acknowledged.h"
#include "outbox/read/receipts.h"

#define TABLE "acknowledged"

bool
acknowledged_read(int producer, Cursor *cursor)
{
	RowScan scan;

	if (!rows_fetch_for_producer(&scan, TABLE, producer))
		return false;
	cursor_from_datum(scan.row.values[1], cursor);
	return true;
}

static void
write_cursor(int producer, const Cursor *cursor)
{
	rows_replace_for_producer(TABLE,
							  &(Row){.values = {Int32GetDatum(producer), cursor_to_datum(cursor)}});
}

void
acknowledged_advance(int producer, const Cursor *cursor)
{
	Cursor old;

	if (acknowledged_read(producer, &old) && old.round < cursor->round)
		write_cursor(producer, cursor);
}

void
acknowledged_set_wanted(int producer, bool wanted)
{
	Cursor cursor;

	if (acknowledged_read(producer, &cursor) == wanted)
		return;
	if (!wanted)
	{
		rows_delete_for_producer(TABLE, producer);
		return;
	}

	Ring *ring = ring_open(producer);

	receipts_last(ring, SnapshotSelf, &cursor);
	ring_close(ring);
	write_cursor(producer, &cursor);
}

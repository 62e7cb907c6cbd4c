/* The table of discarded ranges. */
#include "postgres.h"

#include "base/host.h"
#include "outbox/discard/ranges.h"

enum RangeColumn
{
	RANGE_POSITION,
	RANGE_FIRST_ORDINAL,
	RANGE_LAST_ORDINAL,
	RANGE_BYTES,
	RANGE_PRODUCER
};

static void
begin_at_position(RangeScan *scan, int64 position)
{
	scan->partial_position = 0;
	rows_begin(&scan->rows, scan->ring->discarded, "pkey", ForwardScanDirection, scan->snapshot,
			   EQ(RANGE_PRODUCER, Int32GetDatum(scan->ring->producer)),
			   GE(RANGE_POSITION, Int64GetDatum(position)));
}

void
ranges_begin(RangeScan *scan, Ring *ring, Snapshot snapshot, MessageAddress from)
{
	scan->ring = ring;
	scan->snapshot = snapshot;
	scan->rows.scan = NULL;
	scan->partial_position = from.position;
	scan->range.position = PG_INT64_MAX;
	if (ring->discarded == NULL)
		return;
	if (from.ordinal == 0)
		begin_at_position(scan, from.position);
	else
		rows_begin(&scan->rows, ring->discarded, "pkey", ForwardScanDirection, snapshot,
				   EQ(RANGE_PRODUCER, Int32GetDatum(ring->producer)),
				   EQ(RANGE_POSITION, Int64GetDatum(from.position)),
				   GE(RANGE_LAST_ORDINAL, Int64GetDatum(from.ordinal)));
	ranges_next(scan);
}

void
ranges_next(RangeScan *scan)
{
	const Datum *values = scan->rows.row.values;

	while (!rows_next(&scan->rows))
	{
		rows_end(&scan->rows);
		if (scan->partial_position == 0)
		{
			scan->range.position = PG_INT64_MAX;
			return;
		}
		begin_at_position(scan, scan->partial_position + 1);
	}
	scan->range = (DiscardedRange){
		DatumGetInt64(values[RANGE_POSITION]), DatumGetInt64(values[RANGE_FIRST_ORDINAL]),
		DatumGetInt64(values[RANGE_LAST_ORDINAL]), DatumGetInt64(values[RANGE_BYTES])};
}

bool
ranges_contain(RangeScan *scan, MessageAddress address)
{
	const DiscardedRange *range = &scan->range;

	while (range->position < address.position ||
		   (range->position == address.position && range->last_ordinal < address.ordinal))
		ranges_next(scan);
	return range->position == address.position && range->first_ordinal <= address.ordinal;
}

void
ranges_add(int producer, const DiscardedRange *range)
{
	Relation table = rows_open(DISCARDED_TABLE, RowExclusiveLock);

	host_assert(range->position >= FIRST_WRITER_POSITION &&
				range->first_ordinal <= range->last_ordinal);
	rows_insert(table, &(Row){.values = {Int64GetDatum(range->position),
										 Int64GetDatum(range->first_ordinal),
										 Int64GetDatum(range->last_ordinal),
										 Int64GetDatum(range->bytes), Int32GetDatum(producer)}});
	table_close(table, NoLock);
}

void
ranges_delete(int producer, const Cursor *cursor)
{
	Relation table = rows_open(DISCARDED_TABLE, RowExclusiveLock);
	RowScan scan;

	rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(RANGE_PRODUCER, Int32GetDatum(producer)),
			   LE(RANGE_POSITION, Int64GetDatum(cursor->high_water)));
	while (rows_next(&scan))
		if (cursor_covers_position(cursor, DatumGetInt64(scan.row.values[RANGE_POSITION])))
			rows_delete_current(&scan);
	rows_end(&scan);
	table_close(table, NoLock);
}

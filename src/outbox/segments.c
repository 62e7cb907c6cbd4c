/* Where each segment of a ring stands. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "outbox/segments.h"

enum SegmentColumn
{
	SEGMENT_PRODUCER,
	SEGMENT_NUMBER,
	SEGMENT_TURN,
	SEGMENT_STARTED_AT,
	SEGMENT_STARTED_ROUND,
	SEGMENT_RECLAIMED_UNTIL,
	SEGMENT_DELIVERED_AT,
	SEGMENT_DELIVERED_CURSOR
};

bool
segments_lock(int producer, bool wait)
{
	Relation table = rows_open("segments", AccessShareLock);
	bool is_locked = rows_lock_for_producer(table, producer, wait);

	table_close(table, AccessShareLock);
	return is_locked;
}

int
segments_read(int producer, Segment segments[RING_SIZE])
{
	Relation table = rows_open("segments", AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	RowScan scan;
	int current = 0;

	memset(segments, 0, RING_SIZE * sizeof(Segment));
	rows_begin(&scan, table, "pkey", ForwardScanDirection, snapshot,
			   EQ(SEGMENT_PRODUCER, Int32GetDatum(producer)));
	while (rows_next(&scan))
	{
		const Datum *values = scan.row.values;
		int number = DatumGetInt32(values[SEGMENT_NUMBER]) & (RING_SIZE - 1);

		segments[number] =
			(Segment){.turn = DatumGetInt64(values[SEGMENT_TURN]),
					  .started_at = DatumGetTimestampTz(values[SEGMENT_STARTED_AT]),
					  .started_round = DatumGetInt64(values[SEGMENT_STARTED_ROUND]),
					  .written_by = HeapTupleHeaderGetXmin(scan.tuple->t_data),
					  .reclaimed_until_us = DatumGetInt64(values[SEGMENT_RECLAIMED_UNTIL])};
		if (!scan.row.nulls[SEGMENT_DELIVERED_AT] && !scan.row.nulls[SEGMENT_DELIVERED_CURSOR])
		{
			segments[number].delivered_at = DatumGetTimestampTz(values[SEGMENT_DELIVERED_AT]);
			segments[number].delivered_cursor =
				varlena_of_bytes(bytes_of_varlena(values[SEGMENT_DELIVERED_CURSOR]));
		}
		if (segments[number].turn > segments[current].turn)
			current = number;
	}
	rows_end(&scan);
	UnregisterSnapshot(snapshot);
	table_close(table, AccessShareLock);
	return current;
}

void
segment_write(int producer, int number, const Segment *segment)
{
	Relation table = rows_open("segments", RowExclusiveLock);
	bool is_delivered = segment->delivered_at != 0;
	RowScan scan;

	host_assert(!is_delivered || segment->delivered_cursor != 0);
	rows_begin(&scan, table, "pkey", ForwardScanDirection, SnapshotSelf,
			   EQ(SEGMENT_PRODUCER, Int32GetDatum(producer)),
			   EQ(SEGMENT_NUMBER, Int32GetDatum(number)));
	if (rows_first(&scan))
		rows_delete_current(&scan);
	rows_insert(
		table,
		&(Row){.values = {Int32GetDatum(producer), Int32GetDatum(number),
						  Int64GetDatum(segment->turn), TimestampTzGetDatum(segment->started_at),
						  Int64GetDatum(segment->started_round),
						  Int64GetDatum(segment->reclaimed_until_us),
						  TimestampTzGetDatum(segment->delivered_at), segment->delivered_cursor},
			   .nulls = {[SEGMENT_DELIVERED_AT] = !is_delivered,
						 [SEGMENT_DELIVERED_CURSOR] = !is_delivered}});
	table_close(table, NoLock);
	CommandCounterIncrement();
}

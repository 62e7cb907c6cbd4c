/* What the relay appends for each round. */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/host.h"
#include "outbox/disk.h"
#include "outbox/read/receipts.h"

enum ReceiptColumn
{
	RECEIPT_ROUND,
	RECEIPT_POSITION, /* with the ordinal, where a page starts; null in other rows */
	RECEIPT_ORDINAL,
	RECEIPT_WRITTEN_AT,
	RECEIPT_PART, /* pages count from 1 */
	RECEIPT_DATA
};

#define PART_SEAL (-1)
#define PART_CURSOR 0

/* One in the table, and one in each index. */
#define PAGES_PER_ROW 3

Datum
cursor_to_datum(const Cursor *cursor)
{
	char text[CURSOR_TEXT_SIZE];

	cursor_encode(cursor, text);
	return varlena_of_bytes(bytes_of_string(text));
}

void
cursor_from_datum(Datum datum, Cursor *cursor)
{
	if (!cursor_decode(bytes_of_varlena(datum), cursor))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a stored cursor of the outbox is corrupt"));
}

TimestampTz
segment_last_receipt(Relation receipts, Snapshot snapshot, Cursor *cursor)
{
	RowScan scan;

	rows_begin(&scan, receipts, "pkey", BackwardScanDirection, snapshot,
			   EQ(RECEIPT_PART, Int32GetDatum(PART_CURSOR)));
	if (!rows_first(&scan))
	{
		cursor_copy(cursor, &cursor_of_nothing);
		return 0;
	}
	cursor_from_datum(scan.row.values[RECEIPT_DATA], cursor);
	return DatumGetTimestampTz(scan.row.values[RECEIPT_WRITTEN_AT]);
}

TimestampTz
receipts_last(Ring *ring, Snapshot snapshot, Cursor *cursor)
{
	TimestampTz last_written_at = segment_last_receipt(ring->receipts[0], snapshot, cursor);

	for (int segment = 1; segment < RING_SIZE; segment++)
	{
		Cursor candidate;
		TimestampTz written_at =
			segment_last_receipt(ring->receipts[segment], snapshot, &candidate);

		if (candidate.round > cursor->round)
		{
			cursor_copy(cursor, &candidate);
			last_written_at = written_at;
		}
	}
	return last_written_at;
}

void
receipts_from(Ring *ring, Snapshot snapshot, int64 round, Cursor *cursor)
{
	receipts_last(ring, snapshot, cursor);
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		RowScan scan;

		rows_begin(&scan, ring->receipts[segment], "pkey", ForwardScanDirection, snapshot,
				   GE(RECEIPT_ROUND, Int64GetDatum(round)),
				   LT(RECEIPT_ROUND, Int64GetDatum(cursor->round)),
				   EQ(RECEIPT_PART, Int32GetDatum(PART_CURSOR)));
		if (rows_first(&scan))
			cursor_from_datum(scan.row.values[RECEIPT_DATA], cursor);
	}
}

void
receipts_last_stable(Ring *ring, Snapshot snapshot, Cursor *cursor)
{
	receipts_last(ring, snapshot, cursor);
	if (cursor->stable_round < cursor->round)
		receipts_from(ring, snapshot, cursor->stable_round, cursor);
}

int64
segment_last_round(Relation receipts, Snapshot snapshot)
{
	RowScan scan;

	rows_begin_array(&scan, receipts, "pkey", BackwardScanDirection, snapshot, NULL, 0);
	return rows_first(&scan) ? DatumGetInt64(scan.row.values[RECEIPT_ROUND]) : 0;
}

static void
append(int producer, int segment, int64 round, int32 part, MessageAddress first, Datum data)
{
	Relation table = ring_open_table(RING_RECEIPTS, producer, segment, RowExclusiveLock);
	bool is_page = part > PART_CURSOR;

	host_assert(round >= 0 && part >= PART_SEAL);
	disk_make_room(PAGES_PER_ROW);
	rows_append(
		table,
		&(Row){.values = {Int64GetDatum(round), Int64GetDatum(first.position),
						  Int64GetDatum(first.ordinal), TimestampTzGetDatum(GetCurrentTimestamp()),
						  Int32GetDatum(part), data},
			   .nulls = {[RECEIPT_POSITION] = !is_page, [RECEIPT_ORDINAL] = !is_page}},
		true);
	table_close(table, NoLock);
}

void
receipts_write(int producer, int segment, const Cursor *cursor)
{
	append(producer, segment, cursor->round, PART_CURSOR, (MessageAddress){0},
		   cursor_to_datum(cursor));
}

void
receipts_write_seal(int producer, int segment, int64 round)
{
	append(producer, segment, round, PART_SEAL, (MessageAddress){0},
		   varlena_of_bytes((Bytes){"", 0}));
}

static bool
has_held_message(MessageAddress first, Bytes page)
{
	PlacementReader reader;
	const Placement *placement;

	placement_reader_init(&reader, first, page);
	while ((placement = placement_next(&reader)) && placement->partition != PLACEMENT_HELD)
		continue;
	return placement != NULL;
}

/* A full disk does without partitions and offsets.  That a message was held must still be known. */
void
receipts_write_page(int producer, int segment, int64 round, int32 page_number, MessageAddress first,
					Bytes page)
{
	if (!disk_is_full() || has_held_message(first, page))
		append(producer, segment, round, page_number, first, varlena_of_bytes(page));
}

bool
receipts_have_seal(Ring *ring, Snapshot snapshot, int64 round)
{
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		RowScan scan;

		rows_begin(&scan, ring->receipts[segment], "pkey", ForwardScanDirection, snapshot,
				   EQ(RECEIPT_ROUND, Int64GetDatum(round)),
				   EQ(RECEIPT_PART, Int32GetDatum(PART_SEAL)));
		if (rows_first(&scan))
			return true;
	}
	return false;
}

void
receipts_delete_after(int producer, Snapshot snapshot, int64 round)
{
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		Relation table = ring_open_table(RING_RECEIPTS, producer, segment, RowExclusiveLock);
		RowScan scan;

		rows_begin(&scan, table, "pkey", ForwardScanDirection, snapshot,
				   GT(RECEIPT_ROUND, Int64GetDatum(round)));
		while (rows_next(&scan))
			rows_delete_current(&scan);
		rows_end(&scan);
		table_close(table, NoLock);
	}
}

static int
compare_addresses(int64 position, int64 ordinal, MessageAddress other)
{
	if (position != other.position)
		return position < other.position ? -1 : 1;
	return (ordinal > other.ordinal) - (ordinal < other.ordinal);
}

/* The segment's last page that starts at or before the address. */
static bool
find_page(RowScan *scan, Relation receipts, Snapshot snapshot, MessageAddress address)
{
	rows_begin(scan, receipts, "address", BackwardScanDirection, snapshot,
			   EQ(RECEIPT_POSITION, Int64GetDatum(address.position)),
			   LE(RECEIPT_ORDINAL, Int64GetDatum(address.ordinal)));
	if (rows_first(scan))
		return true;
	rows_begin(scan, receipts, "address", BackwardScanDirection, snapshot,
			   LT(RECEIPT_POSITION, Int64GetDatum(address.position)));
	return rows_first(scan);
}

/* Loads the page that would have the address: of all segments' candidates, the one that starts
 * last. */
static void
load_page(PlacementFinder *finder, Ring *ring, Snapshot snapshot, MessageAddress address)
{
	MessageAddress best = {.position = -1};

	finder->current = NULL;
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		RowScan scan;

		if (!find_page(&scan, ring->receipts[segment], snapshot, address))
			continue;

		int64 position = DatumGetInt64(scan.row.values[RECEIPT_POSITION]);
		int64 ordinal = DatumGetInt64(scan.row.values[RECEIPT_ORDINAL]);
		Bytes page = bytes_of_varlena(scan.row.values[RECEIPT_DATA]);

		if (compare_addresses(position, ordinal, best) > 0 && page.len <= PLACEMENT_PAGE_SIZE)
		{
			best = (MessageAddress){position, ordinal};
			memcpy(finder->page, page.data, page.len);
			placement_reader_init(&finder->reader, best, (Bytes){finder->page, page.len});
			finder->current = placement_next(&finder->reader);
			finder->written_at = DatumGetTimestampTz(scan.row.values[RECEIPT_WRITTEN_AT]);
		}
		heap_freetuple(scan.tuple);
	}
}

static bool
advance_to(PlacementFinder *finder, MessageAddress address)
{
	for (; finder->current; finder->current = placement_next(&finder->reader))
	{
		int order = compare_addresses(finder->current->position, finder->current->ordinal, address);

		if (order >= 0)
			return order == 0;
	}
	return false;
}

const Placement *
placement_find(PlacementFinder *finder, Ring *ring, Snapshot snapshot, MessageAddress address)
{
	if (advance_to(finder, address))
		return finder->current;
	load_page(finder, ring, snapshot, address);
	return advance_to(finder, address) ? finder->current : NULL;
}

/*
 * Each message id ends in a serial number, which a backend counts up from a random start.  A
 * chunk's row has the first serial in it, so a message starts in the chunk with the greatest first
 * serial that is not above its own.
 *
 * An index entry for every chunk would be a quarter of the cost of a small transaction.  So a chunk
 * gets none if a short scan from the same backend's last indexed chunk will reach it.  That is so
 * for the next few chunks of that transaction, and for one-chunk transactions at the next few
 * positions.
 *
 * Scheduled messages reach the outbox in the order of their times.  Each run of their serials gets
 * a row of its own, which holds the number of its chunk and goes when the segment does.  Its
 * position and number are negated, so that no scan of chunks meets it, and its serial is moved
 * above all others.
 */
#include "postgres.h"

#include "base/host.h"
#include "format/packing.h"
#include "outbox/read/id_index.h"

#define REACH_IN_CHUNKS 16
#define REACH_IN_POSITIONS 128
#define RUN_SERIALS (INT64CONST(1) << 62)

static bool
is_in_reach(MessageAddress from, MessageAddress to, bool ends_transaction)
{
	if (to.position == from.position)
		return to.chunk - from.chunk <= REACH_IN_CHUNKS;
	return to.chunk == 0 && ends_transaction && to.position > from.position &&
		   to.position - from.position <= REACH_IN_POSITIONS;
}

bool
id_index_needs_entry(IndexedChunk *last, Relation chunks, MessageAddress address,
					 bool ends_transaction)
{
	IndexedChunk here = {address, RelationGetRelid(chunks), chunks->rd_rel->relfilenode};

	if (here.table == last->table && here.file == last->file &&
		is_in_reach(last->address, address, ends_transaction))
		return false;
	*last = here;
	return true;
}

typedef struct Search
{
	Relation chunks;
	Snapshot snapshot;
	int64 serial;
	int64 nearest; /* the greatest first serial so far that is not above it */
	MessageAddress address;
} Search;

static MessageAddress
address_of(const Row *row)
{
	return (MessageAddress){.position = DatumGetInt64(row->values[CHUNK_POSITION]),
							.chunk = DatumGetInt32(row->values[CHUNK_NUMBER])};
}

/* False if the chunk's first serial is above the one that is looked for. */
static bool
consider(Search *search, const Row *row)
{
	int64 first =
		row->nulls[CHUNK_FIRST_SERIAL] ? -1 : DatumGetInt64(row->values[CHUNK_FIRST_SERIAL]);

	if (first > search->nearest && first <= search->serial)
	{
		search->nearest = first;
		search->address = address_of(row);
	}
	return first <= search->serial;
}

/* Scans the chunks after the indexed one.  False if it passes the serial, which ends the search. */
static bool
walk_chunks(Search *search, MessageAddress indexed)
{
	bool goes_on = true;
	RowScan rows;

	rows_begin(&rows, search->chunks, "pkey", ForwardScanDirection, search->snapshot,
			   EQ(CHUNK_POSITION, Int64GetDatum(indexed.position)),
			   GT(CHUNK_NUMBER, Int32GetDatum(indexed.chunk)),
			   LE(CHUNK_NUMBER, Int32GetDatum(indexed.chunk + REACH_IN_CHUNKS)));
	while (goes_on && rows_next(&rows))
		goes_on = consider(search, &rows.row);
	rows_end(&rows);
	return goes_on;
}

/*
 * Scans the one-chunk transactions in a range.  It stops at a larger one, so that the caller can
 * skip the rest of it, and returns the position that it got to.
 */
static int64
walk_transactions(Search *search, int64 after, int64 last)
{
	RowScan rows;

	rows_begin(&rows, search->chunks, "pkey", ForwardScanDirection, search->snapshot,
			   GT(CHUNK_POSITION, Int64GetDatum(after)), LE(CHUNK_POSITION, Int64GetDatum(last)));
	while (search->nearest < search->serial && rows_next(&rows))
	{
		MessageAddress address = address_of(&rows.row);

		if (address.chunk > 0)
		{
			last = address.position;
			break;
		}
		consider(search, &rows.row);
	}
	rows_end(&rows);
	return last;
}

bool
id_index_find(Relation chunks, Snapshot snapshot, int64 serial, MessageAddress *start)
{
	Search search = {chunks, snapshot, serial, -1};
	RowScan rows;

	rows_begin(&rows, chunks, "serial", BackwardScanDirection, snapshot,
			   LE(CHUNK_FIRST_SERIAL, Int64GetDatum(serial)));
	if (!rows_first(&rows))
		return false;
	consider(&search, &rows.row);

	MessageAddress indexed = search.address;
	int64 last = indexed.position + REACH_IN_POSITIONS;

	if (walk_chunks(&search, indexed))
		for (int64 position = indexed.position; position < last;)
			position = walk_transactions(&search, position, last);
	host_assert(search.nearest >= 0 && search.nearest <= serial);
	*start = search.address;
	return start->chunk >= 0; /* or it has been purged */
}

void
id_index_add_runs(int producer, int segment, int64 position, const IdRun *runs, int count)
{
	Relation chunks = ring_open_table(RING_CHUNKS, producer, segment, RowExclusiveLock);

	for (int i = 0; i < count; i++)
	{
		char number[VARINT_MAX_SIZE];
		Bytes data = {number, (int32) (uvarint_store(number, runs[i].chunk) - number)};

		rows_append(chunks,
					&(Row){.values = {Int64GetDatum(-position),
									  Int64GetDatum(RUN_SERIALS + runs[i].first_serial),
									  Int32GetDatum(i - count), BoolGetDatum(true),
									  varlena_of_bytes(data)}},
					true);
	}
	table_close(chunks, NoLock);
}

bool
id_index_find_run(Relation chunks, Snapshot snapshot, int64 serial, MessageAddress *start)
{
	RowScan rows;

	rows_begin(&rows, chunks, "serial", BackwardScanDirection, snapshot,
			   GE(CHUNK_FIRST_SERIAL, Int64GetDatum(RUN_SERIALS)),
			   LE(CHUNK_FIRST_SERIAL, Int64GetDatum(RUN_SERIALS + serial)));
	if (!rows_first(&rows))
		return false;

	Bytes data = bytes_of_varlena(rows.row.values[CHUNK_DATA]);

	*start = (MessageAddress){.position = -DatumGetInt64(rows.row.values[CHUNK_POSITION]),
							  .chunk = (int32) unpack_at_most(&data, PG_INT32_MAX)};
	return !bytes_is_null(data);
}

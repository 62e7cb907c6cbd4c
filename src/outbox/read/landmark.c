/*
 * A backend's serials rise from a random start, so a message starts in the chunk with the greatest
 * first serial that is not above its own.  Indexing that of every chunk would be a quarter of what
 * a small transaction costs.  So two kinds are left out, and found by walking on from a landmark:
 * the next few chunks of its transaction, and the backend's one-chunk transactions close behind it.
 */
#include "postgres.h"

#include "outbox/read/landmark.h"

#define REACH_IN_CHUNKS 16
#define REACH_IN_POSITIONS 128

static bool
is_in_reach(MessageAddress from, MessageAddress to, bool ends_transaction)
{
	if (to.position == from.position)
		return to.chunk - from.chunk <= REACH_IN_CHUNKS;
	return to.chunk == 0 && ends_transaction && to.position > from.position &&
		   to.position - from.position <= REACH_IN_POSITIONS;
}

bool
landmark_advance(Landmark *last, Relation chunks, MessageAddress address, bool ends_transaction)
{
	Landmark here = {address, RelationGetRelid(chunks), chunks->rd_rel->relfilenode};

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

/* False if the search ends in this transaction. */
static bool
walk_chunks(Search *search, MessageAddress landmark)
{
	bool goes_on = true;
	RowScan rows;

	rows_begin(&rows, search->chunks, "pkey", ForwardScanDirection, search->snapshot,
			   EQ(CHUNK_POSITION, Int64GetDatum(landmark.position)),
			   GT(CHUNK_NUMBER, Int32GetDatum(landmark.chunk)),
			   LE(CHUNK_NUMBER, Int32GetDatum(landmark.chunk + REACH_IN_CHUNKS)));
	while (goes_on && rows_next(&rows))
		goes_on = consider(search, &rows.row);
	rows_end(&rows);
	return goes_on;
}

/* Stops at a transaction of several chunks, to avoid reading it.  Returns how far it got. */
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
landmark_locate(Relation chunks, Snapshot snapshot, int64 serial, MessageAddress *start)
{
	Search search = {chunks, snapshot, serial, -1};
	RowScan rows;

	rows_begin(&rows, chunks, "serial", BackwardScanDirection, snapshot,
			   LE(CHUNK_FIRST_SERIAL, Int64GetDatum(serial)));
	if (!rows_first(&rows))
		return false;
	consider(&search, &rows.row);

	MessageAddress landmark = search.address;
	int64 last = landmark.position + REACH_IN_POSITIONS;

	if (walk_chunks(&search, landmark))
		for (int64 position = landmark.position; position < last;)
			position = walk_transactions(&search, position, last);
	*start = search.address;
	return true;
}

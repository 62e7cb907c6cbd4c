/*
 * A backend's serials rise from a random start, so a message starts in the chunk with the greatest
 * first serial that is not above its own.  Indexing that of every chunk would be a quarter of what
 * a small transaction costs.  So one that closely follows a committed landmark of the same backend
 * is left out of the index, and is found by walking on from there.
 */
#include "postgres.h"

#include "outbox/landmark.h"

#define REACH_IN_POSITIONS 128

bool
landmark_advance(Landmark *last, Relation chunks, int64 position, bool is_one_chunk)
{
	Landmark here = {position, RelationGetRelid(chunks), chunks->rd_rel->relfilenode};

	if (is_one_chunk && here.table == last->table && here.file == last->file &&
		position > last->position && position <= last->position + REACH_IN_POSITIONS)
		return false;
	*last = here;
	return true;
}

static MessageAddress
address_of(const RowScan *rows)
{
	return (MessageAddress){.position = DatumGetInt64(rows->row.values[CHUNK_POSITION]),
							.chunk = DatumGetInt32(rows->row.values[CHUNK_NUMBER])};
}

bool
landmark_locate(Relation chunks, Snapshot snapshot, int64 serial, MessageAddress *start)
{
	RowScan rows;

	rows_begin(&rows, chunks, "serial", BackwardScanDirection, snapshot,
			   LE(CHUNK_FIRST_SERIAL, Int64GetDatum(serial)));
	if (!rows_first(&rows))
		return false;
	*start = address_of(&rows);

	int64 best = DatumGetInt64(rows.row.values[CHUNK_FIRST_SERIAL]);

	rows_begin(&rows, chunks, "pkey", ForwardScanDirection, snapshot,
			   GT(CHUNK_POSITION, Int64GetDatum(start->position)),
			   LE(CHUNK_POSITION, Int64GetDatum(start->position + REACH_IN_POSITIONS)),
			   EQ(CHUNK_NUMBER, Int32GetDatum(0)));
	while (best < serial && rows_next(&rows))
	{
		int64 first = DatumGetInt64(rows.row.values[CHUNK_FIRST_SERIAL]);

		if (!rows.row.nulls[CHUNK_FIRST_SERIAL] && first > best && first <= serial)
		{
			best = first;
			*start = address_of(&rows);
		}
	}
	rows_end(&rows);
	return true;
}

/* Opening a ring's tables, and scanning its chunks. */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "base/host.h"
#include "pg/catalog.h"
#include "outbox/discard/ranges.h"
#include "outbox/held/held.h"
#include "outbox/ring.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/shared.h"

/* Cached, since looking up the names would be a tenth of the cost of a small transaction. */
static Oid known_tables[MAX_PRODUCERS_PER_DATABASE][RING_SIZE][RING_TABLE_COUNT];

static void
forget_tables(Datum argument, int cache, uint32 hash)
{
	memset(known_tables, 0, sizeof(known_tables));
}

static Oid
find_table(RingTable kind, int producer, int segment, bool missing_ok)
{
	host_assert(producer >= 0 && producer < MAX_PRODUCERS_PER_DATABASE);
	host_assert(segment >= 0 && segment < RING_SIZE);

	static bool is_watching;
	Oid *known = &known_tables[producer][segment][kind];
	char name[NAMEDATALEN];

	if (OidIsValid(*known))
		return *known;
	if (!is_watching)
	{
		CacheRegisterSyscacheCallback(NAMESPACENAME, forget_tables, (Datum) 0);
		CacheRegisterSyscacheCallback(RELNAMENSP, forget_tables, (Datum) 0);
		is_watching = true;
	}
	snprintf(name, sizeof(name), "%s_%d_%d", kind == RING_CHUNKS ? "chunks" : "receipts", producer,
			 segment);
	*known = missing_ok ? extension_relation_if_any(name) : extension_relation(name);
	return *known;
}

Relation
ring_open_table(RingTable kind, int producer, int segment, LOCKMODE lock)
{
	return rows_open_by_oid(find_table(kind, producer, segment, false), lock);
}

Oid
ring_identity(int producer)
{
	return find_table(RING_CHUNKS, producer, 0, true);
}

static Relation
open_if_any(const char *name)
{
	Oid table = extension_relation_if_any(name);

	return OidIsValid(table) ? rows_open_by_oid(table, AccessShareLock) : NULL;
}

Ring *
ring_open(int producer)
{
	Ring *ring = palloc0(sizeof(Ring));

	ring->producer = producer;
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		ring->chunks[segment] = ring_open_table(RING_CHUNKS, producer, segment, AccessShareLock);
		ring->receipts[segment] =
			ring_open_table(RING_RECEIPTS, producer, segment, AccessShareLock);
	}
	ring->held = rows_open(HELD_TABLE, AccessShareLock);
	ring->released = rows_open(RELEASED_TABLE, AccessShareLock);
	ring->scheduled = open_if_any(SCHEDULED_TABLE);
	ring->discarded = open_if_any(DISCARDED_TABLE);
	return ring;
}

void
ring_close(Ring *ring)
{
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		table_close(ring->chunks[segment], AccessShareLock);
		table_close(ring->receipts[segment], AccessShareLock);
	}
	table_close(ring->held, AccessShareLock);
	table_close(ring->released, AccessShareLock);
	if (ring->scheduled)
		table_close(ring->scheduled, AccessShareLock);
	if (ring->discarded)
		table_close(ring->discarded, AccessShareLock);
	pfree(ring);
}

void
report_corrupt_chunk(int64 position, int32 number)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("outbox chunk %d at position " INT64_FORMAT " is corrupt or missing", number,
				   position),
			errhint("Pause the producer. Then restore that row of the kproducer.chunks tables, or "
					"delete every row with that position to give up the transaction's messages."));
}

void
chunk_scan_begin(ChunkScan *scan, Ring *ring, Snapshot snapshot, int64 first_position,
				 int64 last_position, int32 first_chunk)
{
	Condition conditions[3];
	int count = 0;

	host_assert(first_chunk <= 0 || first_position == last_position);
	if (first_position == last_position)
		conditions[count++] = EQ(CHUNK_POSITION, Int64GetDatum(first_position));
	else
	{
		conditions[count++] = GE(CHUNK_POSITION, Int64GetDatum(first_position));
		conditions[count++] = LE(CHUNK_POSITION, Int64GetDatum(last_position));
	}
	if (first_chunk == FIRST_CHUNKS_ONLY)
		conditions[count++] = EQ(CHUNK_NUMBER, Int32GetDatum(0));
	else
		conditions[count++] = GE(CHUNK_NUMBER, Int32GetDatum(first_chunk));

	chunk_scan_end(scan);
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		RowScan *rows = &scan->segments[segment];

		rows_begin_array(rows, ring->chunks[segment], "pkey", ForwardScanDirection, snapshot,
						 conditions, count);
		if (!rows_next(rows))
			rows_end(rows);
	}
}

static int64
position_of(const RowScan *rows)
{
	return DatumGetInt64(rows->row.values[CHUNK_POSITION]);
}

bool
chunk_scan_next(ChunkScan *scan)
{
	if (scan->current && !rows_next(scan->current))
		rows_end(scan->current);

	/* Merges the segments by position.  A transaction's chunks are all in one, already in order. */
	scan->current = NULL;
	for (RowScan *rows = scan->segments; rows < scan->segments + RING_SIZE; rows++)
		if (rows->scan && (!scan->current || position_of(rows) < position_of(scan->current)))
			scan->current = rows;
	if (scan->current == NULL)
		return false;

	scan->position = position_of(scan->current);
	scan->number = DatumGetInt32(scan->current->row.values[CHUNK_NUMBER]);
	scan->data = bytes_of_varlena(scan->current->row.values[CHUNK_DATA]);
	return true;
}

void
chunk_scan_header(const ChunkScan *scan, ChunkHeader *header)
{
	Bytes data = scan->data;

	if (!chunk_header_decode(&data, header) || !header->is_first || header->messages == 0)
		report_corrupt_chunk(scan->position, 0);
}

void
chunk_scan_end(ChunkScan *scan)
{
	for (int segment = 0; segment < RING_SIZE; segment++)
		rows_end(&scan->segments[segment]);
	scan->current = NULL;
}

int64
ring_first_transaction(Ring *ring, Snapshot snapshot, int64 first_position, int64 last_position,
					   ChunkHeader *header)
{
	ChunkScan scan = {0};

	chunk_scan_begin(&scan, ring, snapshot, first_position, last_position, FIRST_CHUNKS_ONLY);
	if (chunk_scan_next(&scan) && header)
		chunk_scan_header(&scan, header);
	chunk_scan_end(&scan);
	return scan.position;
}

/*
 * Senders call this too, and must keep working beside a corrupt chunk.  So it returns a header of
 * zeroes for one, and leaves reporting it to the relay.
 */
int64
segment_last_transaction(Relation chunks, Snapshot snapshot, ChunkHeader *header)
{
	RowScan rows;

	rows_begin(&rows, chunks, "pkey", BackwardScanDirection, snapshot,
			   EQ(CHUNK_NUMBER, Int32GetDatum(0)));
	if (!rows_first(&rows))
		return 0;

	Bytes data = bytes_of_varlena(rows.row.values[CHUNK_DATA]);

	if (!chunk_header_decode(&data, header))
		*header = (ChunkHeader){0};
	return position_of(&rows);
}

int64
ring_last_transaction(Ring *ring, Snapshot snapshot, ChunkHeader *header)
{
	int64 last = 0;

	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		ChunkHeader candidate;
		int64 position = segment_last_transaction(ring->chunks[segment], snapshot, &candidate);

		if (position > last)
		{
			last = position;
			*header = candidate;
		}
	}
	return last;
}

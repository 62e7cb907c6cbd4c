/*
 * A producer's outbox is a ring of segments.  Each segment is a table of chunks and a table of
 * receipts.  Writers append to one segment at a time, and retention truncates the oldest.
 */
#ifndef OUTBOX_RING_H
#define OUTBOX_RING_H

#include "format/chunk.h"
#include "pg/rows.h"

#define RING_SIZE 4

/* Transactions get positions above this one, and the copies that a replay makes lie below it. */
#define FIRST_WRITER_POSITION (INT64CONST(1) << 40)

typedef enum RingTable
{
	RING_CHUNKS,
	RING_RECEIPTS,
	RING_TABLE_COUNT
} RingTable;

enum ChunkColumn
{
	CHUNK_POSITION,
	CHUNK_FIRST_SERIAL, /* null if no message starts in it */
	CHUNK_NUMBER,		/* negative in a row that is there only for the index of ids */
	CHUNK_IS_INDEXED,	/* column is_landmark: whether it is in the index of ids */
	CHUNK_DATA
};

/*
 * All tables with a producer's messages, open for reading.  Open them before taking the snapshot to
 * read them with: after pg_repack has rewritten a table, an older snapshot misses rows of it.
 */
typedef struct Ring
{
	int producer;
	Relation chunks[RING_SIZE];
	Relation receipts[RING_SIZE];
	Relation held;
	Relation released;
	Relation scheduled; /* these two are NULL until an update from 0.1.0 */
	Relation discarded;
} Ring;

extern Ring *ring_open(int producer);
extern void ring_close(Ring *ring);

extern Relation ring_open_table(RingTable kind, int producer, int segment, LOCKMODE lock);

/* An OID that changes if the extension is dropped and created again; invalid while it is gone. */
extern Oid ring_identity(int producer);

/* Chunks from all segments, in the order of position and number. */
typedef struct ChunkScan
{
	RowScan segments[RING_SIZE];
	RowScan *current;
	int64 position;
	int32 number;
	Bytes data;
} ChunkScan;

#define FIRST_CHUNKS_ONLY (-1)

/*
 * Starts at chunk number `first_chunk`; if that is above 0, the range must be one position.  The
 * scan must be all zeroes or have been used before.
 */
extern void chunk_scan_begin(ChunkScan *scan, Ring *ring, Snapshot snapshot, int64 first_position,
							 int64 last_position, int32 first_chunk);
extern bool chunk_scan_next(ChunkScan *scan);
extern void chunk_scan_header(const ChunkScan *scan, ChunkHeader *header);
extern void chunk_scan_end(ChunkScan *scan);

/* These return a position, or 0 if there is no such transaction.  The first takes a NULL header. */
extern int64 ring_first_transaction(Ring *ring, Snapshot snapshot, int64 first_position,
									int64 last_position, ChunkHeader *header);
extern int64 ring_last_transaction(Ring *ring, Snapshot snapshot, ChunkHeader *header);
extern int64 segment_last_transaction(Relation chunks, Snapshot snapshot, ChunkHeader *header);

extern void report_corrupt_chunk(int64 position, int32 number);

#endif

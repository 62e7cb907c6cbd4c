/*
 * A segment is written to, then found to be wholly delivered, then expires, and is truncated.
 *
 * Writers move on to the next segment once theirs holds half of what is to be retained, by size or
 * by age.  So a ring of four has two full segments, one that is filling and one that is free.
 *
 * TRUNCATE is not MVCC-safe, and pg_dump locks these tables only when it comes to them.  A segment
 * therefore goes only when every snapshot can see a receipt, in another segment, that covers it.
 *
 * On a standby, TRUNCATE stops replay until it has the lock, and then cancels whoever holds one. So
 * an expired segment is first marked, and waits for every snapshot that is older than the mark.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "outbox/read/acknowledged.h"
#include "outbox/discard/ranges.h"
#include "outbox/held/held.h"
#include "outbox/read/receipts.h"
#include "outbox/read/replay.h"
#include "outbox/retention.h"
#include "outbox/segments.h"
#include "outbox/disk.h"
#include "pg/unix_time.h"

/*
 * A backlog can leave the ring far above retention.bytes.  Its segment then goes early, but only
 * this long after delivery, since the senders may still ask for their offsets.
 */
#define OVERSIZE_GRACE_MS 60000

/* What starting or truncating a segment may add: first pages of indexes, and catalog rows. */
#define PAGES_PER_STEP 16

typedef struct RingState
{
	Ring *ring;
	const Retention *retention;
	TimestampTz now;
	Cursor receipt;
	Segment segments[RING_SIZE];
	int64 bytes[RING_SIZE]; /* on disk */
	int64 total_bytes;
	int current;
} RingState;

static bool
is_older_than(const RingState *state, TimestampTz time, int64 ms)
{
	return ms >= 0 && (state->now - time) / 1000 >= ms;
}

static bool
is_at_least(int64 bytes, int64 limit)
{
	return limit >= 0 && bytes >= limit;
}

static int64
half(int64 limit)
{
	return limit < 0 ? limit : limit / 2;
}

/* Whether the cursor covers every row of the segment, those of uncommitted writers included. */
static bool
covers_segment(const Cursor *cursor, Ring *ring, int number)
{
	SnapshotData dirty;
	Span span = {.last_position = 0};

	InitDirtySnapshot(dirty);
	while (cursor_next_span(cursor, &cursor_of_everything, span.last_position, &span))
	{
		RowScan scan;

		rows_begin(&scan, ring->chunks[number], "pkey", ForwardScanDirection, &dirty,
				   GE(CHUNK_POSITION, Int64GetDatum(span.start.position)),
				   LE(CHUNK_POSITION, Int64GetDatum(span.last_position)));
		if (rows_first(&scan))
			return false;
	}
	return segment_last_round(ring->receipts[number], SnapshotSelf) <= cursor->round;
}

static bool
rotate_if_due(RingState *state)
{
	const Segment *current = &state->segments[state->current];
	int number = (state->current + 1) % RING_SIZE;
	Segment *next = &state->segments[number];
	bool is_used = state->receipt.round != current->started_round ||
				   RelationGetNumberOfBlocks(state->ring->chunks[state->current]) > 0;

	if (!is_used || state->bytes[number] > 0 ||
		!(is_at_least(state->bytes[state->current], half(state->retention->bytes)) ||
		  is_older_than(state, current->started_at, half(state->retention->ms))))
		return false;

	/* The last receipt is copied to the new segment, so that the old one can go. */
	disk_make_room(PAGES_PER_STEP);
	*next = (Segment){.turn = current->turn + 1,
					  .started_at = state->now,
					  .started_round = state->receipt.round,
					  .reclaimed_until_us = next->reclaimed_until_us};
	segment_write(state->ring->producer, number, next);
	receipts_write(state->ring->producer, number, &state->receipt);
	state->current = number;
	return true;
}

static void
set_delivered_at(RingState *state, int number, TimestampTz time)
{
	disk_make_room(PAGES_PER_STEP);
	state->segments[number].delivered_at = time;
	state->segments[number].written_by = GetCurrentTransactionId();
	segment_write(state->ring->producer, number, &state->segments[number]);
}

static void
note_if_delivered(RingState *state, int number)
{
	Segment *segment = &state->segments[number];
	Cursor stable;

	if (segment->delivered_at != 0)
		return;
	receipts_last_stable(state->ring, SnapshotSelf, &stable);
	if (!covers_segment(&stable, state->ring, number))
		return;
	segment->delivered_cursor = cursor_to_datum(&stable);
	set_delivered_at(state, number, state->now);
}

/* By age, or because the other segments hold enough, or because the ring is far too large. */
static bool
has_expired(const RingState *state, int number)
{
	const Segment *segment = &state->segments[number];
	const Retention *retention = state->retention;

	return is_older_than(state, segment->delivered_at, retention->ms) ||
		   is_at_least(state->total_bytes - state->bytes[number], retention->bytes) ||
		   (is_at_least(state->total_bytes / 3 * 2, retention->bytes) &&
			is_older_than(state, segment->delivered_at, OVERSIZE_GRACE_MS));
}

static void
truncate_segment(RingState *state, int number)
{
	Relation chunks = state->ring->chunks[number];
	Relation receipts = state->ring->receipts[number];
	Segment *segment = &state->segments[number];
	int producer = state->ring->producer;
	char *statement = psprintf("TRUNCATE kproducer.%s, kproducer.%s",
							   RelationGetRelationName(chunks), RelationGetRelationName(receipts));
	ChunkHeader last;
	Cursor receipt;

	host_assert(number != state->current && segment->delivered_at == SEGMENT_EXPIRED);

	int64 last_position = segment_last_transaction(chunks, SnapshotSelf, &last);

	if (last_position >= FIRST_WRITER_POSITION)
		segment->reclaimed_until_us =
			Min(Max(segment->reclaimed_until_us, last.committed_us), unix_now_us());
	set_delivered_at(state, number, 0);

	segment_last_receipt(receipts, SnapshotSelf, &receipt);
	released_delete_through(producer, receipt.releases);

	/* Lower positions are in this segment or an older one, and those have gone. */
	ranges_delete(producer, &(Cursor){.high_water = last_position});

	/* TRUNCATE refuses a table that is open. */
	ring_close(state->ring);
	SPI_connect();
	if (SPI_execute(statement, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not truncate an outbox segment");
	SPI_finish();
	state->ring = ring_open(producer);
}

static void
reclaim_if_due(RingState *state, int number)
{
	Relation chunks = state->ring->chunks[number];
	Segment *segment = &state->segments[number];
	int producer = state->ring->producer;
	Cursor cursor;

	if (segment->delivered_at > 0 && has_expired(state, number))
		set_delivered_at(state, number, SEGMENT_EXPIRED);
	if (segment->delivered_at != SEGMENT_EXPIRED ||
		!TransactionIdPrecedes(segment->written_by, GetOldestNonRemovableTransactionId(chunks)))
		return;
	/* The acknowledgement interceptors and any replay must be done with it. */
	if (acknowledged_read(producer, &cursor) && !covers_segment(&cursor, state->ring, number))
		return;
	if (!ConditionalLockRelation(chunks, AccessExclusiveLock) ||
		!ConditionalLockRelation(state->ring->receipts[number], AccessExclusiveLock) ||
		replay_is_requested(producer))
		return;

	/* A slow writer may have taken its position long ago, and have written its rows only now. */
	cursor_from_datum(segment->delivered_cursor, &cursor);
	if (covers_segment(&cursor, state->ring, number))
		truncate_segment(state, number);
	else
		set_delivered_at(state, number, 0);
}

/* Receipts describe messages of their own and of older segments, so the oldest goes first. */
static void
check_old_segments(RingState *state)
{
	int oldest = -1;

	for (int age = 1; age < RING_SIZE; age++)
	{
		int number = (state->current + RING_SIZE - age) % RING_SIZE;

		if (state->bytes[number] == 0)
			continue;
		note_if_delivered(state, number);
		oldest = number;
	}
	if (oldest >= 0)
		reclaim_if_due(state, oldest);
}

int
retention_step(Ring **ring, const Retention *retention)
{
	static const Retention nothing = {.ms = 0, .bytes = 0};
	int producer = (*ring)->producer;
	RingState state = {.ring = *ring,
					   .retention = disk_is_low() ? &nothing : retention,
					   .now = GetCurrentTimestamp()};

	bool is_locked = segments_lock(producer, false);

	state.current = segments_read(producer, state.segments);
	receipts_last(state.ring, SnapshotSelf, &state.receipt);
	for (int number = 0; number < RING_SIZE; number++)
	{
		state.bytes[number] = ((int64) RelationGetNumberOfBlocks(state.ring->chunks[number]) +
							   RelationGetNumberOfBlocks(state.ring->receipts[number])) *
							  BLCKSZ;
		state.total_bytes += state.bytes[number];
	}

	if (is_locked && state.segments[state.current].turn == 0)
	{
		state.segments[state.current].turn = 1;
		state.segments[state.current].started_at = state.now;
		set_delivered_at(&state, state.current, 0);
	}
	else if (is_locked && !rotate_if_due(&state))
		check_old_segments(&state);
	*ring = state.ring;
	return state.current;
}

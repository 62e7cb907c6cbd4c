/* Publishing retained messages again. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "outbox/held/held.h"
#include "outbox/write/log.h"
#include "outbox/read/reader.h"
#include "outbox/read/receipts.h"
#include "outbox/read/replay.h"
#include "outbox/segments.h"
#include "outbox/shared.h"
#include "pg/unix_time.h"

#define TABLE "replays"

enum ReplayColumn
{
	REPLAY_PRODUCER,
	REPLAY_REQUESTED_AT,
	REPLAY_SINCE_US,
	REPLAY_TOPIC
};

typedef struct Walk
{
	Ring *ring;
	Relation held;
	Relation released;
	PlacementFinder placements;
	MemoryContext per_message;
} Walk;

/* Commit times rise with the position. */
static int64
first_position_since(Ring *ring, int64 since_us, int64 high_water)
{
	int64 low = FIRST_WRITER_POSITION;
	int64 high = high_water + 1;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;
		ChunkHeader header;
		int64 position =
			ring_first_transaction(ring, GetActiveSnapshot(), middle, high - 1, &header);

		if (position == 0 || header.committed_us >= since_us)
			high = middle;
		else
			low = position + 1;
	}
	return low;
}

/* A copy for a key that has a chain would queue behind newer messages, so there is none. */
static bool
is_replayable(Walk *walk, const StoredMessage *stored)
{
	const Message *message = &stored->message;
	MemoryContext outer = MemoryContextSwitchTo(walk->per_message);
	const Placement *placement =
		placement_find(&walk->placements, walk->ring, GetActiveSnapshot(), stored->address);
	int producer = walk->ring->producer;
	RowScan scan;
	bool was_delivered =
		placement == NULL || placement->partition != PLACEMENT_HELD ||
		held_find_id(&scan, walk->released, GetActiveSnapshot(), producer, message->id);
	bool has_chain = walk->held && !bytes_is_null(message->key) &&
					 chain_exists(walk->held, producer, message->topic, message->key);

	MemoryContextSwitchTo(outer);
	MemoryContextReset(walk->per_message);
	return was_delivered && !has_chain;
}

/* Counts the messages, and copies them if there is a log. */
static int64
walk_delivered(Ring *ring, const Cursor *delivered, Bytes topic, int64 since_us, MessageLog *log)
{
	Relation held = rows_open(HELD_TABLE, AccessShareLock);
	uint32 any_key;
	Walk walk = {.ring = ring,
				 .held =
					 chain_key_hashes(held, ring->producer, topic, &any_key, 1) > 0 ? held : NULL,
				 .released = rows_open(RELEASED_TABLE, AccessShareLock),
				 .per_message = AllocSetContextCreate(CurrentMemoryContext, "kproducer replay",
													  ALLOCSET_DEFAULT_SIZES)};
	Reader *reader = reader_create();
	Span span = {.last_position = first_position_since(ring, since_us, delivered->high_water) - 1};
	int64 count = 0;

	while (cursor_next_span(&cursor_of_nothing, delivered, span.last_position, &span))
	{
		const StoredMessage *stored;

		reader_seek(reader, ring, GetActiveSnapshot(), &span);
		while ((stored = reader_next(reader)))
		{
			if (!bytes_equal(stored->message.topic, topic) ||
				(delivered->holds > 0 && !is_replayable(&walk, stored)))
				continue;
			if (log)
				log_append_copy(log, &stored->message);
			count++;
		}
	}
	reader_end(reader);
	MemoryContextDelete(walk.per_message);
	table_close(walk.released, AccessShareLock);
	table_close(held, AccessShareLock);
	return count;
}

static void
check_retained(int producer, int64 since_us)
{
	Segment segments[RING_SIZE];
	int64 reclaimed_until_us = 0;

	/* These locks last until the request is visible, and from then on it holds retention back. */
	for (int segment = 0; segment < RING_SIZE; segment++)
		table_close(ring_open_table(RING_CHUNKS, producer, segment, AccessShareLock), NoLock);

	segments_read(producer, segments);
	for (int segment = 0; segment < RING_SIZE; segment++)
		reclaimed_until_us = Max(reclaimed_until_us, segments[segment].reclaimed_until_us);
	if (reclaimed_until_us > 0 && since_us <= reclaimed_until_us)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot replay messages that have been reclaimed"),
				errdetail("History is retained from %s on.",
						  timestamptz_to_str(reclaimed_until_us + 1 - UNIX_TO_POSTGRES_US)),
				errhint("Replay from then, and raise \"retention.ms\" and \"retention.bytes\" to "
						"keep more."));
}

int64
replay_request(int producer, Bytes topic, TimestampTz since)
{
	int64 since_us = Min(since, MAX_POSITION) + UNIX_TO_POSTGRES_US;
	Cursor delivered;

	check_retained(producer, since_us);
	PushCopiedSnapshot(GetLatestSnapshot());

	Ring *ring = ring_open(producer);

	receipts_last(ring, GetActiveSnapshot(), &delivered);

	int64 count = walk_delivered(ring, &delivered, topic, since_us, NULL);

	ring_close(ring);
	PopActiveSnapshot();
	if (count > 0)
	{
		Relation table = rows_open(TABLE, RowExclusiveLock);

		rows_insert(table, &(Row){.values = {Int32GetDatum(producer),
											 TimestampTzGetDatum(GetCurrentTimestamp()),
											 Int64GetDatum(since_us), bytes_datum(topic)}});
		table_close(table, NoLock);
	}
	return count;
}

bool
replay_is_requested(int producer)
{
	RowScan scan;

	return rows_fetch_for_producer(&scan, TABLE, producer);
}

bool
replay_copy(Ring *ring, int segment, const Cursor *delivered, int64 position)
{
	RowScan request;

	if (!rows_fetch_for_producer(&request, TABLE, ring->producer))
		return false;

	MessageLog *log = log_create();

	walk_delivered(ring, delivered, datum_bytes(request.row.values[REPLAY_TOPIC]),
				   DatumGetInt64(request.row.values[REPLAY_SINCE_US]), log);

	LogMark size = log_mark(log);

	log_store(log, ring->producer, segment, position,
			  (ChunkHeader){
				  .committed_us = unix_now_us(), .messages = size.messages, .bytes = size.bytes},
			  NULL);
	log_close(log);

	request.table = rows_open(TABLE, RowExclusiveLock);
	rows_delete_current(&request);
	table_close(request.table, NoLock);
	return true;
}

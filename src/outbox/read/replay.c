/* Publishing retained messages again. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "outbox/held/held.h"
#include "outbox/write/spool.h"
#include "outbox/read/reader.h"
#include "outbox/read/receipts.h"
#include "outbox/read/replay.h"
#include "pg/subtransaction.h"
#include "outbox/segments.h"
#include "outbox/workers/state.h"
#include "pg/unix_time.h"

#define TABLE "replays"

enum ReplayColumn
{
	REPLAY_PRODUCER,
	REPLAY_REQUESTED_AT,
	REPLAY_SINCE_US,
	REPLAY_TOPIC,
	REPLAY_UNTIL_US,
	REPLAY_KEY
};

typedef struct Walk
{
	Ring *ring;
	bool has_chains; /* some key of the topic has held messages */
	PlacementFinder placements;
	StoredMessage released;
	MemoryContext per_message;
} Walk;

/* A binary search, since commit times rise with the position. */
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

/*
 * The message as Kafka got it: one that was held may have been given another value or topic.  NULL
 * if it was never released.  Valid until per_message is reset.
 */
static const Message *
as_delivered(Walk *walk, const StoredMessage *stored)
{
	const Placement *placement =
		placement_find(&walk->placements, walk->ring, GetActiveSnapshot(), stored->address);
	RowScan scan;

	if (placement == NULL || placement->partition != PLACEMENT_HELD)
		return &stored->message;
	if (!held_find_id(&scan, walk->ring->released, GetActiveSnapshot(), walk->ring->producer,
					  stored->message.id))
		return NULL;
	held_decode(&scan.row, &walk->released);
	return &walk->released.message;
}

/*
 * What to publish again on the topic, or NULL.  A key that has held messages now is left out: its
 * copy would be sent after those, which are newer.
 */
static const Message *
find_replayable(Walk *walk, const StoredMessage *stored, Bytes topic)
{
	MemoryContextReset(walk->per_message);

	MemoryContext outer = MemoryContextSwitchTo(walk->per_message);
	const Message *message = as_delivered(walk, stored);

	if (message && (!bytes_equal(message->topic, topic) ||
					(walk->has_chains && !bytes_is_null(message->key) &&
					 chain_exists(walk->ring->held, walk->ring->producer, topic, message->key))))
		message = NULL;
	MemoryContextSwitchTo(outer);
	return message;
}

typedef struct Selection
{
	int64 count;
	bool has_keys;
} Selection;

/* Also copies the messages, if there is a spool. */
static Selection
select_delivered(Ring *ring, const Cursor *delivered, const Replay *replay, Spool *spool)
{
	uint32 any_key;
	Walk walk = {.ring = ring,
				 .has_chains =
					 chain_key_hashes(ring->held, ring->producer, replay->topic, &any_key, 1) > 0,
				 .per_message = AllocSetContextCreate(CurrentMemoryContext, "kproducer replay",
													  ALLOCSET_DEFAULT_SIZES)};
	Reader *reader = reader_create();
	Span span = {.last_position =
					 first_position_since(ring, replay->since_us, delivered->high_water) - 1};
	Selection selection = {0};

	while (cursor_next_span(&cursor_of_nothing, delivered, span.last_position, &span))
	{
		const StoredMessage *stored;

		reader_seek(reader, ring, GetActiveSnapshot(), &span);
		while ((stored = reader_next(reader)))
		{
			Bytes key = stored->message.key;

			if ((!bytes_is_null(replay->key) && !bytes_equal(key, replay->key)) ||
				stored->committed_us < replay->since_us || stored->committed_us >= replay->until_us)
				continue;

			const Message *message = delivered->holds == 0
										 ? &stored->message
										 : find_replayable(&walk, stored, replay->topic);

			if (message == NULL || !bytes_equal(message->topic, replay->topic))
				continue;
			if (spool)
				spool_append_copy(spool, message);
			selection.count++;
			selection.has_keys |= !bytes_is_null(key);
		}
	}
	reader_end(reader);
	MemoryContextDelete(walk.per_message);
	return selection;
}

static void
check_retained(int producer, int64 since_us)
{
	Segment segments[RING_SIZE];
	int64 reclaimed_until_us = 0;

	/* These locks prevent truncation until the request commits.  From then on the request does. */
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
replay_request(int producer, const Replay *replay)
{
	Ring *ring = ring_open(producer);
	Cursor delivered;

	check_retained(producer, replay->since_us);
	PushCopiedSnapshot(GetLatestSnapshot());
	receipts_last(ring, GetActiveSnapshot(), &delivered);

	Selection selection = select_delivered(ring, &delivered, replay, NULL);

	PopActiveSnapshot();
	ring_close(ring);
	if (selection.count == 0)
		return 0;

	/* Even if no later message is in sight: one may be delivered before the copies are made. */
	if (selection.has_keys && replay->until_us < MAX_POSITION)
		ereport(WARNING, errmsg("after this replay, a key's last message may not be its newest"),
				errhint("If consumers keep the last value of each key, replay without \"until\"."));

	Relation table = rows_open(TABLE, RowExclusiveLock);
	Row row = {.values = {Int32GetDatum(producer), TimestampTzGetDatum(GetCurrentTimestamp()),
						  Int64GetDatum(replay->since_us), varlena_of_bytes(replay->topic),
						  Int64GetDatum(replay->until_us)},
			   .nulls = {[REPLAY_KEY] = true}};

	if (!bytes_is_null(replay->key))
		row_set(&row, REPLAY_KEY, varlena_of_bytes(replay->key));
	rows_insert(table, &row);
	table_close(table, NoLock);
	return selection.count;
}

void
replay_cancel_all(int producer)
{
	while (replay_is_requested(producer))
		rows_delete_for_producer(TABLE, producer);
}

bool
replay_is_requested(int producer)
{
	RowScan scan;

	return rows_fetch_for_producer(&scan, TABLE, producer);
}

typedef struct Copying
{
	Ring *ring;
	int segment;
	const Cursor *delivered;
	int64 position;
	const Row *request;
} Copying;

static void
store_copies(void *argument)
{
	const Copying *copying = argument;
	const Row *request = copying->request;
	const Datum *values = request->values;
	Replay replay = {
		.topic = bytes_of_varlena(values[REPLAY_TOPIC]),
		.key = request->nulls[REPLAY_KEY] ? NULL_BYTES : bytes_of_varlena(values[REPLAY_KEY]),
		.since_us = DatumGetInt64(values[REPLAY_SINCE_US]),
		.until_us = request->nulls[REPLAY_UNTIL_US] ? PG_INT64_MAX
													: DatumGetInt64(values[REPLAY_UNTIL_US])};
	host_assert(copying->position > 0 && copying->position < FIRST_WRITER_POSITION);

	Spool *spool = spool_create();

	select_delivered(copying->ring, copying->delivered, &replay, spool);

	SpoolSize size = spool_size(spool);

	spool_store(spool, copying->ring->producer, copying->segment, copying->position,
				(ChunkHeader){
					.committed_us = unix_now_us(), .messages = size.messages, .bytes = size.bytes},
				NULL);
}

/* A request that stayed after failing, for lack of space say, would stop publishing for good. */
bool
replay_copy(Ring *ring, int segment, const Cursor *delivered, int64 position)
{
	RowScan request;

	if (!replay_is_requested(ring->producer) || !segments_lock(ring->producer, false))
		return false;

	/* The lock keeps the row in its place until it is deleted. */
	Relation table = rows_open(TABLE, RowExclusiveLock);
	bool is_requested = rows_fetch_for_producer(&request, TABLE, ring->producer);

	table_close(table, NoLock);
	if (!is_requested)
		return false;

	ErrorData *error = try_in_subtransaction(
		store_copies, &(Copying){ring, segment, delivered, position, &request.row});

	if (error && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	if (error)
	{
		char *problem =
			psprintf("gave up the replay of topic \"%s\": %s",
					 TextDatumGetCString(request.row.values[REPLAY_TOPIC]), error->message);

		ereport(WARNING, errcode(error->sqlerrcode), errmsg_internal("kproducer %s", problem));
		workers_record_error(slot_find(ring->producer), problem);
	}
	request.table = rows_open(TABLE, RowExclusiveLock);
	rows_delete_current(&request);
	table_close(request.table, NoLock);
	return error == NULL;
}

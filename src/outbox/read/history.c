/*
 * Messages are read from the chunks, then from the held, the released and the scheduled table.
 *
 * A message that was ever held is still in its chunk, where its placement says "held".  We skip
 * that copy, and report its row in one of the other two tables.  If it has none, it has been
 * discarded.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "outbox/held/held.h"
#include "outbox/read/history.h"
#include "outbox/read/reader.h"
#include "outbox/read/receipts.h"
#include "outbox/schedule/scheduled.h"

typedef enum Source
{
	FROM_CHUNKS,
	FROM_HELD,
	FROM_RELEASED,
	FROM_SCHEDULED,
	FROM_NOWHERE
} Source;

struct History
{
	MemoryContext context;
	MemoryContext entry_context;
	MemoryContext find_context;
	Snapshot snapshot;
	Ring *ring;
	Cursor receipt;

	int states;
	const Cursor *from;
	const Cursor *to;
	int64 holds[2]; /* the numbers wanted: above the first, up to the second */
	int64 releases[2];
	Source source;
	Span span;
	bool is_in_span;
	Reader *reader;
	RowScan rows;
	PlacementFinder placements;
	StoredMessage held_message;
	HistoryEntry entry;
};

History *
history_open(Ring *ring, Snapshot snapshot)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	History *history = palloc0(sizeof(History));

	history->context = context;
	history->entry_context =
		AllocSetContextCreate(context, "kproducer entry", ALLOCSET_DEFAULT_SIZES);
	history->find_context =
		AllocSetContextCreate(context, "kproducer find", ALLOCSET_DEFAULT_SIZES);
	history->snapshot = snapshot;
	history->ring = ring;
	history->reader = reader_create();
	history->source = FROM_NOWHERE;
	receipts_last(history->ring, snapshot, &history->receipt);
	MemoryContextSwitchTo(outer);
	return history;
}

void
history_close(History *history)
{
	reader_end(history->reader);
	rows_end(&history->rows);
	MemoryContextDelete(history->context);
}

const Cursor *
history_receipt(const History *history)
{
	return &history->receipt;
}

static void
start(History *history, int states, const Cursor *from, const Cursor *to)
{
	rows_end(&history->rows);
	history->states = states;
	history->from = from;
	history->to = to;
	history->source = FROM_CHUNKS;
	history->span.last_position = FIRST_WRITER_POSITION - 1;
	history->is_in_span = false;
}

void
history_seek_states(History *history, int states)
{
	const Cursor *receipt = &history->receipt;

	start(history, states, states & MESSAGE_DELIVERED ? &cursor_of_nothing : receipt,
		  states & MESSAGE_PENDING ? &cursor_of_everything : receipt);
	history->holds[0] = 0;
	history->holds[1] = states & (MESSAGE_PENDING | MESSAGE_HELD) ? receipt->holds : 0;
	history->releases[0] = states & MESSAGE_DELIVERED ? 0 : receipt->releases;
	history->releases[1] =
		states & (MESSAGE_PENDING | MESSAGE_HELD) ? PG_INT64_MAX : receipt->releases;
}

void
history_seek_between(History *history, const Cursor *from, const Cursor *to)
{
	start(history, MESSAGE_DELIVERED | MESSAGE_HELD, from, to);
	history->holds[0] = from->holds;
	history->holds[1] = to->holds;
	history->releases[0] = from->releases;
	history->releases[1] = to->releases;
}

void
history_seek_replays(History *history, const Cursor *from, const Cursor *to)
{
	history_seek_between(history, from, to);
	history->span.last_position = 0;
	history->holds[1] = history->releases[1] = 0;
}

/* Fills in the partition and offset.  False if the placement says "held". */
static bool
describe_delivery(History *history, MessageAddress address)
{
	MemoryContext outer = MemoryContextSwitchTo(history->entry_context);
	const Placement *placement =
		placement_find(&history->placements, history->ring, history->snapshot, address);

	MemoryContextSwitchTo(outer);
	history->entry.state = MESSAGE_DELIVERED;
	if (placement == NULL)
		return true;
	history->entry.partition = placement->partition;
	history->entry.offset = placement->offset;
	history->entry.outcome_at = history->placements.written_at;
	return placement->partition != PLACEMENT_HELD;
}

static void
describe_pending(History *history, const Message *message)
{
	history->entry =
		(HistoryEntry){.message = message, .state = MESSAGE_PENDING, .partition = -1, .offset = -1};
}

static bool
describe_stored(History *history, const StoredMessage *stored)
{
	describe_pending(history, &stored->message);
	return !cursor_covers(&history->receipt, stored->address) ||
		   describe_delivery(history, stored->address);
}

static void
describe_scheduled(History *history, const Row *row)
{
	MemoryContext outer = MemoryContextSwitchTo(history->entry_context);

	scheduled_decode(row, &history->held_message.message);
	MemoryContextSwitchTo(outer);
	describe_pending(history, &history->held_message.message);
	history->entry.state = MESSAGE_SCHEDULED;
}

static void
describe_row(History *history, const RowScan *scan)
{
	const Row *row = &scan->row;
	MemoryContext outer = MemoryContextSwitchTo(history->entry_context);

	held_decode(row, &history->held_message);
	MemoryContextSwitchTo(outer);
	describe_pending(history, &history->held_message.message);

	/* A hold or release changes the state only once a receipt covers it. */
	if (scan->table == history->ring->released)
	{
		int64 number = DatumGetInt64(row->values[RELEASED_NUMBER]);

		if (number <= history->receipt.releases)
		{
			describe_delivery(history, (MessageAddress){RELEASE_POSITION, number});
			return;
		}
	}
	if (!row->nulls[HELD_ERROR] &&
		DatumGetInt64(row->values[HELD_NUMBER]) <= history->receipt.holds)
	{
		history->entry.state = MESSAGE_HELD;
		history->entry.error = row->values[HELD_ERROR];
		history->entry.lane = DatumGetInt32(row->values[HELD_LANE]);
		history->entry.outcome_at = DatumGetTimestampTz(row->values[HELD_AT]);
		history->entry.retries_itself = !DatumGetBool(row->values[HELD_PARKED]);
	}
}

static const StoredMessage *
next_stored(History *history)
{
	for (;;)
	{
		const StoredMessage *stored = history->is_in_span ? reader_next(history->reader) : NULL;

		if (stored)
			return stored;
		history->is_in_span = cursor_next_span(history->from, history->to,
											   history->span.last_position, &history->span);
		if (!history->is_in_span)
			return NULL;
		reader_seek(history->reader, history->ring, history->snapshot, &history->span);
	}
}

static void
next_source(History *history)
{
	bool is_held = ++history->source == FROM_HELD;
	int column = is_held ? HELD_NUMBER : RELEASED_NUMBER;
	const int64 *range = is_held ? history->holds : history->releases;

	rows_end(&history->rows);
	if (history->source == FROM_SCHEDULED &&
		!(history->states & MESSAGE_SCHEDULED && history->ring->scheduled))
		history->source = FROM_NOWHERE;
	if (history->source == FROM_SCHEDULED)
		rows_begin(&history->rows, history->ring->scheduled, "pkey", ForwardScanDirection,
				   history->snapshot,
				   EQ(SCHEDULED_PRODUCER, Int32GetDatum(history->ring->producer)));
	else if (history->source != FROM_NOWHERE)
		rows_begin(&history->rows, is_held ? history->ring->held : history->ring->released, "pkey",
				   ForwardScanDirection, history->snapshot,
				   EQ(HELD_PRODUCER, Int32GetDatum(history->ring->producer)),
				   GT(column, Int64GetDatum(range[0])), LE(column, Int64GetDatum(range[1])));
}

const HistoryEntry *
history_next(History *history)
{
	MemoryContext outer = MemoryContextSwitchTo(history->context);
	bool found = false;

	while (!found && history->source != FROM_NOWHERE)
	{
		const StoredMessage *stored;

		MemoryContextReset(history->entry_context);
		if (history->source == FROM_CHUNKS && (stored = next_stored(history)))
			found = describe_stored(history, stored);
		else if (history->source != FROM_CHUNKS && rows_next(&history->rows))
		{
			if (history->source == FROM_SCHEDULED)
				describe_scheduled(history, &history->rows.row);
			else
				describe_row(history, &history->rows);
			found = true;
		}
		else
			next_source(history);
		found = found && (history->entry.state & history->states);
	}
	MemoryContextSwitchTo(outer);
	return found ? &history->entry : NULL;
}

static bool
find(History *history, const uint8 *id)
{
	int producer = history->ring->producer;
	RowScan scan;

	if (history->ring->scheduled &&
		scheduled_find_id(&scan, history->ring->scheduled, history->snapshot, producer, id))
	{
		describe_scheduled(history, &scan.row);
		return true;
	}

	const StoredMessage *stored =
		reader_find(history->reader, history->ring, history->snapshot, id);

	if (stored && describe_stored(history, stored))
		return true;
	if (!held_find_id(&scan, history->ring->held, history->snapshot, producer, id) &&
		!held_find_id(&scan, history->ring->released, history->snapshot, producer, id))
		return false;
	describe_row(history, &scan);
	return true;
}

const HistoryEntry *
history_find(History *history, const uint8 *id)
{
	MemoryContext outer = MemoryContextSwitchTo(history->find_context);

	/* The reader's scans from the last call are in the memory that is freed here. */
	reader_end(history->reader);
	MemoryContextReset(history->find_context);
	MemoryContextReset(history->entry_context);

	bool found = find(history, id);

	MemoryContextSwitchTo(outer);
	return found ? &history->entry : NULL;
}

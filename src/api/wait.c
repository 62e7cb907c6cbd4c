/*
 * kproducer.flush and kproducer.wait check the outbox again after each receipt.  Each check takes a
 * new snapshot, whatever the isolation level, and no lock is kept while they sleep.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "api/arguments.h"
#include "serialize/outbox_row.h"
#include "outbox/held/held.h"
#include "outbox/read/reader.h"
#include "outbox/read/receipts.h"
#include "outbox/read/replay.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/write/stage.h"
#include "outbox/workers/state.h"
#include "pg/unix_time.h"

/* wait() does not report a hold at once, since the broker may still be creating the topic. */
#define HOLD_GRACE_MS 3000

typedef bool (*Check)(Ring *ring, void *argument);

static bool
check_once(Check check, int producer, void *argument)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	Ring *ring = ring_open(producer);

	PushCopiedSnapshot(GetLatestSnapshot());

	bool is_done = check(ring, argument);

	PopActiveSnapshot();
	ring_close(ring);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return is_done;
}

static bool
check_until(Check check, int producer, void *argument, TimestampTz deadline, bool hurry)
{
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot wait for messages during recovery"),
				errhint("Only the primary publishes, so wait there."));

	Slot *slot = slot_acquire(producer);
	bool is_done;

	ConditionVariablePrepareToSleep(&slot->progress);
	while (!(is_done = check_once(check, producer, argument)))
	{
		if (hurry)
			relay_hurry(slot);
		if (!slot_await_progress(slot, deadline))
			break;
	}
	ConditionVariableCancelSleep();
	return is_done;
}

/* What a flush waits for, of one producer. */
typedef struct Flush
{
	Bytes topic; /* null for all */
	int64 called_us;
	int64 last_committed;  /* the last position at the call, which bounds the held messages */
	int64 last_to_deliver; /* the last that had a pending message of the topic */
} Flush;

static int64
last_pending_position(Ring *ring, const Cursor *receipt, Bytes topic)
{
	Reader *reader = reader_create();
	Span span = {.last_position = FIRST_WRITER_POSITION - 1};
	int64 position = span.last_position; /* above the copies of any replay */
	const StoredMessage *stored;

	while (cursor_next_span(receipt, &cursor_of_everything, span.last_position, &span))
	{
		reader_seek(reader, ring, GetActiveSnapshot(), &span);
		while ((stored = reader_next(reader)))
			if (bytes_equal(stored->message.topic, topic))
				position = stored->address.position;
	}
	reader_end(reader);
	return position;
}

static bool
has_none_due(Ring *ring, void *argument)
{
	const Flush *flush = argument;

	return !scheduled_any_due(ring, GetActiveSnapshot(), flush->called_us, flush->topic);
}

static bool
find_last_positions(Ring *ring, void *argument)
{
	Flush *flush = argument;
	ChunkHeader header;
	Cursor receipt;

	receipts_last(ring, GetActiveSnapshot(), &receipt);

	int64 last = ring_last_transaction(ring, GetActiveSnapshot(), &header);

	flush->last_committed = flush->last_to_deliver = Max(last, receipt.high_water);
	if (!bytes_is_null(flush->topic))
		flush->last_to_deliver = last_pending_position(ring, &receipt, flush->topic);
	return true;
}

static bool
has_awaited_row(RowScan *scan, const Flush *flush)
{
	const Datum *values = scan->row.values;
	bool found = false;

	while (!found && rows_next(scan))
		found = DatumGetInt64(values[HELD_POSITION]) <= flush->last_committed &&
				(bytes_is_null(flush->topic) ||
				 bytes_equal(flush->topic, bytes_of_varlena(values[HELD_TOPIC])));
	rows_end(scan);
	return found;
}

/* A message that is released but not yet in a receipt may still come back. */
static bool
is_any_held(Ring *ring, const Flush *flush, const Cursor *receipt)
{
	Condition ours = EQ(HELD_PRODUCER, Int32GetDatum(ring->producer));
	RowScan scan;

	if (bytes_is_null(flush->topic))
		rows_begin(&scan, ring->held, "pkey", ForwardScanDirection, GetActiveSnapshot(), ours);
	else
		rows_begin(&scan, ring->held, "chain", ForwardScanDirection, GetActiveSnapshot(), ours,
				   EQ(HELD_TOPIC, varlena_of_bytes(flush->topic)));
	if (has_awaited_row(&scan, flush))
		return true;
	rows_begin(&scan, ring->released, "pkey", ForwardScanDirection, GetActiveSnapshot(), ours,
			   GT(RELEASED_NUMBER, Int64GetDatum(receipt->releases)));
	return has_awaited_row(&scan, flush);
}

/* This also waits for earlier positions that have committed since the call, which does no harm. */
static bool
is_flushed(Ring *ring, void *argument)
{
	const Flush *flush = argument;

	/* The copies commit as the request goes, so a snapshot taken after this sees them. */
	if (replay_is_requested(ring->producer))
		return false;
	PopActiveSnapshot();
	PushCopiedSnapshot(GetLatestSnapshot());

	bool is_pending = false;
	Span span = {.last_position = 0};
	Cursor receipt;

	receipts_last(ring, GetActiveSnapshot(), &receipt);
	while (!is_pending &&
		   cursor_next_span(&receipt, &cursor_of_everything, span.last_position, &span))
		is_pending =
			ring_first_transaction(ring, GetActiveSnapshot(), span.start.position,
								   Min(span.last_position, flush->last_to_deliver), NULL) != 0;
	return !is_pending && !is_any_held(ring, flush, &receipt);
}

PG_FUNCTION_INFO_V1(kproducer_flush);

/* The forms are (timeout, [topic,] producer). */
Datum
kproducer_flush(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = deadline_argument(fcinfo, 0);
	int64 called_us = unix_now_us();
	List *producers = producers_argument(fcinfo, PG_NARGS() - 1);
	Flush flushes[MAX_PRODUCERS_PER_DATABASE];
	Bytes topic = NULL_BYTES;
	ListCell *cell;

	if (PG_NARGS() == 3)
	{
		require_argument(fcinfo, 1, "topic");
		topic = bytes_of_varlena(PG_GETARG_DATUM(1));
		check_topic_name(topic);
	}
	foreach (cell, producers)
	{
		Flush *flush = &flushes[foreach_current_index(cell)];
		int producer = ((Producer *) lfirst(cell))->number;

		/* A scheduled message whose time has come counts, and must first get its position. */
		*flush = (Flush){topic, called_us};
		if (!check_until(has_none_due, producer, flush, deadline, true))
			PG_RETURN_BOOL(false);
		check_once(find_last_positions, producer, flush);
	}
	foreach (cell, producers)
		if (!check_until(is_flushed, ((Producer *) lfirst(cell))->number,
						 &flushes[foreach_current_index(cell)], deadline, true))
			PG_RETURN_BOOL(false);
	PG_RETURN_BOOL(true);
}

typedef struct Awaited
{
	const uint8 *id;
	const char *id_text;
	MemoryContext context;
	bool is_found;
	bool is_scheduled;
	char *held_error;
	bool retries_itself;
	Row result;
} Awaited;

static bool
has_outcome(Ring *ring, void *argument)
{
	Awaited *awaited = argument;
	History *history = history_open(ring, GetActiveSnapshot());
	const HistoryEntry *entry = history_find(history, awaited->id);
	MemoryContext outer = MemoryContextSwitchTo(awaited->context);
	bool is_done = entry == NULL || entry->state == MESSAGE_DELIVERED;

	awaited->is_found = entry != NULL;
	awaited->is_scheduled = entry && entry->state == MESSAGE_SCHEDULED;
	awaited->held_error = NULL;
	if (entry && entry->state == MESSAGE_DELIVERED)
		awaited->result =
			(Row){.values = {varlena_of_bytes(entry->message->topic),
							 Int32GetDatum(entry->partition), Int64GetDatum(entry->offset)},
				  .nulls = {false, entry->partition < 0, entry->offset < 0}};
	else if (entry && entry->state == MESSAGE_HELD)
	{
		awaited->held_error = visible_error(entry->error);
		awaited->retries_itself = entry->retries_itself;
		is_done =
			!entry->retries_itself ||
			TimestampDifferenceExceeds(entry->outcome_at, GetCurrentTimestamp(), HOLD_GRACE_MS);
	}
	MemoryContextSwitchTo(outer);
	history_close(history);
	return is_done;
}

static void
report_undelivered(const Awaited *awaited, bool is_done)
{
	if (awaited->held_error)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("message %s is held", awaited->id_text),
			errdetail_internal("%s", awaited->held_error),
			awaited->retries_itself
				? errhint("It is sent by itself once the cause is gone.")
				: errhint("Mend the cause and call kproducer.retry, or call kproducer.discard."));
	if (!is_done && awaited->is_scheduled)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for message %s", awaited->id_text),
				errdetail("The message is still scheduled."));
	if (!is_done)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for message %s", awaited->id_text),
				errdetail("The message is still pending, and will be sent."),
				errhint("kproducer.status shows why it has not left yet."));
	if (!awaited->is_found && stage_contains(awaited->id))
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg("cannot wait for message %s in the transaction that sent it", awaited->id_text),
			errhint("Commit first: nothing is published before that."));
	if (!awaited->is_found)
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("message %s is not in the outbox", awaited->id_text),
				errhint("Its transaction has not committed, it has been discarded, or it was "
						"delivered longer ago than history is retained."));
}

PG_FUNCTION_INFO_V1(kproducer_wait);

Datum
kproducer_wait(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 0, "id");

	TimestampTz deadline = deadline_argument(fcinfo, 1);
	Awaited awaited = {.id = PG_GETARG_UUID_P(0)->data,
					   .id_text =
						   DatumGetCString(DirectFunctionCall1(uuid_out, PG_GETARG_DATUM(0))),
					   .context = CurrentMemoryContext};
	bool is_done = true;
	TupleDesc descriptor;
	ListCell *cell;

	foreach (cell, producers_argument(fcinfo, 2))
	{
		is_done = check_until(has_outcome, ((Producer *) lfirst(cell))->number, &awaited, deadline,
							  false);
		if (awaited.is_found)
			break;
	}
	report_undelivered(&awaited, is_done);

	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(
		heap_form_tuple(BlessTupleDesc(descriptor), awaited.result.values, awaited.result.nulls));
}

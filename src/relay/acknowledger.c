/*
 * The worker that calls interceptors.on.acknowledgement.  It follows the receipts with a cursor of
 * its own, moved in the same transaction as the calls, so each call takes effect exactly once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "serialize/outbox_row.h"
#include "settings/functions/call.h"
#include "settings/producers.h"
#include "pg/compat.h"
#include "outbox/held/held.h"
#include "outbox/read/acknowledged.h"
#include "pg/catalog.h"
#include "outbox/read/receipts.h"
#include "relay/launcher.h"
#include "relay/worker.h"

#define ROUNDS_PER_TRANSACTION 16
#define MESSAGES_PER_CALL 1000
#define BYTES_PER_CALL ((int64) 8 * 1024 * 1024)
#define RECHECK_MS 1000

/* Consecutive messages whose topics have the same interceptors. */
typedef struct Batch
{
	MemoryContext context;
	TupleDesc descriptor;
	const char *setting;
	List *functions;
	Datum rows[MESSAGES_PER_CALL];
	int count;
	int64 bytes;
} Batch;

static Slot *slot;
static Oid extension;

static void
call_interceptors(Batch *batch)
{
	MemoryContext outer = MemoryContextSwitchTo(batch->context);
	Oid type = batch->descriptor->tdtypeid;
	ListCell *cell;

	if (batch->count > 0)
	{
		ArrayType *rows =
			construct_array(batch->rows, batch->count, type, -1, false, TYPALIGN_DOUBLE);

		foreach (cell, batch->functions)
		{
			PushActiveSnapshot(GetTransactionSnapshot());
			setting_function_call(lfirst(cell), (NullableDatum){PointerGetDatum(rows), false},
								  get_array_type(type));
			PopActiveSnapshot();
			CommandCounterIncrement();
		}
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(batch->context);
	batch->count = 0;
	batch->bytes = 0;
}

static void
add_message(Batch *batch, const Producer *producer, const HistoryEntry *entry)
{
	const Settings *settings = topic_settings(producer, entry->message->topic);
	List *functions = setting_functions(settings, SETTING_INTERCEPTORS_ON_ACKNOWLEDGEMENT);
	const char *setting = setting_text(settings, SETTING_INTERCEPTORS_ON_ACKNOWLEDGEMENT);
	Row row;

	if (functions == NIL)
		return;
	if (batch->count > 0 && (batch->count == MESSAGES_PER_CALL || batch->bytes >= BYTES_PER_CALL ||
							 strcmp(setting, batch->setting) != 0))
		call_interceptors(batch);

	MemoryContext outer = MemoryContextSwitchTo(batch->context);

	outbox_row(producer->name, entry, true, &row);

	HeapTuple tuple = heap_form_tuple(batch->descriptor, row.values, row.nulls);

	batch->setting = setting;
	batch->functions = functions;
	batch->rows[batch->count++] = HeapTupleGetDatum(tuple);
	batch->bytes += tuple->t_len;
	MemoryContextSwitchTo(outer);
}

static void
add_between(Batch *batch, const Producer *producer, History *history, const Cursor *from,
			const Cursor *to)
{
	const HistoryEntry *entry;

	history_seek_between(history, from, to);
	while ((entry = history_next(history)))
		add_message(batch, producer, entry);
}

/* Consumes the notes of messages that were held anew.  False if there were none. */
static bool
add_held_again(Batch *batch, const Producer *producer, History *history, int64 last_reported)
{
	Relation table = rows_open(HELD_AGAIN_TABLE, RowExclusiveLock);
	Cursor before;
	Cursor after;
	RowScan scan;

	/* These two will differ by just one held message. */
	cursor_copy(&before, &cursor_of_nothing);
	cursor_copy(&after, &cursor_of_nothing);
	rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(0, Int32GetDatum(producer->number)));
	while (rows_next(&scan))
	{
		int64 number = DatumGetInt64(scan.row.values[1]);
		bool is_repeat = number == after.holds;

		rows_delete_current(&scan);
		before.holds = number - 1;
		after.holds = number;
		/* A later one is reported from its receipt, as it is by then. */
		if (number <= last_reported && !is_repeat)
			add_between(batch, producer, history, &before, &after);
	}
	rows_end(&scan);
	table_close(table, NoLock);
	return after.holds > 0;
}

/* False if there was nothing to report. */
static bool
acknowledge(const Producer *producer, Ring *ring, History *history, const Cursor *from)
{
	Batch *batch = palloc0(sizeof(Batch));
	bool has_rounds = history_receipt(history)->round > from->round;
	Cursor to;

	batch->context = AllocSetContextCreate(CurrentMemoryContext, "kproducer acknowledged",
										   ALLOCSET_DEFAULT_SIZES);
	batch->descriptor =
		lookup_rowtype_tupdesc_copy(get_rel_type_id(extension_relation("outbox")), -1);
	if (has_rounds)
	{
		receipts_from(ring, GetActiveSnapshot(), from->round + ROUNDS_PER_TRANSACTION, &to);
		add_between(batch, producer, history, from, &to);
	}

	bool has_notes = add_held_again(batch, producer, history, from->holds);

	call_interceptors(batch);
	if (has_rounds)
		acknowledged_advance(slot->producer, &to);
	return has_rounds || has_notes;
}

/* False if there was nothing new. */
static bool
take_step(uint64 requests)
{
	Cursor from;

	extension_lock(extension);
	if (get_extension_oid(EXTENSION_NAME, true) != extension)
		proc_exit(0);

	const Producer *producer = producer_by_number(slot->producer);

	if (producer == NULL || !acknowledged_read(slot->producer, &from))
		worker_decline(requests);

	Ring *ring = ring_open(slot->producer);
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	History *history = history_open(ring, snapshot);

	PushActiveSnapshot(snapshot);

	bool has_news = acknowledge(producer, ring, history, &from);

	PopActiveSnapshot();
	history_close(history);
	UnregisterSnapshot(snapshot);
	ring_close(ring);
	return has_news;
}

static void
prepare(Slot *its_slot)
{
	slot = its_slot;
	extension = get_extension_oid(EXTENSION_NAME, false);
}

static void
run(void)
{
	for (;;)
	{
		uint64 requests = worker_state(slot, WORKER_ACKNOWLEDGER).requests;

		ResetLatch(MyLatch);
		worker_handle_signals();
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		pgstat_report_activity(STATE_RUNNING, "calling acknowledgement interceptors");

		bool had_news = take_step(requests);

		CommitTransactionCommand();
		worker_succeeded();
		pgstat_report_stat(false);
		pgstat_report_activity(STATE_IDLE, NULL);
		if (!had_news)
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RECHECK_MS,
							 extension_wait_event("KproducerAcknowledgerIdle"));
	}
}

void
kproducer_acknowledger_main(Datum slot_number)
{
	worker_main(slot_at(DatumGetInt32(slot_number)), WORKER_ACKNOWLEDGER, prepare, run);
}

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

#include "api/outbox_row.h"
#include "settings/functions/call.h"
#include "settings/producers.h"
#include "pg/compat.h"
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
acknowledge(const Producer *producer, History *history, const Cursor *from, const Cursor *to)
{
	Batch *batch = palloc0(sizeof(Batch));
	const HistoryEntry *entry;

	batch->context = AllocSetContextCreate(CurrentMemoryContext, "kproducer acknowledged",
										   ALLOCSET_DEFAULT_SIZES);
	batch->descriptor =
		lookup_rowtype_tupdesc_copy(get_rel_type_id(extension_relation("outbox")), -1);
	history_seek_settled(history, from, to);
	while ((entry = history_next(history)))
		add_message(batch, producer, entry);
	call_interceptors(batch);
}

/* False if there was nothing new. */
static bool
take_step(uint64 requests)
{
	Cursor from;
	Cursor to;

	extension_lock(extension);
	if (get_extension_oid(EXTENSION_NAME, true) != extension)
		proc_exit(0);

	const Producer *producer = producer_by_number(slot->producer);

	if (producer == NULL || !acknowledged_read(slot->producer, &from))
		worker_decline(requests);

	Ring *ring = ring_open(slot->producer);
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	History *history = history_open(ring, snapshot);
	bool has_news = history_receipt(history)->round > from.round;

	if (has_news)
	{
		PushActiveSnapshot(snapshot);
		receipts_from(ring, snapshot, from.round + ROUNDS_PER_TRANSACTION, &to);
		acknowledge(producer, history, &from, &to);
		acknowledged_advance(slot->producer, &to);
		PopActiveSnapshot();
	}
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
		uint64 requests = roster_post(slot, WORKER_ACKNOWLEDGER).requests;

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

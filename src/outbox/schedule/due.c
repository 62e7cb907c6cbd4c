/*
 * The relay remembers its place in the schedule.  So it reads nothing until that place is due, and
 * does not go over the rows that it has deleted, which an old snapshot can keep in the index.
 *
 * Two things move the place back:
 *
 * - A writer notes its first key in the slot, after its rows are in and before it commits.
 * - A row that an open transaction is adding or cancelling is skipped, until that transaction ends.
 *
 * Both are checked after the snapshot is taken.  So the place is never past a row that the snapshot
 * shows, and messages that are due together leave in order.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "format/message_id.h"
#include "outbox/disk.h"
#include "outbox/schedule/due.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/store_server.h"
#include "outbox/write/stage.h"
#include "pg/unix_time.h"

/* Other messages wait while a batch is moved, which takes some milliseconds. */
#define BATCH_ROWS 8192
#define BATCH_BYTES ((int64) 4 * 1024 * 1024)

/* Most time-outs are cancelled, so looking far ahead would mostly pass over deleted rows. */
#define LOOK_AHEAD_US (10 * USECS_PER_SEC)

#define OPEN_TRANSACTION_POLL_US 20000
#define RETRY_US USECS_PER_SEC

typedef struct Skipped
{
	TransactionId by; /* a top-level transaction, so there are no more of these than sessions */
	ScheduleKey first;
} Skipped;

typedef struct Batch
{
	Ring *ring;
	int64 now;
	MemoryContext per_row;
	int rows;
	ScheduleKey next;
	IdRun *runs;
	int run_count;
} Batch;

static ScheduleKey place;
static List *skipped;
static int64 recheck_at; /* for those */
static int64 retry_at;	 /* after a failure */

void
due_start_over(void)
{
	place = START_OF_SCHEDULE;
	list_free_deep(skipped);
	skipped = NIL;
}

static void
go_back_for_new_rows(Slot *slot)
{
	SpinLockAcquire(&slot->mutex);
	place = earlier_key(place, slot->first_newly_scheduled);
	slot->first_newly_scheduled = END_OF_SCHEDULE;
	SpinLockRelease(&slot->mutex);
}

static void
go_back_for_ended_transactions(void)
{
	ListCell *cell;

	foreach (cell, skipped)
	{
		Skipped *entry = lfirst(cell);

		if (TransactionIdIsInProgress(entry->by))
			continue;
		place = earlier_key(place, entry->first);
		skipped = foreach_delete_current(skipped, cell);
		pfree(entry);
	}
}

static void
skip(ScheduleKey key, TransactionId xid)
{
	TransactionId by = SubTransGetTopmostTransaction(xid);
	ListCell *cell;

	foreach (cell, skipped)
	{
		Skipped *entry = lfirst(cell);

		if (entry->by == by)
		{
			entry->first = earlier_key(entry->first, key);
			return;
		}
	}

	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	Skipped *entry = palloc(sizeof(Skipped));

	*entry = (Skipped){by, key};
	skipped = lappend(skipped, entry);
	MemoryContextSwitchTo(outer);
}

static int64
staged_bytes(int producer)
{
	return spool_size(stage_spool(producer)).bytes;
}

static void
stage_row(Batch *batch, const Row *row)
{
	int producer = batch->ring->producer;
	int32 chunk = (int32) (staged_bytes(producer) / PAYLOAD_SIZE);
	IdRun *run = &batch->runs[Max(batch->run_count - 1, 0)];
	MemoryContext outer = MemoryContextSwitchTo(batch->per_row);
	Message message;

	scheduled_decode(row, &message);
	stage_copy(producer, &message);
	MemoryContextSwitchTo(outer);

	int64 serial = message_id_serial(message.id);

	if (batch->run_count > 0 && run->chunk == chunk && run->first_serial + run->length == serial)
		run->length++;
	else
		batch->runs[batch->run_count++] = (IdRun){serial, 1, chunk};
	MemoryContextReset(batch->per_row);
}

/* False if the batch ends before this row. */
static bool
take_row(Batch *batch, RowScan *scan)
{
	const Datum *values = scan->row.values;
	ScheduleKey key = {DatumGetInt64(values[SCHEDULED_DELIVER_US]),
					   DatumGetInt64(values[SCHEDULED_POSITION]),
					   DatumGetInt64(values[SCHEDULED_ORDINAL])};
	TransactionId deleter;

	if (key.deliver_us > batch->now || batch->rows == BATCH_ROWS ||
		staged_bytes(batch->ring->producer) >= BATCH_BYTES)
	{
		batch->next = key;
		return false;
	}
	batch->rows++;
	if (!table_tuple_satisfies_snapshot(scan->table, scan->scan->slot, GetActiveSnapshot()))
		skip(key, HeapTupleHeaderGetRawXmin(scan->tuple->t_data));
	else if (rows_try_delete_current(scan, &deleter))
		stage_row(batch, &scan->row);
	else if (TransactionIdIsValid(deleter))
		skip(key, deleter);
	return true;
}

/* An index scan can start at one inequality only, so going on from a key takes three. */
static void
take_rows(Batch *batch)
{
	Relation table = rows_open(SCHEDULED_TABLE, RowExclusiveLock);
	Datum time = Int64GetDatum(place.deliver_us);
	Condition ours = EQ(SCHEDULED_PRODUCER, Int32GetDatum(batch->ring->producer));
	const struct
	{
		int count;
		Condition conditions[4];
	} scans[] = {{4,
				  {ours, EQ(SCHEDULED_DELIVER_US, time),
				   EQ(SCHEDULED_POSITION, Int64GetDatum(place.position)),
				   GE(SCHEDULED_ORDINAL, Int64GetDatum(place.ordinal))}},
				 {3,
				  {ours, EQ(SCHEDULED_DELIVER_US, time),
				   GT(SCHEDULED_POSITION, Int64GetDatum(place.position))}},
				 {3,
				  {ours, GT(SCHEDULED_DELIVER_US, time),
				   LT(SCHEDULED_DELIVER_US, Int64GetDatum(batch->next.deliver_us))}}};
	bool goes_on = true;
	SnapshotData dirty;

	InitDirtySnapshot(dirty);
	for (size_t i = 0; i < lengthof(scans) && goes_on; i++)
	{
		RowScan scan;

		rows_begin_array(&scan, table, "pkey", ForwardScanDirection, &dirty, scans[i].conditions,
						 scans[i].count);
		while (goes_on && rows_next(&scan))
			goes_on = take_row(batch, &scan);
		rows_end(&scan);
	}
	table_close(table, NoLock);
}

static void
move_batch(Store *store, int64 now)
{
	store_begin(store);
	go_back_for_new_rows(store->slot);
	go_back_for_ended_transactions();
	recheck_at = now + OPEN_TRANSACTION_POLL_US;
	if (place.deliver_us > now)
	{
		store_commit(store);
		return;
	}

	Batch batch = {.ring = store->open.ring,
				   .now = now,
				   .per_row = AllocSetContextCreate(CurrentMemoryContext, "kproducer due",
													ALLOCSET_DEFAULT_SIZES),
				   .next = {now + LOOK_AHEAD_US},
				   .runs = palloc(BATCH_ROWS * sizeof(IdRun))};

	take_rows(&batch);

	/* What is left of a full disk is for receipts, which let retention make room. */
	if (batch.run_count > 0 && disk_is_full())
		ereport(ERROR, errcode(ERRCODE_DISK_FULL), errmsg("the disk is full"));
	if (batch.run_count > 0)
		id_index_add_runs(store->producer, store->slot->segment, stage_write_now(store->producer),
						  batch.runs, batch.run_count);
	store_commit(store);
	place = batch.next;
}

static const char *
try_moving_batch(Store *store, int64 now)
{
	static char problem[1024];
	MemoryContext context = CurrentMemoryContext;

	problem[0] = '\0';
	PG_TRY();
	{
		move_batch(store, now);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);

		ErrorData *error = CopyErrorData();

		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
			PG_RE_THROW();
		FlushErrorState();
		store_abort(store);
		snprintf(problem, sizeof(problem), "could not send the scheduled messages that are due: %s",
				 error->message);
		FreeErrorData(error);
		retry_at = now + RETRY_US;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return problem[0] != '\0' ? problem : NULL;
}

static int64
next_move_at(void)
{
	return Max(retry_at, skipped ? Min(place.deliver_us, recheck_at) : place.deliver_us);
}

int64
due_move(Store *store, const char **problem)
{
	int64 now = unix_now_us();

	host_assert(store->open.ring == NULL);
	go_back_for_new_rows(store->slot);
	*problem = next_move_at() <= now ? try_moving_batch(store, now) : NULL;
	now = unix_now_us();
	return Max(next_move_at(), now) - now;
}

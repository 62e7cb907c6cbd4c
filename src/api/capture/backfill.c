/* CALL kproducer.backfill(): takes a table's leaves in turn, and commits after each chunk. */
#include "postgres.h"

#include "access/table.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "capture/backfill.h"
#include "capture/rows.h"
#include "capture/state/review.h"

#define NOTICE_INTERVAL_MS 10000
#define DEFAULT_CHUNK_SIZE 5000
#define CHUNKS_PER_SECOND 10 /* under a limited rate */

static void
check_may_read_all(Oid table)
{
	if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security would hide rows of table %s from the backfill",
					   table_sql_name(table)),
				errhint("Call it as a role with BYPASSRLS."));
}

/* Finds the leaf with the next OID.  It locks only that one, since a table may have thousands. */
static Oid
lock_next_leaf(Oid table, Oid from)
{
	List *leaves = leaves_of(table, NoLock);
	ListCell *cell;

	foreach (cell, leaves)
	{
		if (lfirst_oid(cell) < from)
			continue;
		LockRelationOid(lfirst_oid(cell), RowShareLock);
		if (get_rel_name(lfirst_oid(cell)) != NULL)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

typedef struct Backfill
{
	Oid table; /* the captured table, or one of its partitions */
	bool may_commit;
	int chunk_size;
	int rows_per_second; /* 0 for no limit */
	bool restart;
	char *condition; /* or NULL */

	bool begun;
	TimestampTz noticed_at;
	int64 sent_in_step;
	Progress partial; /* under a condition; it is not stored, since it mends nothing */
} Backfill;

static void
report_progress(Backfill *backfill, const Progress *progress)
{
	if (backfill->begun && !TimestampDifferenceExceeds(backfill->noticed_at, GetCurrentTimestamp(),
													   NOTICE_INTERVAL_MS))
		return;
	ereport(NOTICE, errmsg("backfill of %s goes on after " INT64_FORMAT " rows",
						   table_sql_name(backfill->table), progress->sent));
	backfill->noticed_at = GetCurrentTimestamp();
	backfill->begun = true;
}

/* Locks the table, and gives the nearest capture that its rows belong to. */
static const Definition *
lock_for_step(Oid table)
{
	List *definitions = definitions_over(table);
	Oid captured = definitions != NIL ? ((Definition *) linitial(definitions))->table : table;

	lock_owned_table(captured, RowShareLock);
	LockRelationOid(table, RowShareLock);
	check_may_read_all(captured);

	const Definition *definition = definition_of_captured(captured);

	if (faults_of(captured, FAULT_KEY) != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot backfill table %s while nothing enforces its key",
					   table_sql_name(captured)),
				errhint("kproducer.captures shows what to do."));
	return definition;
}

static List *
faults_to_mend(const Definition *definition, Oid table)
{
	List *faults = faults_of(definition->table, FAULT_UNSENT_ROWS);
	ListCell *cell;

	foreach (cell, faults)
		if (table != definition->table && ((Fault *) lfirst(cell))->partition != table)
			faults = foreach_delete_current(faults, cell);
	return faults;
}

static int64
sum_of_ids(List *faults)
{
	uint64 sum = 0;
	ListCell *cell;

	foreach (cell, faults)
		sum += ((Fault *) lfirst(cell))->id;
	return (int64) sum;
}

static void
send_next_chunk(Backfill *backfill, const Definition *definition, Progress *progress)
{
	Oid leaf = lock_next_leaf(backfill->table, progress->leaf);
	int64 sent_before = progress->sent;

	report_progress(backfill, progress);
	if (OidIsValid(leaf))
		backfill_leaf(definition, leaf, progress, backfill->may_commit ? backfill->chunk_size : 0,
					  backfill->condition);
	else
		progress->finished_at = GetCurrentTimestamp();
	progress->steps++;
	backfill->sent_in_step = progress->sent - sent_before;
}

/*
 * True when the backfill is complete.  A step whose progress cannot be stored is taken again.  It
 * mends only the faults that were there when it began, so a new one makes it start again.
 */
static bool
take_step(Backfill *backfill)
{
	Oid table = backfill->table;
	Progress loaded;
	ListCell *cell;

	progress_wait(table);

	const Definition *definition = lock_for_step(table);

	if (backfill->condition != NULL)
	{
		send_next_chunk(backfill, definition, &backfill->partial);
		return backfill->partial.finished_at != 0;
	}
	if (!backfill->begun)
		review_capture(definition->table, (Scope){InvalidOid});

	List *faults = faults_to_mend(definition, table);
	bool has_progress = progress_load(table, &loaded);

	if (has_progress && backfill->begun && loaded.finished_at != 0)
		return true;
	if (!has_progress || loaded.faults != sum_of_ids(faults) ||
		(!backfill->begun && (backfill->restart || loaded.finished_at != 0)))
	{
		backfill->begun =
			progress_advance(NULL, &(Progress){table, .started_at = GetCurrentTimestamp(),
											   .faults = sum_of_ids(faults)});
		return false;
	}

	Progress next = loaded;

	send_next_chunk(backfill, definition, &next);
	if (!progress_advance(&loaded, &next) || next.finished_at == 0)
		return false;
	foreach (cell, faults)
		fault_clear(definition->table, lfirst(cell));
	return true;
}

/* Chunks run in READ COMMITTED: at a stricter level, row locks cause serialization failures. */
static void
commit_chunk(void)
{
	SPI_commit();
	set_config_option("transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_LOCAL, true, 0, false);
}

/* Between transactions, so that it holds no lock or snapshot. */
static void
keep_to_rate(const Backfill *backfill, TimestampTz step_began)
{
	TimestampTz due =
		step_began + backfill->sent_in_step * USECS_PER_SEC / backfill->rows_per_second;

	while (GetCurrentTimestamp() < due)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due),
				  extension_wait_event("KproducerBackfill"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* The caller has connected to SPI. */
static void
run(Backfill backfill)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext steps[2];

	/* The progress of one step is read by the next, so two contexts take turns. */
	for (size_t i = 0; i < lengthof(steps); i++)
		steps[i] = AllocSetContextCreate(caller, "backfill", ALLOCSET_DEFAULT_SIZES);
	backfill.noticed_at = GetCurrentTimestamp();
	backfill.begun = backfill.condition != NULL;
	if (backfill.rows_per_second > 0)
		backfill.chunk_size =
			Min(backfill.chunk_size, Max(backfill.rows_per_second / CHUNKS_PER_SECOND, 1));

	TimestampTz began = 0;

	for (bool complete = false, odd = false; !complete; odd = !odd)
	{
		if (backfill.may_commit)
			commit_chunk();
		if (backfill.rows_per_second > 0)
			keep_to_rate(&backfill, began);
		began = GetCurrentTimestamp();
		backfill.sent_in_step = 0;
		MemoryContextReset(steps[odd]);
		MemoryContextSwitchTo(steps[odd]);
		PushActiveSnapshot(GetTransactionSnapshot());
		complete = take_step(&backfill);
		PopActiveSnapshot();
	}

	/* What the caller does next gets a transaction at its own isolation level. */
	if (backfill.may_commit)
		SPI_commit();
	MemoryContextSwitchTo(caller);
	for (size_t i = 0; i < lengthof(steps); i++)
		MemoryContextDelete(steps[i]);
}

static Backfill
begin_call(FunctionCallInfo fcinfo, int rate_argument)
{
	Backfill backfill = {.may_commit = !castNode(CallContext, fcinfo->context)->atomic,
						 .chunk_size = DEFAULT_CHUNK_SIZE};

	PreventCommandIfReadOnly("kproducer.backfill()");

	/* The procedure of 0.1.0 has fewer arguments. */
	if (rate_argument < PG_NARGS() && !PG_ARGISNULL(rate_argument))
	{
		backfill.rows_per_second = PG_GETARG_INT32(rate_argument);
		if (backfill.rows_per_second < 1)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("rows_per_second must be at least 1, not %d", backfill.rows_per_second));
		if (!backfill.may_commit)
			ereport(
				ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("a backfill at a limited rate cannot run inside a transaction"),
				errdetail(
					"Writers would wait for it, and all its messages would go at once on commit."));
	}
	SPI_connect_ext(backfill.may_commit ? SPI_OPT_NONATOMIC : 0);
	return backfill;
}

static char *
checked_condition(Oid table, const char *text)
{
	PushActiveSnapshot(GetTransactionSnapshot());

	Definition holder = {lock_for_step(table)->table};
	Relation relation = table_open(holder.table, NoLock);

	condition_define(&holder, relation, text);
	table_close(relation, NoLock);
	PopActiveSnapshot();
	return holder.condition;
}

PG_FUNCTION_INFO_V1(kproducer_backfill);

Datum
kproducer_backfill(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("tbl, chunk_size and restart cannot be null"));
	if (PG_GETARG_INT32(1) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("chunk_size must be at least 1, not %d", PG_GETARG_INT32(1)));

	Backfill backfill = begin_call(fcinfo, 4);

	backfill.table = PG_GETARG_OID(0);
	backfill.chunk_size = PG_GETARG_INT32(1);
	backfill.restart = PG_GETARG_BOOL(2);
	if (PG_NARGS() > 3 && !PG_ARGISNULL(3))
		backfill.condition =
			checked_condition(backfill.table, TextDatumGetCString(PG_GETARG_DATUM(3)));
	run(backfill);
	SPI_finish();
	PG_RETURN_VOID();
}

/* The table, or else the partitions that have unsent rows. */
static List *
parts_to_backfill(const Definition *definition)
{
	List *faults = faults_of(definition->table, FAULT_UNSENT_ROWS);
	List *parts = NIL;
	ListCell *cell;

	foreach (cell, faults)
	{
		Oid part = fault_backfill_target(definition, lfirst(cell));

		if (part == definition->table)
			return list_make1_oid(part);
		parts = list_append_unique_oid(parts, part);
	}
	return parts;
}

static List *
all_parts_to_backfill(void)
{
	List *definitions = all_definitions();
	List *all = NIL;
	ListCell *cell;

	foreach (cell, definitions)
	{
		const Definition *definition = lfirst(cell);
		List *parts = parts_to_backfill(definition);
		bool is_owner = has_privs_of_role(GetUserId(), table_owner(definition->table));

		if (parts == NIL || (is_owner && faults_of(definition->table, FAULT_KEY) == NIL))
			all = list_concat(all, parts);
		else
			ereport(WARNING, errmsg("skipping table %s", table_sql_name(definition->table)),
					is_owner ? errdetail("Nothing enforces its key.")
							 : errdetail("Only its owner can backfill it."));
	}
	return all;
}

PG_FUNCTION_INFO_V1(kproducer_backfill_all);

Datum
kproducer_backfill_all(PG_FUNCTION_ARGS)
{
	Backfill backfill = begin_call(fcinfo, 0);

	PushActiveSnapshot(GetTransactionSnapshot());

	List *parts = all_parts_to_backfill();
	ListCell *cell;

	PopActiveSnapshot();
	foreach (cell, parts)
	{
		backfill.table = lfirst_oid(cell);
		if (definitions_over(backfill.table) != NIL)
			run(backfill);
	}
	SPI_finish();
	PG_RETURN_VOID();
}

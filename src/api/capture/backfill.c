/* CALL kproducer.backfill(): takes a table's leaves in turn, and commits after each chunk. */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "capture/backfill.h"
#include "capture/rows.h"

#define NOTICE_INTERVAL_MS 10000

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
	Oid table;
	int chunk_size; /* 0 for a whole leaf */
	bool restart;
	bool begun;
	TimestampTz noticed_at;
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

/* True when the backfill is complete.  A step whose progress cannot be stored is taken again. */
static bool
take_step(Backfill *backfill)
{
	Oid table = backfill->table;
	Progress loaded;

	progress_wait(table);
	lock_owned_table(table, RowShareLock);
	check_may_read_all(table);

	const Definition *definition = definition_of_captured(table);

	if (!progress_load(table, &loaded) ||
		(!backfill->begun && (backfill->restart || loaded.finished_at != 0)))
	{
		backfill->begun =
			progress_advance(NULL, &(Progress){table, .started_at = GetCurrentTimestamp()});
		return false;
	}
	if (loaded.finished_at != 0)
		return true;
	report_progress(backfill, &loaded);

	Progress next = loaded;
	Oid leaf = lock_next_leaf(table, loaded.leaf);

	if (OidIsValid(leaf))
		backfill_leaf(definition, leaf, &next, backfill->chunk_size);
	else
		next.finished_at = GetCurrentTimestamp();
	next.steps++;
	return progress_advance(&loaded, &next) && next.finished_at != 0;
}

/* Chunks run in READ COMMITTED: at a stricter level, row locks cause serialization failures. */
static void
commit_chunk(void)
{
	SPI_commit();
	set_config_option("transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_LOCAL, true, 0, false);
}

PG_FUNCTION_INFO_V1(kproducer_backfill);

Datum
kproducer_backfill(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the arguments of kproducer.backfill() cannot be null"));
	if (PG_GETARG_INT32(1) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("chunk_size must be at least 1, not %d", PG_GETARG_INT32(1)));
	PreventCommandIfReadOnly("kproducer.backfill()");

	bool may_commit = !castNode(CallContext, fcinfo->context)->atomic;
	Backfill backfill = {PG_GETARG_OID(0), may_commit ? PG_GETARG_INT32(1) : 0, PG_GETARG_BOOL(2),
						 .noticed_at = GetCurrentTimestamp()};

	SPI_connect_ext(may_commit ? SPI_OPT_NONATOMIC : 0);

	MemoryContext step =
		AllocSetContextCreate(CurrentMemoryContext, "backfill", ALLOCSET_DEFAULT_SIZES);

	for (bool complete = false; !complete;)
	{
		if (may_commit)
			commit_chunk();
		MemoryContextReset(step);
		MemoryContextSwitchTo(step);
		PushActiveSnapshot(GetTransactionSnapshot());
		complete = take_step(&backfill);
		PopActiveSnapshot();
	}

	/* What the caller does next gets a transaction at its own isolation level. */
	if (may_commit)
		SPI_commit();
	SPI_finish();
	PG_RETURN_VOID();
}

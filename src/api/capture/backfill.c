/*
 * CALL kproducer.backfill(): a message for each present row, while writers carry on.
 *
 * It walks a unique index, a transaction to a chunk.  Each row is share-locked until its chunk
 * commits, so any change to it is published either before it was read or after it.  A row that
 * appears behind the walk is published by its trigger.  Only the first row of a chunk is waited
 * for: holding no row while it waits, the backfill cannot deadlock with a writer over rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "pg/owner.h"
#include "capture/progress.h"
#include "capture/rows.h"
#include "serialize/text.h"

#define MAX_CHUNK_MS 100
#define ROWS_BETWEEN_CLOCK_READINGS 64
#define NOTICE_INTERVAL_MS 10000

/* One chunk of one leaf. */
typedef struct Walk
{
	const CapturedTable *table;
	Relation relation;
	Relation index;
	Progress *progress;
	int limit;
	int visited;
	TimestampTz began;
	TupleTableSlot *slot;
	MemoryContext scratch;
	ItemPointerData last_row;
} Walk;

static const SqlType *
index_column_type(const Walk *walk, int column, int *attribute)
{
	*attribute = walk->index->rd_index->indkey.values[column];
	return sql_type(TupleDescAttr(walk->table->desc, *attribute - 1)->atttypid);
}

/* As the owner, since reading a composite runs the checks of any domain inside it. */
static void
parse_last_key(const Walk *walk, Datum *values)
{
	Caller caller = become_role(walk->relation->rd_rel->relowner);

	for (int i = 0; i < list_length(walk->progress->last_key); i++)
	{
		int attribute;
		Oid input;
		Oid parameter;

		getTypeInputInfo(index_column_type(walk, i, &attribute)->base, &input, &parameter);
		values[i] =
			OidInputFunctionCall(input, list_nth(walk->progress->last_key, i), parameter, -1);
	}
	resume_caller(caller);
}

static void
remember_last_key(Walk *walk)
{
	Caller caller = become_role(GetUserId());

	if (!table_tuple_fetch_row_version(walk->relation, &walk->last_row, SnapshotAny, walk->slot))
		elog(ERROR, "could not fetch a row of \"%s\"", RelationGetRelationName(walk->relation));
	walk->progress->last_key = NIL;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(walk->index); i++)
	{
		int attribute;
		bool isnull;
		const SqlType *type = index_column_type(walk, i, &attribute);
		Datum text =
			call_in_fixed_style(type->output, slot_getattr(walk->slot, attribute, &isnull));

		walk->progress->last_key = lappend(walk->progress->last_key, DatumGetCString(text));
	}
	resume_caller(caller);
}

/* False if the chunk is to end before this row. */
static bool
visit(Walk *walk, ItemPointerData row)
{
	if (walk->visited >= walk->limit ||
		(walk->visited % ROWS_BETWEEN_CLOCK_READINGS == 1 &&
		 TimestampDifferenceExceeds(walk->began, GetCurrentTimestamp(), MAX_CHUNK_MS)))
		return false;

	TM_Result result =
		lock_row(walk->relation, row, GetActiveSnapshot(), walk->slot, walk->visited == 0);

	if (result == TM_WouldBlock)
		return false;
	if (result == TM_Ok)
		walk->progress->sent +=
			send_stored_row(walk->table, walk->slot, OP_BACKFILL, walk->scratch);
	walk->last_row = row;
	walk->visited++;
	CHECK_FOR_INTERRUPTS();
	return true;
}

/* After (a, b) come the rows with the same a and a greater b, and then those with a greater a. */
static bool
walk_to_end(Walk *walk)
{
	Datum last_key[INDEX_MAX_KEYS];
	int count = list_length(walk->progress->last_key);
	HeapTuple tuple;

	parse_last_key(walk, last_key);
	do
	{
		SysScanDesc scan = begin_index_range(walk->relation, walk->index, GetActiveSnapshot(),
											 last_key, count, BTGreaterStrategyNumber);

		do
			tuple = systable_getnext_ordered(scan, ForwardScanDirection);
		while (tuple != NULL && visit(walk, tuple->t_self));
		systable_endscan_ordered(scan);
	} while (tuple == NULL && --count > 0);
	return tuple == NULL;
}

static bool
send_chunk(const CapturedTable *table, Relation relation, Oid index, Progress *progress, int limit)
{
	Walk walk = {
		.table = table,
		.relation = relation,
		.index = index_open(index, AccessShareLock),
		.progress = progress,
		.limit = limit,
		.began = GetCurrentTimestamp(),
		.slot = table_slot_create(relation, NULL),
		.scratch =
			AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES),
	};

	if (progress->leaf != table->relation || progress->index != index)
		progress->last_key = NIL;
	progress->leaf = table->relation;
	progress->index = index;
	PushActiveSnapshot(GetLatestSnapshot());

	bool done = walk_to_end(&walk);

	if (!done)
		remember_last_key(&walk);
	ExecDropSingleTupleTableSlot(walk.slot);
	PopActiveSnapshot();
	index_close(walk.index, NoLock);
	return done;
}

static void
advance_in_leaf(const Definition *definition, Oid leaf, Progress *progress, int limit)
{
	Relation relation = table_open(leaf, NoLock);
	const CapturedTable *table = captured_table(relation, definition->trigger_name);
	Oid index = table != NULL ? find_walkable_index(relation, &table->key_index) : InvalidOid;
	bool done = true;

	if (OidIsValid(index) && limit > 0)
		done = send_chunk(table, relation, index, progress, limit);
	else if (table != NULL)
	{
		/* Messages without a key have no order to keep. */
		if (table->key->count > 0)
		{
			ereport(NOTICE,
					errmsg("writers to table %s wait for this backfill", table_sql_name(leaf)),
					limit > 0 ? errdetail("It has no unique index on NOT NULL columns to walk.")
							  : errdetail("Inside a transaction it cannot commit chunk by chunk."));
			LockRelationOid(leaf, ShareLock);
		}
		progress->sent += send_every_row(table, relation, OP_BACKFILL);
	}
	if (done)
	{
		progress->leaf = leaf + 1;
		progress->last_key = NIL;
	}
	table_close(relation, NoLock);
}

static void
check_may_read_all(Oid table)
{
	if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security would hide rows of table %s from the backfill",
					   table_sql_name(table)),
				errhint("Call it as a role with BYPASSRLS."));
}

/* Only that leaf is locked, since a table may have thousands. */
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
		advance_in_leaf(definition, leaf, &next, backfill->chunk_size);
	else
		next.finished_at = GetCurrentTimestamp();
	next.steps++;
	return progress_advance(&loaded, &next) && next.finished_at != 0;
}

/* Under a stricter level the locks would raise serialization failures, ours and the writers'. */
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

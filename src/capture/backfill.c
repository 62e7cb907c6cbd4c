/*
 * Sending a message for each row that a table or partition has, while writers carry on.
 *
 * It walks a unique index, a transaction to a chunk.  Each row is share-locked until its chunk
 * commits, so any change to it is published either before it was read or after it.  A row that
 * appears behind the walk is published by its trigger.  Only the first row of a chunk is waited
 * for: holding no row while it waits, the backfill cannot deadlock with a writer over rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/backfill.h"
#include "capture/rows.h"
#include "pg/owner.h"
#include "serialize/text.h"

#define MAX_CHUNK_MS 100
#define ROWS_BETWEEN_CLOCK_READINGS 64

/* The scan of one chunk of one leaf: a partition, or a table that has none. */
typedef struct Walk
{
	const CapturedTable *table;
	Relation relation;
	Relation index;
	Progress *progress;
	const RowFilter *only;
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
	Caller caller = become_role_in_fixed_style(walk->relation->rd_rel->relowner);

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
	Caller caller = become_role_in_fixed_style(GetUserId());

	host_assert(walk->visited > 0);
	if (!table_tuple_fetch_row_version(walk->relation, &walk->last_row, SnapshotAny, walk->slot))
		elog(ERROR, "could not fetch a row of \"%s\"", RelationGetRelationName(walk->relation));
	walk->progress->last_key = NIL;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(walk->index); i++)
	{
		int attribute;
		bool isnull;
		const SqlType *type = index_column_type(walk, i, &attribute);
		Datum value = slot_getattr(walk->slot, attribute, &isnull);

		host_assert(!isnull);
		walk->progress->last_key = lappend(
			walk->progress->last_key, DatumGetCString(call_in_fixed_style(type->output, value)));
	}
	resume_caller(caller);
}

/* Locks and sends a row.  Returns false instead if the chunk is full or the row is busy. */
static bool
visit(Walk *walk, ItemPointerData row)
{
	if (walk->visited >= walk->limit ||
		(walk->visited % ROWS_BETWEEN_CLOCK_READINGS == 1 &&
		 TimestampDifferenceExceeds(walk->began, GetCurrentTimestamp(), MAX_CHUNK_MS)))
		return false;

	/* A row that is not selected is not locked either, which would dirty its page. */
	bool selected = walk->only == NULL ||
					(table_tuple_fetch_row_version(walk->relation, &row, SnapshotAny, walk->slot) &&
					 row_is_selected(walk->only, walk->slot, walk->scratch));
	TM_Result result = selected ? lock_row(walk->relation, row, GetActiveSnapshot(), walk->slot,
										   walk->visited == 0)
								: TM_Deleted;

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

	host_assert(count <= IndexRelationGetNumberOfKeyAttributes(walk->index));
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
send_chunk(const CapturedTable *table, Relation relation, Oid index, Progress *progress, int limit,
		   const RowFilter *only)
{
	Walk walk = {
		.table = table,
		.relation = relation,
		.index = index_open(index, AccessShareLock),
		.progress = progress,
		.only = only,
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

void
backfill_leaf(const Definition *definition, Oid leaf, Progress *progress, int limit,
			  const char *condition)
{
	Relation relation = table_open(leaf, NoLock);
	const CapturedTable *table = captured_table(relation, definition->trigger_name);
	Oid index = table != NULL ? find_walkable_index(relation, &table->key_index) : InvalidOid;
	const RowFilter *only =
		condition != NULL
			? condition_compile(&(Definition){definition->table, .condition = pstrdup(condition)},
								relation)
			: NULL;
	bool done = true;

	if (OidIsValid(index) && limit > 0)
		done = send_chunk(table, relation, index, progress, limit, only);
	else if (table != NULL)
	{
		/* Writers must wait, or a row could be sent after a newer change to the same key. */
		if (table->key->count > 0)
		{
			ereport(NOTICE,
					errmsg("writers to table %s wait for this backfill", table_sql_name(leaf)),
					limit > 0 ? errdetail("It has no unique index on NOT NULL columns to walk.")
							  : errdetail("Inside a transaction it cannot commit chunk by chunk."));
			LockRelationOid(leaf, ShareLock);
		}
		progress->sent += send_every_row(table, relation, OP_BACKFILL, only);
	}
	if (done)
	{
		progress->leaf = leaf + 1;
		progress->last_key = NIL;
	}
	table_close(relation, NoLock);
}

/*
 * Putting the changes that AFTER triggers make behind those of the statement that fired them.
 *
 * When a statement's AFTER triggers run, all its rows have changed but only some have been
 * published.  A trigger that writes to the same table would overtake the rest, and consumers would
 * see a row's update before its insert.  So such changes wait for the statement to finish.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/change.h"
#include "capture/nesting.h"
#include "capture/state/unsent.h"

typedef struct WaitingChange
{
	const CapturedTable *table;
	TransactionId xid; /* tells whether its subtransaction was rolled back */
	ItemPointerData old_row;
	ItemPointerData new_row;
	bool overtaken;
} WaitingChange;

/* A statement that is firing its AFTER triggers. */
typedef struct Statement
{
	EState *state;
	List *waiting;
	struct Statement *enclosing;
} Statement;

static ExecutorFinish_hook_type next_finish;
static Statement *innermost;

static bool
lists_relation(List *targets, Oid relation)
{
	ListCell *cell;

	foreach (cell, targets)
		if (RelationGetRelid(((ResultRelInfo *) lfirst(cell))->ri_RelationDesc) == relation)
			return true;
	return false;
}

/*
 * The nearest statement that writes to the table.  It has the table open, so nothing can truncate
 * or rewrite the table while changes wait.
 */
static Statement *
statement_to_wait_for(Statement *statement, Oid relation)
{
	for (; statement != NULL; statement = statement->enclosing)
	{
		EState *state = statement->state;

		/* A WITH query that writes may not have changed all its rows yet. */
		if (lists_relation(state->es_opened_result_relations, relation) ||
			lists_relation(state->es_tuple_routing_result_relations, relation))
			return state->es_auxmodifytables == NIL ? statement : NULL;
	}
	return NULL;
}

static void
wait_for(Statement *statement, WaitingChange change)
{
	MemoryContext caller = MemoryContextSwitchTo(statement->state->es_query_cxt);

	statement->waiting =
		lappend(statement->waiting, memcpy(palloc(sizeof(change)), &change, sizeof(change)));
	MemoryContextSwitchTo(caller);
}

void
publish_in_turn(const CapturedTable *table, Relation relation, HeapTuple old_tuple,
				HeapTuple new_tuple)
{
	Statement *statement =
		innermost != NULL ? statement_to_wait_for(innermost->enclosing, table->relation) : NULL;

	if (likely(statement == NULL) || relation->rd_tableam == NULL)
	{
		publish_change(table, relation, old_tuple, new_tuple, false);
		return;
	}

	WaitingChange change = {table, GetCurrentTransactionId()};

	if (old_tuple != NULL)
		change.old_row = old_tuple->t_self;
	if (new_tuple != NULL)
		change.new_row = new_tuple->t_self;
	wait_for(statement, change);
}

static HeapTuple
fetch_version(Relation relation, ItemPointer row, List **slots)
{
	if (!ItemPointerIsValid(row))
		return NULL;

	TupleTableSlot *slot = table_slot_create(relation, slots);

	if (!table_tuple_fetch_row_version(relation, row, SnapshotAny, slot))
		elog(ERROR, "could not fetch a changed row of \"%s\"", RelationGetRelationName(relation));
	return ExecFetchSlotHeapTuple(slot, false, NULL);
}

static void
publish_waiting(WaitingChange *change)
{
	Relation relation = table_open(change->table->relation, NoLock);
	List *slots = NIL;
	HeapTuple old_tuple = fetch_version(relation, &change->old_row, &slots);
	HeapTuple new_tuple = fetch_version(relation, &change->new_row, &slots);

	publish_change(change->table, relation, old_tuple, new_tuple, change->overtaken);
	ExecResetTupleTable(slots, false);
	table_close(relation, NoLock);
}

/*
 * A nested change to another partition, or by COPY, does not wait.  If one has been sent, the
 * changes that did wait may be older than it.
 */
static void
mark_overtaken(Statement *statement)
{
	ListCell *cell;

	foreach (cell, statement->waiting)
	{
		WaitingChange *change = lfirst(cell);
		const SentSoFar *so_far = change->table->so_far;

		change->overtaken |= so_far->xid == GetTopTransactionIdIfAny() &&
							 so_far->newest_sent > statement->state->es_output_cid;
	}
}

static void
release_waiting(Statement *statement)
{
	MemoryContext scratch = AllocSetContextCreate(statement->state->es_query_cxt, "captured row",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	host_assert(innermost == statement->enclosing);
	mark_overtaken(statement);
	PushActiveSnapshot(statement->state->es_snapshot);
	foreach (cell, statement->waiting)
	{
		WaitingChange *change = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!TransactionIdIsCurrentTransactionId(change->xid))
			continue;

		Statement *next = statement_to_wait_for(statement->enclosing, change->table->relation);

		if (next != NULL)
			wait_for(next, *change);
		else
			publish_waiting(change);
		MemoryContextReset(scratch);
	}
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

static void
finish_statement(QueryDesc *query)
{
	Statement statement = {query->estate, NIL, innermost};

	notice_unsent_deletes(query);
	innermost = &statement;
	PG_TRY();
	{
		next_finish(query);
	}
	PG_FINALLY();
	{
		innermost = statement.enclosing;
	}
	PG_END_TRY();
	if (statement.waiting != NIL)
		release_waiting(&statement);
}

void
nesting_init(void)
{
	next_finish = ExecutorFinish_hook != NULL ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_statement;
	unsent_init();
}

/*
 * kproducer.outbox is a foreign table, because a view could not pass its conditions on to the code
 * that unpacks chunks.  Conditions on id, producer and state narrow the scan; all are checked
 * again.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "lib/qunique.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "api/outbox_row.h"
#include "settings/producers.h"
#include "pg/compat.h"
#include "pg/catalog.h"

#define ASSUMED_ROWS 10000

typedef struct Narrowing
{
	List *columns;
	List *values; /* an expression for each; for the id, it may be an array */
} Narrowing;

typedef struct OutboxScan
{
	MemoryContext context;
	List *values;
	bool is_started;
	List *producers; /* still to be scanned, the current one first */
	int states;
	pg_uuid_t *ids; /* NULL unless narrowed by id */
	int id_count;
	int next_id;
	History *history;
} OutboxScan;

static void
narrow_by(Narrowing *narrowing, Node *left, Node *right)
{
	if (!IsA(left, Var) || contain_var_clause(right) || contain_volatile_functions(right) ||
		contain_subplans(right))
		return;

	int column = castNode(Var, left)->varattno - 1;

	if ((column == OUTBOX_ID || column == OUTBOX_PRODUCER || column == OUTBOX_STATE) &&
		!list_member_int(narrowing->columns, column))
	{
		narrowing->columns = lappend_int(narrowing->columns, column);
		narrowing->values = lappend(narrowing->values, right);
	}
}

static bool
is_exact_equality(Oid opno, Oid collation)
{
	return get_opcode(opno) == F_UUID_EQ || (opno == TextEqualOperator && OidIsValid(collation) &&
											 get_collation_isdeterministic(collation));
}

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	Narrowing *narrowing = palloc0(sizeof(Narrowing));
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
	{
		Expr *clause = lfirst_node(RestrictInfo, cell)->clause;
		OpExpr *plain = (OpExpr *) clause;
		ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) clause;

		if (IsA(clause, OpExpr) && is_exact_equality(plain->opno, plain->inputcollid))
		{
			narrow_by(narrowing, linitial(plain->args), lsecond(plain->args));
			narrow_by(narrowing, lsecond(plain->args), linitial(plain->args));
		}
		else if (IsA(clause, ScalarArrayOpExpr) && any->useOr && get_opcode(any->opno) == F_UUID_EQ)
			narrow_by(narrowing, linitial(any->args), lsecond(any->args));
	}
	rel->fdw_private = narrowing;
	rel->rows = list_member_int(narrowing->columns, OUTBOX_ID) ? 1 : ASSUMED_ROWS;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	add_path(rel, (Path *) plain_foreign_path(root, rel, 1, 1 + rel->rows * cpu_tuple_cost));
}

static bool
needs_payload(RelOptInfo *rel, List *clauses)
{
	static const int columns[] = {OUTBOX_KEY, OUTBOX_VALUE, OUTBOX_HEADERS, -1 /* whole row */};
	Bitmapset *used = NULL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) clauses, rel->relid, &used);
	for (size_t i = 0; i < lengthof(columns); i++)
		if (bms_is_member(columns[i] + 1 - FirstLowInvalidHeapAttributeNumber, used))
			return true;
	return false;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *targets,
		  List *restrictions, Plan *outer)
{
	Narrowing *narrowing = rel->fdw_private;
	List *clauses = extract_actual_clauses(restrictions, false);

	return make_foreignscan(
		targets, clauses, rel->relid, narrowing->values,
		list_make2(narrowing->columns, makeInteger(needs_payload(rel, clauses))), NIL, NIL, outer);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	OutboxScan *scan = palloc0(sizeof(OutboxScan));
	Relation table = node->ss.ss_currentRelation;

	/* Another table on this server would have columns and privileges of its own. */
	if (RelationGetRelid(table) != extension_relation("outbox") ||
		RelationGetNumberOfAttributes(table) != OUTBOX_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not the outbox of kproducer", RelationGetRelationName(table)));

	scan->context = AllocSetContextCreate(CurrentMemoryContext, "kproducer outbox scan",
										  ALLOCSET_DEFAULT_SIZES);
	scan->values =
		ExecInitExprList(castNode(ForeignScan, node->ss.ps.plan)->fdw_exprs, &node->ss.ps);
	node->fdw_state = scan;
}

static int
compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, UUID_LEN);
}

static void
set_ids(OutboxScan *scan, Datum value, bool is_array)
{
	Datum *elements = &value;
	bool *nulls = NULL;
	int count = 1;

	if (is_array)
		deconstruct_array(DatumGetArrayTypeP(value), UUIDOID, UUID_LEN, false, TYPALIGN_CHAR,
						  &elements, &nulls, &count);
	scan->ids = palloc(count * sizeof(pg_uuid_t));
	scan->id_count = 0;
	for (int i = 0; i < count; i++)
		if (nulls == NULL || !nulls[i])
			scan->ids[scan->id_count++] = *DatumGetUUIDP(elements[i]);
	qsort(scan->ids, scan->id_count, sizeof(pg_uuid_t), compare_ids);
	scan->id_count = (int) qunique(scan->ids, scan->id_count, sizeof(pg_uuid_t), compare_ids);
}

static void
start_scan(ForeignScanState *node, List *columns)
{
	OutboxScan *scan = node->fdw_state;
	const char *only_producer = NULL;
	ListCell *column;
	ListCell *cell;

	*scan = (OutboxScan){scan->context, scan->values, true, .states = ANY_MESSAGE_STATE};
	forboth (column, columns, cell, scan->values)
	{
		ExprState *expression = lfirst(cell);
		bool isnull;
		Datum value = ExecEvalExpr(expression, node->ss.ps.ps_ExprContext, &isnull);

		if (isnull)
			return;
		if (lfirst_int(column) == OUTBOX_ID)
			set_ids(scan, value, exprType((Node *) expression->expr) != UUIDOID);
		else if (lfirst_int(column) == OUTBOX_PRODUCER)
			only_producer = TextDatumGetCString(value);
		else
			scan->states = message_state_named(TextDatumGetCString(value));
	}
	foreach (cell, all_producers())
		if (scan->states &&
			(!only_producer || !strcmp(only_producer, ((Producer *) lfirst(cell))->name)))
			scan->producers = lappend(scan->producers, lfirst(cell));
}

static void
close_history(OutboxScan *scan)
{
	if (scan->history)
		history_close(scan->history);
	scan->history = NULL;
}

static const HistoryEntry *
next_entry(OutboxScan *scan, Snapshot snapshot)
{
	for (; scan->producers != NIL; scan->producers = list_delete_first(scan->producers))
	{
		const HistoryEntry *entry = NULL;

		if (scan->history == NULL)
		{
			scan->history =
				history_open(((Producer *) linitial(scan->producers))->number, snapshot);
			scan->next_id = 0;
			if (scan->ids == NULL)
				history_seek_states(scan->history, scan->states);
		}
		if (scan->ids == NULL)
			entry = history_next(scan->history);
		while (entry == NULL && scan->next_id < scan->id_count)
			entry = history_find(scan->history, scan->ids[scan->next_id++].data);
		if (entry)
			return entry;
		close_history(scan);
	}
	return NULL;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	List *plan = castNode(ForeignScan, node->ss.ps.plan)->fdw_private;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	OutboxScan *scan = node->fdw_state;
	MemoryContext per_row = MemoryContextSwitchTo(scan->context);
	Row row;

	if (!scan->is_started)
		start_scan(node, linitial(plan));

	const HistoryEntry *entry = next_entry(scan, node->ss.ps.state->es_snapshot);

	MemoryContextSwitchTo(per_row);
	if (entry == NULL)
		return slot;
	outbox_row(((Producer *) linitial(scan->producers))->name, entry, intVal(lsecond(plan)), &row);
	memcpy(slot->tts_values, row.values, OUTBOX_COLUMNS * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, OUTBOX_COLUMNS * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static void
end_scan(ForeignScanState *node)
{
	OutboxScan *scan = node->fdw_state;

	close_history(scan);
	MemoryContextReset(scan->context);
	scan->is_started = false;
}

PG_FUNCTION_INFO_V1(kproducer_outbox_handler);

Datum
kproducer_outbox_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = iterate_scan;
	routine->ReScanForeignScan = end_scan;
	routine->EndForeignScan = end_scan;
	PG_RETURN_POINTER(routine);
}

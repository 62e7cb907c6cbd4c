/*
 * kproducer.outbox is a foreign table, because a view could not pass its conditions on to the code
 * that unpacks chunks.  Each producer's stored messages come first, and then the caller's own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/qunique.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#include "api/outbox_plan.h"
#include "api/outbox_row.h"
#include "outbox/read/staged.h"
#include "outbox/shared.h"
#include "pg/catalog.h"
#include "settings/producers.h"

/* One producer's messages.  They stay open from one look-up of a join to the next. */
typedef struct Source
{
	const char *name;
	int producer;
	Ring *ring;
	History *history;
	StagedReader *staged; /* NULL if it has none */
} Source;

/* What one pass over the sources is looking for, and how far it has got. */
typedef struct Pass
{
	bool is_started;
	const char *only_producer;
	int states;
	pg_uuid_t *ids; /* NULL unless narrowed by id */
	int id_count;
	int source;
	bool is_in_source;
	int next_id;
} Pass;

typedef struct OutboxScan
{
	MemoryContext pass_context;
	List *values;
	Source sources[MAX_PRODUCERS_PER_DATABASE];
	int source_count;
	Pass pass;
	HistoryEntry staged_entry;
} OutboxScan;

static void
begin_scan(ForeignScanState *node, int flags)
{
	OutboxScan *scan = palloc0(sizeof(OutboxScan));
	Relation table = node->ss.ss_currentRelation;
	ListCell *cell;

	/* Another table on this server would have columns and privileges of its own. */
	if (RelationGetRelid(table) != extension_relation("outbox") ||
		RelationGetNumberOfAttributes(table) != OUTBOX_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not the outbox of kproducer", RelationGetRelationName(table)));

	/* Like a snapshot, this leaves out what the statement itself goes on to send. */
	foreach (cell, all_producers())
	{
		const Producer *producer = lfirst(cell);

		scan->sources[scan->source_count++] = (Source){pstrdup(producer->name), producer->number,
													   .staged = staged_open(producer->number)};
	}
	scan->pass_context = AllocSetContextCreate(CurrentMemoryContext, "kproducer outbox scan",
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
set_ids(Pass *pass, Datum value, bool is_array)
{
	Datum *elements = &value;
	bool *nulls = NULL;
	int count = 1;

	if (is_array)
		deconstruct_array(DatumGetArrayTypeP(value), UUIDOID, UUID_LEN, false, TYPALIGN_CHAR,
						  &elements, &nulls, &count);
	pass->ids = palloc(count * sizeof(pg_uuid_t));
	pass->id_count = 0;
	for (int i = 0; i < count; i++)
		if (nulls == NULL || !nulls[i])
			pass->ids[pass->id_count++] = *DatumGetUUIDP(elements[i]);
	qsort(pass->ids, pass->id_count, sizeof(pg_uuid_t), compare_ids);
	pass->id_count = (int) qunique(pass->ids, pass->id_count, sizeof(pg_uuid_t), compare_ids);
}

static void
start_pass(ForeignScanState *node, List *columns)
{
	OutboxScan *scan = node->fdw_state;
	Pass *pass = &scan->pass;
	ListCell *column;
	ListCell *cell;

	*pass = (Pass){.is_started = true, .states = ANY_MESSAGE_STATE};
	forboth (column, columns, cell, scan->values)
	{
		ExprState *expression = lfirst(cell);
		bool isnull;
		Datum value = ExecEvalExpr(expression, node->ss.ps.ps_ExprContext, &isnull);

		if (isnull)
			pass->states = 0;
		else if (lfirst_int(column) == OUTBOX_ID)
			set_ids(pass, value, exprType((Node *) expression->expr) != UUIDOID);
		else if (lfirst_int(column) == OUTBOX_PRODUCER)
			pass->only_producer = TextDatumGetCString(value);
		else
			pass->states &= message_state_named(TextDatumGetCString(value));
	}
}

static const HistoryEntry *
staged_entry(OutboxScan *scan, const Message *message)
{
	scan->staged_entry =
		(HistoryEntry){.message = message, .state = MESSAGE_STAGED, .partition = -1, .offset = -1};
	return message ? &scan->staged_entry : NULL;
}

static const HistoryEntry *
next_in_source(OutboxScan *scan, Source *source)
{
	Pass *pass = &scan->pass;
	StagedReader *staged = pass->states & MESSAGE_STAGED ? source->staged : NULL;
	const HistoryEntry *entry = NULL;

	if (pass->ids == NULL)
	{
		entry = pass->states != MESSAGE_STAGED ? history_next(source->history) : NULL;
		return entry || staged == NULL ? entry : staged_entry(scan, staged_next(staged));
	}
	while (entry == NULL && pass->next_id < pass->id_count)
	{
		const uint8 *id = pass->ids[pass->next_id++].data;

		entry = staged ? staged_entry(scan, staged_find(staged, id)) : NULL;
		if (entry == NULL)
			entry = history_find(source->history, id);
	}
	return entry;
}

static void
enter_source(Pass *pass, Source *source, Snapshot snapshot)
{
	if (source->history == NULL)
	{
		source->ring = ring_open(source->producer);
		source->history = history_open(source->ring, snapshot);
	}
	history_seek_states(source->history, pass->states & ~MESSAGE_STAGED);
	if (source->staged)
		staged_rewind(source->staged);
	pass->next_id = 0;
	pass->is_in_source = true;
}

static const HistoryEntry *
next_entry(OutboxScan *scan, Snapshot snapshot)
{
	Pass *pass = &scan->pass;

	for (; pass->states != 0 && pass->source < scan->source_count; pass->source++)
	{
		Source *source = &scan->sources[pass->source];
		const HistoryEntry *entry;

		if (!pass->is_in_source)
		{
			if (pass->only_producer && strcmp(pass->only_producer, source->name) != 0)
				continue;
			enter_source(pass, source, snapshot);
		}
		if ((entry = next_in_source(scan, source)))
			return entry;
		pass->is_in_source = false;
	}
	return NULL;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	List *plan = castNode(ForeignScan, node->ss.ps.plan)->fdw_private;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	OutboxScan *scan = node->fdw_state;
	MemoryContext per_row = MemoryContextSwitchTo(scan->pass_context);
	Row row;

	if (!scan->pass.is_started)
		start_pass(node, list_nth(plan, OUTBOX_PLAN_COLUMNS));
	MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);

	const HistoryEntry *entry = next_entry(scan, node->ss.ps.state->es_snapshot);

	MemoryContextSwitchTo(per_row);
	if (entry == NULL)
		return slot;
	outbox_row(scan->sources[scan->pass.source].name, entry,
			   intVal(list_nth(plan, OUTBOX_PLAN_NEEDS_PAYLOAD)), &row);
	memcpy(slot->tts_values, row.values, OUTBOX_COLUMNS * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, OUTBOX_COLUMNS * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static void
restart_scan(ForeignScanState *node)
{
	OutboxScan *scan = node->fdw_state;

	MemoryContextReset(scan->pass_context);
	scan->pass.is_started = false;
}

static void
end_scan(ForeignScanState *node)
{
	OutboxScan *scan = node->fdw_state;

	for (Source *source = scan->sources; source < scan->sources + scan->source_count; source++)
	{
		if (source->history == NULL)
			continue;
		history_close(source->history);
		ring_close(source->ring);
	}
}

PG_FUNCTION_INFO_V1(kproducer_outbox_handler);

Datum
kproducer_outbox_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	outbox_set_planner(routine);
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = iterate_scan;
	routine->ReScanForeignScan = restart_scan;
	routine->EndForeignScan = end_scan;
	PG_RETURN_POINTER(routine);
}

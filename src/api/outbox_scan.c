/*
 * kproducer.outbox is a foreign table, because a view could not pass its conditions on to the
 * code that unpacks chunks.  Each producer's stored messages come first, and then the caller's own.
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
#include "serialize/outbox_row.h"
#include "outbox/read/staged.h"
#include "outbox/shared.h"
#include "pg/catalog.h"
#include "serialize/utf8.h"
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

/* What the scan is looking for since its last restart, and how far it has got. */
typedef struct Search
{
	bool is_started;
	const char *only_producer;
	int states;
	pg_uuid_t *ids; /* NULL unless narrowed by id */
	int id_count;
	int source;
	bool is_in_source;
	int next_id;
} Search;

typedef struct OutboxScan
{
	MemoryContext search_context;
	List *values;
	Source sources[MAX_PRODUCERS_PER_DATABASE];
	int source_count;
	Search search;
	HistoryEntry staged_entry;
} OutboxScan;

static void
begin_scan(ForeignScanState *node, int flags)
{
	OutboxScan *scan = palloc0(sizeof(OutboxScan));
	Relation table = node->ss.ss_currentRelation;
	int columns = RelationGetNumberOfAttributes(table);
	ListCell *cell;

	/* Another table on this server would have columns and privileges of its own. */
	if (RelationGetRelid(table) !=
			extension_relation_if_any(columns == OUTBOX_COLUMNS ? "outbox" : "held_rows") ||
		(columns != OUTBOX_COLUMNS && columns != HELD_ROWS_COLUMNS))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not the outbox of kproducer", RelationGetRelationName(table)));

	/* Like a snapshot, this leaves out what the statement itself goes on to send. */
	foreach (cell, all_producers())
	{
		const Producer *producer = lfirst(cell);

		scan->sources[scan->source_count++] = (Source){pstrdup(producer->name), producer->number,
													   .staged = staged_open(producer->number)};
	}
	scan->search_context = AllocSetContextCreate(CurrentMemoryContext, "kproducer outbox scan",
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
set_ids(Search *search, Datum value, bool is_array)
{
	Datum *elements = &value;
	bool *nulls = NULL;
	int count = 1;

	if (is_array)
		deconstruct_array(DatumGetArrayTypeP(value), UUIDOID, UUID_LEN, false, TYPALIGN_CHAR,
						  &elements, &nulls, &count);
	search->ids = palloc(count * sizeof(pg_uuid_t));
	search->id_count = 0;
	for (int i = 0; i < count; i++)
		if (nulls == NULL || !nulls[i])
			search->ids[search->id_count++] = *DatumGetUUIDP(elements[i]);
	qsort(search->ids, search->id_count, sizeof(pg_uuid_t), compare_ids);
	search->id_count = (int) qunique(search->ids, search->id_count, sizeof(pg_uuid_t), compare_ids);
}

static void
start_search(ForeignScanState *node, List *columns)
{
	OutboxScan *scan = node->fdw_state;
	Search *search = &scan->search;
	ListCell *column;
	ListCell *cell;

	*search = (Search){.is_started = true, .states = ANY_MESSAGE_STATE};
	forboth (column, columns, cell, scan->values)
	{
		ExprState *expression = lfirst(cell);
		bool isnull;
		Datum value = ExecEvalExpr(expression, node->ss.ps.ps_ExprContext, &isnull);

		if (isnull)
			search->states = 0;
		else if (lfirst_int(column) == OUTBOX_ID)
			set_ids(search, value, exprType((Node *) expression->expr) != UUIDOID);
		else if (lfirst_int(column) == OUTBOX_PRODUCER)
			search->only_producer = TextDatumGetCString(value);
		else
			search->states &= message_state_named(TextDatumGetCString(value));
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
	Search *search = &scan->search;
	StagedReader *staged = search->states & MESSAGE_STAGED ? source->staged : NULL;
	const HistoryEntry *entry = NULL;

	if (search->ids == NULL)
	{
		entry = search->states != MESSAGE_STAGED ? history_next(source->history) : NULL;
		return entry || staged == NULL ? entry : staged_entry(scan, staged_next(staged));
	}
	while (entry == NULL && search->next_id < search->id_count)
	{
		const uint8 *id = search->ids[search->next_id++].data;

		entry = staged ? staged_entry(scan, staged_find(staged, id)) : NULL;
		if (entry == NULL)
			entry = history_find(source->history, id);
	}
	return entry;
}

static void
enter_source(Search *search, Source *source, Snapshot snapshot)
{
	if (source->history == NULL)
	{
		source->ring = ring_open(source->producer);
		source->history = history_open(source->ring, snapshot);
	}
	history_seek_states(source->history, search->states & ~MESSAGE_STAGED);
	if (source->staged)
		staged_rewind(source->staged);
	search->next_id = 0;
	search->is_in_source = true;
}

static const HistoryEntry *
next_entry(OutboxScan *scan, Snapshot snapshot)
{
	Search *search = &scan->search;

	for (; search->states != 0 && search->source < scan->source_count; search->source++)
	{
		Source *source = &scan->sources[search->source];
		const HistoryEntry *entry;

		if (!search->is_in_source)
		{
			if (search->only_producer && strcmp(search->only_producer, source->name) != 0)
				continue;
			enter_source(search, source, snapshot);
		}
		if ((entry = next_in_source(scan, source)))
			return entry;
		search->is_in_source = false;
	}
	return NULL;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	List *plan = castNode(ForeignScan, node->ss.ps.plan)->fdw_private;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	OutboxScan *scan = node->fdw_state;
	MemoryContext per_row = MemoryContextSwitchTo(scan->search_context);
	Row row;

	if (!scan->search.is_started)
		start_search(node, list_nth(plan, OUTBOX_PLAN_COLUMNS));
	MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);

	const HistoryEntry *entry = next_entry(scan, node->ss.ps.state->es_snapshot);

	MemoryContextSwitchTo(per_row);
	if (entry == NULL)
		return slot;
	outbox_row(scan->sources[scan->search.source].name, entry,
			   intVal(list_nth(plan, OUTBOX_PLAN_NEEDS_PAYLOAD)), &row);
	memcpy(slot->tts_values, row.values, slot->tts_tupleDescriptor->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, slot->tts_tupleDescriptor->natts * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static void
restart_scan(ForeignScanState *node)
{
	OutboxScan *scan = node->fdw_state;

	MemoryContextReset(scan->search_context);
	scan->search.is_started = false;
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

PG_FUNCTION_INFO_V1(kproducer_readable);

Datum
kproducer_readable(PG_FUNCTION_ARGS)
{
	Bytes bytes = bytes_of_varlena(PG_GETARG_DATUM(0));

	if (memchr(bytes.data, '\0', bytes.len) == NULL && is_utf8(bytes) &&
		try_convert_encoding(&bytes, PG_UTF8, GetDatabaseEncoding()))
		return varlena_of_bytes(bytes);

	char *hex = palloc(2 + (Size) bytes.len * 2);

	hex[0] = '\\';
	hex[1] = 'x';
	return varlena_of_bytes((Bytes){hex, 2 + (int32) hex_encode(bytes.data, bytes.len, hex + 2)});
}

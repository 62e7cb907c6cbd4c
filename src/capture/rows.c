/* Reading the rows of a captured table directly, so that no user's operator or policy runs. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/format.h"
#include "capture/key.h"
#include "capture/rows.h"

/* A key WITHOUT OVERLAPS is unique too, but its index is no B-tree. */
static List *
unique_btrees(Relation relation)
{
	List *indexes = unique_indexes(RelationGetRelid(relation));
	ListCell *cell;

	foreach (cell, indexes)
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT((HeapTuple) lfirst(cell));

		if (!index->indisvalid || index->indisexclusion)
			indexes = foreach_delete_current(indexes, cell);
	}
	return indexes;
}

static const RowColumn *
column_numbered(const RowShape *shape, AttrNumber number)
{
	for (int i = 0; i < shape->count; i++)
		if (shape->columns[i].index == number - 1)
			return &shape->columns[i];
	return NULL;
}

static int
leading_key_columns(Form_pg_index index, const RowShape *key)
{
	int count = 0;

	while (count < index->indnkeyatts && column_numbered(key, index->indkey.values[count]) != NULL)
		count++;
	return count;
}

KeyIndex
find_key_index(Relation relation, const RowShape *key)
{
	bool is_partition = relation->rd_rel->relispartition;
	List *indexes = key->count > 0 ? unique_btrees(relation) : NIL;
	KeyIndex best = {InvalidOid};
	ListCell *cell;

	foreach (cell, indexes)
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT((HeapTuple) lfirst(cell));
		int leading = leading_key_columns(index, key);

		if (leading == index->indnkeyatts)
			return (KeyIndex){index->indexrelid, !index->indimmediate,
							  is_partition && !get_rel_relispartition(index->indexrelid)};

		/* On a partitioned table the index must add the partition key, so a prefix has to do. */
		if (leading == key->count && is_partition)
			best = (KeyIndex){index->indexrelid, !index->indimmediate, true};
	}
	return best;
}

static bool
is_walkable(Relation relation, HeapTuple tuple)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
	bool isnull;
	int2vector *options = (int2vector *) DatumGetPointer(
		SysCacheGetAttr(INDEXRELID, tuple, Anum_pg_index_indoption, &isnull));

	for (int i = 0; i < index->indnkeyatts; i++)
		if ((options->values[i] & INDOPTION_DESC) != 0 ||
			!column_has_no_nulls(RelationGetDescr(relation), index->indkey.values[i] - 1))
			return false;
	return true;
}

Oid
find_walkable_index(Relation relation, const KeyIndex *preferred)
{
	List *indexes = unique_btrees(relation);
	Oid best = InvalidOid;
	ListCell *cell;

	foreach (cell, indexes)
	{
		Oid oid = ((Form_pg_index) GETSTRUCT((HeapTuple) lfirst(cell)))->indexrelid;

		if ((!OidIsValid(best) || oid == preferred->oid) && is_walkable(relation, lfirst(cell)))
			best = oid;
	}
	return best;
}

SysScanDesc
begin_index_range(Relation relation, Relation index, Snapshot snapshot, const Datum *values,
				  int count, StrategyNumber strategy)
{
	ScanKeyData keys[INDEX_MAX_KEYS];

	host_assert(count <= IndexRelationGetNumberOfKeyAttributes(index));
	for (int i = 0; i < count; i++)
	{
		StrategyNumber wanted = i == count - 1 ? strategy : BTEqualStrategyNumber;
		Oid type = index->rd_opcintype[i];
		Oid comparison = get_opfamily_member(index->rd_opfamily[i], type, type, (int16) wanted);

		ScanKeyEntryInitialize(&keys[i], 0, index->rd_index->indkey.values[i], wanted, InvalidOid,
							   index->rd_indcollation[i], get_opcode(comparison), values[i]);
	}
	return systable_beginscan_ordered(relation, index, snapshot, count, keys);
}

TM_Result
lock_row(Relation relation, ItemPointerData row, Snapshot snapshot, TupleTableSlot *slot, bool wait)
{
	for (;;)
	{
		TM_FailureData failure;
		TM_Result result =
			table_tuple_lock(relation, &row, snapshot, slot, GetCurrentCommandId(true),
							 LockTupleShare, wait ? LockWaitBlock : LockWaitSkip, 0, &failure);

		if (result == TM_Ok || result == TM_WouldBlock)
			return result;

		/* We follow updates ourselves: table_tuple_lock() fails on a row that changed partition. */
		if (result != TM_Updated || ItemPointerIndicatesMovedPartitions(&failure.ctid))
			return TM_Deleted;
		row = failure.ctid;
		CHECK_FOR_INTERRUPTS();
	}
}

List *
partition_tree(Oid table, LOCKMODE lock)
{
	if (lock != NoLock)
		LockRelationOid(table, lock);
	if (get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
		return find_all_inheritors(table, lock, NULL);
	return list_make1_oid(table);
}

List *
leaves_of(Oid table, LOCKMODE lock)
{
	List *tree = partition_tree(table, lock);
	List *leaves = NIL;
	ListCell *cell;

	foreach (cell, tree)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	list_sort(leaves, list_oid_cmp);
	return leaves;
}

static bool
leaf_has_rows(Oid leaf)
{
	Relation relation = try_table_open(leaf, AccessShareLock);

	if (relation == NULL)
		return false;

	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(relation, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(relation, AccessShareLock);
	return found;
}

bool
table_has_rows(Oid table)
{
	List *tree = partition_tree(table, NoLock);
	ListCell *cell;

	foreach (cell, tree)
	{
		char kind = get_rel_relkind(lfirst_oid(cell));

		if (kind == RELKIND_FOREIGN_TABLE ||
			(kind == RELKIND_RELATION && leaf_has_rows(lfirst_oid(cell))))
			return true;
	}
	return false;
}

/* Locks the row if another transaction wrote it, so that its next change is published after ours.
 */
static LiveRow
claim_row(const CapturedTable *table, Relation relation, HeapTuple tuple)
{
	LiveRow row = {table, .written_by = InvalidCommandId};

	if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
	{
		row.written_by = HeapTupleHeaderGetCmin(tuple->t_data);
		row.image = image_of_tuple(table, heap_copytuple(tuple));
		return row;
	}

	TupleTableSlot *slot = table_slot_create(relation, NULL);

	if (lock_row(relation, tuple->t_self, GetActiveSnapshot(), slot, true) == TM_Ok)
		row.image = image_of_tuple(table, ExecCopySlotHeapTuple(slot));
	ExecDropSingleTupleTableSlot(slot);
	return row;
}

static LiveRow
search_leaf(Relation relation, const CapturedTable *origin, const Image *image)
{
	const CapturedTable *table = captured_table(relation, origin->definition->trigger_name);
	LiveRow found = {NULL};
	Datum values[INDEX_MAX_KEYS];

	if (table == NULL || !OidIsValid(table->key_index.oid))
		return found;

	Relation index = index_open(table->key_index.oid, AccessShareLock);
	int count = leading_key_columns(index->rd_index, table->key);

	for (int i = 0; i < count; i++)
	{
		const RowColumn *column = column_numbered(table->key, index->rd_index->indkey.values[i]);

		values[i] = image->values[origin->key->columns[column - table->key->columns].index];
	}

	SysScanDesc scan =
		begin_index_range(relation, index, SnapshotSelf, values, count, BTEqualStrategyNumber);
	HeapTuple tuple;

	while (found.table == NULL &&
		   (tuple = systable_getnext_ordered(scan, ForwardScanDirection)) != NULL)
	{
		LiveRow row = claim_row(table, relation, tuple);

		/* What an index calls equal, as 1.0 and 1.00, can be two keys to Kafka. */
		if (row.image.published && same_values(table->key, &row.image, origin->key, image))
			found = row;
	}
	systable_endscan_ordered(scan);
	index_close(index, NoLock);
	return found;
}

LiveRow
find_live_row(const CapturedTable *table, const Image *image)
{
	host_assert(OidIsValid(table->key_index.oid));

	List *leaves = table->key_index.spans_partitions
					   ? leaves_of(table->definition->table, RowShareLock)
					   : list_make1_oid(table->relation);
	LiveRow found = {NULL};

	for (int i = 0; found.table == NULL && i < list_length(leaves); i++)
	{
		Relation relation = table_open(list_nth_oid(leaves, i), NoLock);

		found = search_leaf(relation, table, image);
		table_close(relation, NoLock);
	}
	return found;
}

bool
row_is_selected(const RowFilter *only, TupleTableSlot *slot, MemoryContext scratch)
{
	if (only == NULL)
		return true;

	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const char *error;

	slot_getallattrs(slot);

	bool selected = condition_holds(only, slot->tts_values, slot->tts_isnull, &error);

	if (error != NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("could not select the rows to backfill"), errdetail_internal("%s", error));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	return selected;
}

int64
send_every_row(const CapturedTable *table, Relation relation, Operation operation,
			   const RowFilter *only)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(relation, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
	int64 sent = 0;

	PushActiveSnapshot(snapshot);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		if (row_is_selected(only, slot, scratch))
			sent += send_stored_row(table, slot, operation, scratch);
	}
	PopActiveSnapshot();
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return sent;
}

bool
send_stored_row(const CapturedTable *table, TupleTableSlot *slot, Operation operation,
				MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Image image = image_of_tuple(table, ExecFetchSlotHeapTuple(slot, false, NULL));
	Event event = {operation};

	if (operation == OP_DELETE)
		event.before = &image;
	else
		event.after = &image;
	if (image.published)
		send_event(table, event);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	return image.published;
}

/* Direct access to the extension's own tables. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"

#include "base/host.h"
#include "pg/catalog.h"
#include "pg/repack.h"
#include "pg/rows.h"

#define MAX_CONDITIONS 5

Relation
rows_open_by_oid(Oid table, LOCKMODE lock)
{
	Relation relation = table_open(table, lock);

	if (RelationGetNumberOfAttributes(relation) > MAX_COLUMNS)
		elog(ERROR, "table \"kproducer.%s\" has been altered", RelationGetRelationName(relation));
	return relation;
}

Relation
rows_open(const char *table, LOCKMODE lock)
{
	return rows_open_by_oid(extension_relation(table), lock);
}

static RegProcedure
comparison_function(Oid type, StrategyNumber comparison)
{
	static const struct
	{
		Oid type;
		RegProcedure functions[BTMaxStrategyNumber];
	} types[] = {
		{INT8OID, {F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE, F_INT8GT}},
		{INT4OID, {F_INT4LT, F_INT4LE, F_INT4EQ, F_INT4GE, F_INT4GT}},
		{OIDOID, {F_OIDLT, F_OIDLE, F_OIDEQ, F_OIDGE, F_OIDGT}},
		{REGNAMESPACEOID, {F_OIDLT, F_OIDLE, F_OIDEQ, F_OIDGE, F_OIDGT}},
		{REGCLASSOID, {F_OIDLT, F_OIDLE, F_OIDEQ, F_OIDGE, F_OIDGT}},
		{BOOLOID, {F_BOOLLT, F_BOOLLE, F_BOOLEQ, F_BOOLGE, F_BOOLGT}},
		{TEXTOID, {F_TEXT_LT, F_TEXT_LE, F_TEXTEQ, F_TEXT_GE, F_TEXT_GT}},
		{UUIDOID, {F_UUID_LT, F_UUID_LE, F_UUID_EQ, F_UUID_GE, F_UUID_GT}},
	};

	for (size_t i = 0; i < lengthof(types); i++)
		if (types[i].type == type)
			return types[i].functions[comparison - 1];
	elog(ERROR, "unexpected type %u in an index of kproducer", type);
	return InvalidOid;
}

void
rows_begin_array(RowScan *scan, Relation table, const char *index_suffix, ScanDirection direction,
				 Snapshot snapshot, const Condition *conditions, int count)
{
	ScanKeyData keys[MAX_CONDITIONS];
	char index_name[NAMEDATALEN];

	host_assert(count <= MAX_CONDITIONS);
	for (int i = 0; i < count; i++)
	{
		Oid type = TupleDescAttr(RelationGetDescr(table), conditions[i].column)->atttypid;

		ScanKeyInit(&keys[i], (AttrNumber) (conditions[i].column + 1), conditions[i].comparison,
					comparison_function(type, conditions[i].comparison), conditions[i].value);
	}
	snprintf(index_name, sizeof(index_name), "%s_%s", RelationGetRelationName(table), index_suffix);

	scan->table = table;
	scan->index = index_open(extension_relation(index_name), AccessShareLock);

	/*
	 * Scanning with an MVCC snapshot would take predicate locks, which fail serializable
	 * transactions that send.  So such a transaction is given every row version, and filters them.
	 */
	scan->filter = IsolationIsSerializable() && IsMVCCSnapshot(snapshot) ? snapshot : NULL;
	scan->scan = systable_beginscan_ordered(table, scan->index,
											scan->filter ? SnapshotAny : snapshot, count, keys);
	scan->direction = direction;
	scan->tuple = NULL;
}

/* Columns that a pending ALTER EXTENSION UPDATE will add read as null. */
static void
deform(RowScan *scan)
{
	memset(scan->row.nulls, true, sizeof(scan->row.nulls));
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->table), scan->row.values,
					  scan->row.nulls);
}

bool
rows_next(RowScan *scan)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		scan->tuple = systable_getnext_ordered(scan->scan, scan->direction);
	} while (scan->tuple && scan->filter &&
			 !table_tuple_satisfies_snapshot(scan->table, scan->scan->slot, scan->filter));
	if (scan->tuple)
		deform(scan);
	return scan->tuple != NULL;
}

void
rows_end(RowScan *scan)
{
	if (scan->scan == NULL)
		return;
	systable_endscan_ordered(scan->scan);
	index_close(scan->index, AccessShareLock);
	scan->scan = NULL;
}

static void
keep_current(RowScan *scan)
{
	scan->tuple = heap_copytuple(scan->tuple);
	deform(scan);
}

bool
rows_first(RowScan *scan)
{
	if (rows_next(scan))
		keep_current(scan);
	rows_end(scan);
	return scan->tuple != NULL;
}

static void
insert_index_entry(Relation table, Oid index_oid, const Row *row, ItemPointer tid,
				   bool meets_predicate)
{
	/* Remembered, so that we need not open an index only to learn that the row is not for it. */
	static Oid last_partial_index;

	if (!meets_predicate && index_oid == last_partial_index && index_oid != table->rd_pkindex)
		return;

	Relation index = index_open(index_oid, RowExclusiveLock);
	Form_pg_index form = index->rd_index;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < form->indnatts; i++)
	{
		if (form->indkey.values[i] <= 0 || index->rd_rel->relam != BTREE_AM_OID)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot maintain index \"%s\"", RelationGetRelationName(index)),
					errhint("Drop the indexes that were added to tables of kproducer."));
		values[i] = row->values[form->indkey.values[i] - 1];
		nulls[i] = row->nulls[form->indkey.values[i] - 1];
	}
	if (!meets_predicate && !heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL))
		last_partial_index = index_oid;
	else if (form->indisready)
		index_insert(index, values, nulls, tid, table,
					 form->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, NULL);
	index_close(index, NoLock);
}

static void
insert(Relation table, const Row *row, int options, bool meets_predicate)
{
	HeapTuple tuple =
		heap_form_tuple(RelationGetDescr(table), (Datum *) row->values, (bool *) row->nulls);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	heap_insert(table, tuple, GetCurrentCommandId(true), options, NULL);
	foreach (cell, indexes)
		insert_index_entry(table, lfirst_oid(cell), row, &tuple->t_self, meets_predicate);
	list_free(indexes);
	repack_note_change(table, TRIGGER_EVENT_INSERT, tuple);
	heap_freetuple(tuple);
}

void
rows_insert(Relation table, const Row *row)
{
	insert(table, row, 0, true);
}

void
rows_append(Relation table, const Row *row, bool meets_predicate)
{
	insert(table, row, HEAP_INSERT_SKIP_FSM, meets_predicate);
}

void
rows_delete_current(RowScan *scan)
{
	host_assert(scan->tuple != NULL);
	repack_note_change(scan->table, TRIGGER_EVENT_DELETE, scan->tuple);
	simple_heap_delete(scan->table, &scan->tuple->t_self);
}

bool
rows_try_delete_current(RowScan *scan, TransactionId *deleter)
{
	TM_FailureData failure;
	TM_Result result = heap_delete(scan->table, &scan->tuple->t_self, GetCurrentCommandId(true),
								   InvalidSnapshot, deleter == NULL, &failure, false);

	if (deleter)
		*deleter = result == TM_BeingModified ? failure.xmax : InvalidTransactionId;
	if (result == TM_Ok)
		repack_note_change(scan->table, TRIGGER_EVENT_DELETE, scan->tuple);
	return result == TM_Ok;
}

void
rows_update_current(RowScan *scan)
{
	HeapTuple tuple =
		heap_form_tuple(RelationGetDescr(scan->table), scan->row.values, scan->row.nulls);

	repack_note_change(scan->table, TRIGGER_EVENT_DELETE, scan->tuple);
	repack_note_change(scan->table, TRIGGER_EVENT_INSERT, tuple);
	CatalogTupleUpdate(scan->table, &scan->tuple->t_self, tuple);
	heap_freetuple(tuple);
}

/* The latest snapshot, so that the isolation level makes no difference. */
static bool
find_by_key(RowScan *scan, Relation table, Datum key)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	rows_begin(scan, table, "pkey", ForwardScanDirection, snapshot, EQ(0, key));

	bool found = rows_first(scan);

	UnregisterSnapshot(snapshot);
	return found;
}

bool
rows_fetch(RowScan *scan, const char *table, Datum key)
{
	Relation relation = rows_open(table, AccessShareLock);
	bool found = find_by_key(scan, relation, key);

	table_close(relation, AccessShareLock);
	return found;
}

void
rows_replace(const char *table, Datum key, const Row *row)
{
	Relation relation = rows_open(table, RowExclusiveLock);
	RowScan scan;

	if (find_by_key(&scan, relation, key))
		rows_delete_current(&scan);
	if (row)
		rows_insert(relation, row);
	table_close(relation, NoLock);
	CommandCounterIncrement();
}

List *
rows_fetch_all(const char *table)
{
	Relation relation = rows_open(table, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	List *rows = NIL;
	RowScan scan;

	rows_begin_array(&scan, relation, "pkey", ForwardScanDirection, snapshot, NULL, 0);
	while (rows_next(&scan))
	{
		keep_current(&scan);
		rows = lappend(rows, memcpy(palloc(sizeof(Row)), &scan.row, sizeof(Row)));
	}
	rows_end(&scan);
	UnregisterSnapshot(snapshot);
	table_close(relation, AccessShareLock);
	return rows;
}

bool
rows_lock_for_producer(Relation table, int producer, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, RelationGetRelid(table),
					   producer + 1);
	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

static void
change_for_producer(const char *table, int producer, const Row *row)
{
	Relation relation = rows_open(table, RowExclusiveLock);

	rows_lock_for_producer(relation, producer, true);
	table_close(relation, NoLock);
	rows_replace(table, Int32GetDatum(producer), row);
}

void
rows_delete_for_producer(const char *table, int producer)
{
	change_for_producer(table, producer, NULL);
}

void
rows_replace_for_producer(const char *table, const Row *row)
{
	change_for_producer(table, DatumGetInt32(row->values[0]), row);
}

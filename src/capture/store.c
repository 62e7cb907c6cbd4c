/* Rows of our two tables that are keyed by a table's OID, read and written as catalogs are. */
#include "postgres.h"

#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/store.h"
#include "pg/catalog.h"

static const struct
{
	const char *table;
	const char *index;
} names[] = {
	[STORE_DEFINITIONS] = {"capture_definition", "capture_definition_pkey"},
	[STORE_BACKFILLS] = {"capture_backfill", "capture_backfill_pkey"},
};

static Relation
open_store(Store store, LOCKMODE lock)
{
	return table_open(extension_relation(names[store].table), lock);
}

static HeapTuple
copy_row(Store store, Relation relation, Oid table)
{
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));

	SysScanDesc scan =
		systable_beginscan(relation, extension_relation(names[store].index), true, NULL, 1, &key);
	HeapTuple tuple = systable_getnext(scan);

	if (tuple != NULL)
		tuple = toast_flatten_tuple(tuple, RelationGetDescr(relation));
	systable_endscan(scan);
	return tuple;
}

bool
store_fetch(Store store, Oid table, Datum *values, bool *nulls)
{
	Relation relation = open_store(store, AccessShareLock);
	HeapTuple tuple = copy_row(store, relation, table);

	if (tuple != NULL)
		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
	table_close(relation, AccessShareLock);
	return tuple != NULL;
}

List *
store_tables(Store store)
{
	Relation relation = open_store(store, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, NULL, 0, NULL);
	List *tables = NIL;
	HeapTuple tuple;
	bool isnull;

	while ((tuple = systable_getnext(scan)) != NULL)
		tables = lappend_oid(
			tables, DatumGetObjectId(heap_getattr(tuple, 1, RelationGetDescr(relation), &isnull)));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return tables;
}

void
store_put(Store store, Datum *values, bool *nulls)
{
	Relation relation = open_store(store, RowExclusiveLock);
	HeapTuple previous = copy_row(store, relation, DatumGetObjectId(values[0]));
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(relation), values, nulls);

	if (previous != NULL)
		CatalogTupleUpdate(relation, &previous->t_self, tuple);
	else
		CatalogTupleInsert(relation, tuple);
	table_close(relation, NoLock);
	CommandCounterIncrement();
}

void
store_delete(Store store, Oid table)
{
	Relation relation = open_store(store, RowExclusiveLock);
	HeapTuple tuple = copy_row(store, relation, table);

	if (tuple != NULL)
		CatalogTupleDelete(relation, &tuple->t_self);
	table_close(relation, NoLock);
	CommandCounterIncrement();
}

List *
strings_of_array(Datum array, bool isnull)
{
	List *strings = NIL;
	Datum *elements;
	int count;

	if (isnull)
		return NIL;
	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL,
					  &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, TextDatumGetCString(elements[i]));
	return strings;
}

Datum
array_of_strings(List *strings, bool *isnull)
{
	int count = list_length(strings);
	Datum *elements = palloc(count * sizeof(Datum));

	*isnull = strings == NIL;
	for (int i = 0; i < count; i++)
		elements[i] = CStringGetTextDatum(list_nth(strings, i));
	return PointerGetDatum(construct_array(elements, count, TEXTOID, -1, false, TYPALIGN_INT));
}

int
string_position(List *strings, const char *wanted)
{
	for (int i = 0; i < list_length(strings); i++)
		if (strcmp(list_nth(strings, i), wanted) == 0)
			return i;
	return -1;
}

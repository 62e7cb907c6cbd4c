#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "api/settings/definition.h"
#include "api/settings/tables.h"
#include "outbox/catalog.h"

extern void control_settings_changed(void);

enum
{
	PRODUCERS_NUMBER,
	PRODUCERS_NAME,
	PRODUCERS_IDENTITY,
	PRODUCERS_COLUMNS
};

enum
{
	STORED_PRODUCER,
	STORED_TOPIC,
	STORED_NAME,
	STORED_VALUE,
	STORED_OWNERS,
	STORED_COLUMNS
};

enum
{
	LIMITS_ROLE,
	LIMITS_TOPICS
};

/* A scan in the order of the primary key. */
typedef struct OrderedScan
{
	Relation table;
	Relation index;
	SysScanDesc scan;
	HeapTuple row;
	Datum values[STORED_COLUMNS];
	bool nulls[STORED_COLUMNS];
} OrderedScan;

static OrderedScan
scan_begin(const char *table, LOCKMODE lock, ScanKey keys, int key_count)
{
	OrderedScan scan = {.table = table_open(extension_relation(table), lock)};

	scan.index = index_open(extension_relation(psprintf("%s_pkey", table)), AccessShareLock);
	scan.scan =
		systable_beginscan_ordered(scan.table, scan.index, GetActiveSnapshot(), key_count, keys);
	return scan;
}

static bool
scan_next(OrderedScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	scan->row = systable_getnext_ordered(scan->scan, ForwardScanDirection);
	if (scan->row == NULL)
		return false;
	if (RelationGetNumberOfAttributes(scan->table) > STORED_COLUMNS)
		elog(ERROR, "table \"%s\" has been altered", RelationGetRelationName(scan->table));
	heap_deform_tuple(scan->row, RelationGetDescr(scan->table), scan->values, scan->nulls);
	return true;
}

static void
scan_end(OrderedScan *scan, LOCKMODE release)
{
	systable_endscan_ordered(scan->scan);
	index_close(scan->index, AccessShareLock);
	table_close(scan->table, release);
}

static List *
strings_of_array(Datum array)
{
	Datum *elements;
	bool *nulls;
	int count;
	List *strings = NIL;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements,
					  &nulls, &count);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			strings = lappend(strings, TextDatumGetCString(elements[i]));
	return strings;
}

static Datum
array_of_strings(List *strings)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach (cell, strings)
		accumArrayResult(array, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
						 CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

Oid
tables_announced_relation(void)
{
	return extension_is_installed() ? extension_relation_if_any("producers") : InvalidOid;
}

void
tables_announce_change(void)
{
	CacheInvalidateRelcacheByRelid(extension_relation("producers"));
	control_settings_changed();
}

/* Notices the writes that go through SQL: a restore, logical replication and limit_topics. */
PG_FUNCTION_INFO_V1(kproducer_settings_changed);
Datum
kproducer_settings_changed(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	tables_announce_change();
	return PointerGetDatum(NULL);
}

void
tables_lock(void)
{
	/* As an object, not as a relation, so that it conflicts with nothing else, not even VACUUM. */
	LockDatabaseObject(RelationRelationId, extension_relation("stored_settings"), 0, ExclusiveLock);
}

void
tables_begin(void)
{
	/* For a table that has no catalog cache, this is a new snapshot every time. */
	PushCopiedSnapshot(GetCatalogSnapshot(extension_relation("producers")));
}

void
tables_end(void)
{
	PopActiveSnapshot();
}

List *
tables_read_producers(void)
{
	OrderedScan scan = scan_begin("producers", AccessShareLock, NULL, 0);
	List *producers = NIL;

	while (scan_next(&scan))
	{
		Producer *producer = palloc0(sizeof(Producer));

		producer->number = DatumGetInt16(scan.values[PRODUCERS_NUMBER]);
		producer->name = TextDatumGetCString(scan.values[PRODUCERS_NAME]);
		producer->identity = *DatumGetUUIDP(scan.values[PRODUCERS_IDENTITY]);
		producers = lappend(producers, producer);
	}
	scan_end(&scan, AccessShareLock);
	return producers;
}

void
tables_add_producer(const Producer *producer)
{
	Relation table = table_open(extension_relation("producers"), RowExclusiveLock);
	Datum values[] = {Int16GetDatum((int16) producer->number), CStringGetTextDatum(producer->name),
					  PointerGetDatum(&producer->identity)};
	bool nulls[PRODUCERS_COLUMNS] = {false};

	CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values, nulls));
	table_close(table, NoLock);
}

static OrderedScan
scan_settings(LOCKMODE lock, int producer, const char *topic, const char *name)
{
	ScanKey keys = palloc(3 * sizeof(ScanKeyData));
	int count = 0;

	ScanKeyInit(&keys[count++], STORED_PRODUCER + 1, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum((int16) producer));
	if (topic != NULL)
		ScanKeyInit(&keys[count++], STORED_TOPIC + 1, BTEqualStrategyNumber, F_TEXTEQ,
					CStringGetTextDatum(topic));
	if (name != NULL)
		ScanKeyInit(&keys[count++], STORED_NAME + 1, BTEqualStrategyNumber, F_TEXTEQ,
					CStringGetTextDatum(name));
	return scan_begin("stored_settings", lock, keys, count);
}

List *
tables_read_settings(int producer, const char *topic)
{
	OrderedScan scan = scan_settings(AccessShareLock, producer, topic, NULL);
	List *settings = NIL;

	while (scan_next(&scan))
	{
		StoredSetting *setting = palloc0(sizeof(StoredSetting));
		char *name = TextDatumGetCString(scan.values[STORED_NAME]);

		setting->topic = TextDatumGetCString(scan.values[STORED_TOPIC]);
		setting->id = setting_by_name(name);
		setting->text = TextDatumGetCString(scan.values[STORED_VALUE]);
		if (!scan.nulls[STORED_OWNERS])
			setting->owners = strings_of_array(scan.values[STORED_OWNERS]);
		if (setting->id == NO_SETTING)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("kproducer.stored_settings has the unknown setting \"%s\"", name),
					errhint("Install the version of kproducer that wrote it, or delete the row."));
		pfree(name);
		settings = lappend(settings, setting);
	}
	scan_end(&scan, AccessShareLock);
	return settings;
}

void
tables_write_setting(int producer, const StoredSetting *setting)
{
	const char *name = setting_name(setting->id);
	OrderedScan scan = scan_settings(RowExclusiveLock, producer, setting->topic, name);

	if (scan_next(&scan))
		CatalogTupleDelete(scan.table, &scan.row->t_self);
	if (setting->text != NULL)
	{
		Datum values[] = {Int16GetDatum((int16) producer), CStringGetTextDatum(setting->topic),
						  CStringGetTextDatum(name), CStringGetTextDatum(setting->text),
						  array_of_strings(setting->owners)};
		bool nulls[STORED_COLUMNS] = {[STORED_OWNERS] = setting->owners == NIL};

		CatalogTupleInsert(scan.table,
						   heap_form_tuple(RelationGetDescr(scan.table), values, nulls));
	}
	scan_end(&scan, NoLock);
}

List *
tables_read_limits(void)
{
	OrderedScan scan = scan_begin("topic_limits", AccessShareLock, NULL, 0);
	List *limits = NIL;

	while (scan_next(&scan))
	{
		TopicLimit *limit = palloc(sizeof(TopicLimit));

		limit->role = DatumGetObjectId(scan.values[LIMITS_ROLE]);
		limit->patterns = strings_of_array(scan.values[LIMITS_TOPICS]);
		limits = lappend(limits, limit);
	}
	scan_end(&scan, AccessShareLock);
	return limits;
}

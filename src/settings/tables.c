#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"

#include "settings/definition.h"
#include "settings/tables.h"
#include "pg/catalog.h"
#include "pg/rows.h"
#include "relay/control.h"

enum
{
	PRODUCERS_NUMBER,
	PRODUCERS_NAME,
	PRODUCERS_IDENTITY
};

enum
{
	STORED_PRODUCER,
	STORED_TOPIC,
	STORED_NAME,
	STORED_VALUE,
	STORED_OWNERS
};

enum
{
	LIMITS_ROLE,
	LIMITS_TOPICS
};

/* In the order of the primary key. */
static RowScan
scan_table(const char *table, LOCKMODE lock, const Condition *conditions, int count)
{
	RowScan scan;

	rows_begin_array(&scan, rows_open(table, lock), "pkey", ForwardScanDirection,
					 GetActiveSnapshot(), conditions, count);
	return scan;
}

/* A reader lets go of its lock at once, since it keeps only copies. */
static void
finish_scan(RowScan *scan, LOCKMODE release)
{
	rows_end(scan);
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
	RowScan scan = scan_table("producers", AccessShareLock, NULL, 0);
	List *producers = NIL;

	while (rows_next(&scan))
	{
		Producer *producer = palloc0(sizeof(Producer));

		producer->number = DatumGetInt16(scan.row.values[PRODUCERS_NUMBER]);
		producer->name = TextDatumGetCString(scan.row.values[PRODUCERS_NAME]);
		producer->identity = *DatumGetUUIDP(scan.row.values[PRODUCERS_IDENTITY]);
		producers = lappend(producers, producer);
	}
	finish_scan(&scan, AccessShareLock);
	return producers;
}

void
tables_add_producer(const Producer *producer)
{
	Relation table = rows_open("producers", RowExclusiveLock);

	rows_insert(
		table, &(Row){{Int16GetDatum((int16) producer->number), CStringGetTextDatum(producer->name),
					   PointerGetDatum(&producer->identity)}});
	table_close(table, NoLock);
}

static RowScan
scan_settings(LOCKMODE lock, int producer, const char *topic, const char *name)
{
	Condition conditions[3] = {EQ(STORED_PRODUCER, Int32GetDatum(producer))};
	int count = 1;

	if (topic != NULL)
		conditions[count++] = EQ(STORED_TOPIC, CStringGetTextDatum(topic));
	if (name != NULL)
		conditions[count++] = EQ(STORED_NAME, CStringGetTextDatum(name));
	return scan_table("stored_settings", lock, conditions, count);
}

List *
tables_read_settings(int producer, const char *topic)
{
	RowScan scan = scan_settings(AccessShareLock, producer, topic, NULL);
	List *settings = NIL;

	while (rows_next(&scan))
	{
		StoredSetting *setting = palloc0(sizeof(StoredSetting));
		char *name = TextDatumGetCString(scan.row.values[STORED_NAME]);

		setting->topic = TextDatumGetCString(scan.row.values[STORED_TOPIC]);
		setting->id = setting_by_name(name);
		setting->text = TextDatumGetCString(scan.row.values[STORED_VALUE]);
		if (!scan.row.nulls[STORED_OWNERS])
			setting->owners = strings_of_array(scan.row.values[STORED_OWNERS]);
		if (setting->id == NO_SETTING)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("kproducer.stored_settings has the unknown setting \"%s\"", name),
					errhint("Install the version of kproducer that wrote it, or delete the row."));
		pfree(name);
		settings = lappend(settings, setting);
	}
	finish_scan(&scan, AccessShareLock);
	return settings;
}

void
tables_write_setting(int producer, const StoredSetting *setting)
{
	const char *name = setting_name(setting->id);
	RowScan scan = scan_settings(RowExclusiveLock, producer, setting->topic, name);

	if (rows_next(&scan))
		rows_delete_current(&scan);
	if (setting->text != NULL)
		rows_insert(scan.table,
					&(Row){{Int32GetDatum(producer), CStringGetTextDatum(setting->topic),
							CStringGetTextDatum(name), CStringGetTextDatum(setting->text),
							array_of_strings(setting->owners)},
						   {[STORED_OWNERS] = setting->owners == NIL}});
	finish_scan(&scan, NoLock);
}

List *
tables_read_limits(void)
{
	RowScan scan = scan_table("topic_limits", AccessShareLock, NULL, 0);
	List *limits = NIL;

	while (rows_next(&scan))
	{
		TopicLimit *limit = palloc(sizeof(TopicLimit));

		limit->role = DatumGetObjectId(scan.row.values[LIMITS_ROLE]);
		limit->patterns = strings_of_array(scan.row.values[LIMITS_TOPICS]);
		limits = lappend(limits, limit);
	}
	finish_scan(&scan, AccessShareLock);
	return limits;
}

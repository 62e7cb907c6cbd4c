#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/varlena.h"

#include "base/host.h"
#include "settings/definition.h"
#include "settings/references.h"
#include "settings/secrets.h"
#include "settings/tables.h"
#include "pg/catalog.h"
#include "pg/rows.h"
#include "outbox/workers/control.h"

/* The value in the row of a secret.  No other row has it, since an empty value resets a setting. */
#define SECRET_PLACEHOLDER ""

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
	LIMITS_TOPICS,
	LIMITS_ROLE_ID
};

/* Scans in the order of the primary key. */
static RowScan
scan_table(const char *table, LOCKMODE lock, const Condition *conditions, int count)
{
	RowScan scan;

	rows_begin_array(&scan, rows_open(table, lock), "pkey", ForwardScanDirection,
					 GetActiveSnapshot(), conditions, count);
	return scan;
}

/* Readers release their lock at once, since they keep only copies.  Writers pass NoLock. */
static void
finish_scan(RowScan *scan, LOCKMODE release)
{
	rows_end(scan);
	table_close(scan->table, release);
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
	wake_relays_at_commit();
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

/*
 * Members of pg_write_all_data may write any table.  These tables decide whose code runs and which
 * of the server's files are read, so they must go through the functions that check that.
 */
PG_FUNCTION_INFO_V1(kproducer_refuse_direct_write);
Datum
kproducer_refuse_direct_write(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");

	Relation table = ((TriggerData *) fcinfo->context)->tg_relation;

	if (!has_privs_of_role(GetUserId(), table->rd_rel->relowner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to write table \"kproducer.%s\" directly",
					   RelationGetRelationName(table)),
				errhint("Use the functions in schema kproducer."));
	return PointerGetDatum(NULL);
}

/* Stores the text as a secret if it is one.  Returns what the row is to hold. */
static const char *
set_secret_aside(int producer, SettingId id, const char *text)
{
	if (id == NO_SETTING || !setting_has(id, FLAG_SECRET))
		return text;

	bool is_secret = text != NULL && !is_reference(text);

	secret_write(producer, id, is_secret ? text : NULL);
	return is_secret ? SECRET_PLACEHOLDER : text;
}

/* The rows of version 0.1.0 hold their secrets.  They pass here when it is updated or restored. */
PG_FUNCTION_INFO_V1(kproducer_move_secret);
Datum
kproducer_move_secret(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");

	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	TupleDesc columns = RelationGetDescr(trigger->tg_relation);
	HeapTuple tuple = trigger->tg_newtuple != NULL ? trigger->tg_newtuple : trigger->tg_trigtuple;
	Row row;

	heap_deform_tuple(tuple, columns, row.values, row.nulls);
	if (row.nulls[STORED_NAME] || row.nulls[STORED_VALUE])
		return PointerGetDatum(tuple);

	const char *value = TextDatumGetCString(row.values[STORED_VALUE]);

	if (strcmp(value, SECRET_PLACEHOLDER) == 0)
		return PointerGetDatum(tuple);
	tables_lock();
	row.values[STORED_VALUE] = CStringGetTextDatum(
		set_secret_aside(DatumGetInt32(row.values[STORED_PRODUCER]),
						 setting_by_name(TextDatumGetCString(row.values[STORED_NAME])), value));
	return PointerGetDatum(heap_form_tuple(columns, row.values, row.nulls));
}

void
tables_lock(void)
{
	/* An object lock, unlike a lock on the relation, does not conflict with VACUUM or a dump. */
	LockDatabaseObject(RelationRelationId, extension_relation("stored_settings"), 0, ExclusiveLock);
}

static const char *const table_names[] = {"producers", "stored_settings", "topic_limits"};

void
tables_begin(void)
{
	/* A snapshot from before pg_repack rewrote a table would miss rows, so the locks come first. */
	for (size_t i = 0; i < lengthof(table_names); i++)
		LockRelationOid(extension_relation(table_names[i]), AccessShareLock);

	/* A catalog snapshot sees the latest commits, and for a table like this it is always fresh. */
	PushCopiedSnapshot(GetCatalogSnapshot(extension_relation("producers")));
}

void
tables_end(void)
{
	PopActiveSnapshot();
	for (size_t i = 0; i < lengthof(table_names); i++)
		UnlockRelationOid(extension_relation(table_names[i]), AccessShareLock);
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

void
tables_delete_producer(int number)
{
	RowScan scan = scan_table("producers", RowExclusiveLock, NULL, 0);
	ListCell *cell;

	while (rows_next(&scan))
		if (DatumGetInt16(scan.row.values[PRODUCERS_NUMBER]) == number)
			rows_delete_current(&scan);
	finish_scan(&scan, NoLock);
	foreach (cell, tables_read_settings(number, NULL))
	{
		StoredSetting *setting = lfirst(cell);

		setting->text = NULL;
		setting->is_missing = false;
		tables_write_setting(number, setting);
	}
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
		setting->name = name;
		setting->id = setting_by_name(name);
		setting->text = TextDatumGetCString(scan.row.values[STORED_VALUE]);
		setting->owners = row_strings(&scan.row, STORED_OWNERS);
		if (setting->id == NO_SETTING)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("kproducer.stored_settings has the unknown setting \"%s\"", name),
					errhint("Install the version of kproducer that wrote it, or delete the row."));
		if (strcmp(setting->text, SECRET_PLACEHOLDER) == 0 && setting_has(setting->id, FLAG_SECRET))
		{
			const char *secret = secret_read(producer, setting->id);

			setting->is_missing = secret == NULL;
			setting->text = secret != NULL ? secret : "";
		}
		settings = lappend(settings, setting);
	}
	finish_scan(&scan, AccessShareLock);
	return settings;
}

void
tables_write_setting(int producer, const StoredSetting *setting)
{
	const char *name = setting->name;
	host_assert(!setting->is_missing && (setting->text == NULL || *setting->text != '\0'));

	const char *value = set_secret_aside(producer, setting->id, setting->text);
	RowScan scan = scan_settings(RowExclusiveLock, producer, setting->topic, name);

	if (rows_next(&scan))
		rows_delete_current(&scan);
	if (value != NULL)
		rows_insert(scan.table,
					&(Row){{Int32GetDatum(producer), CStringGetTextDatum(setting->topic),
							CStringGetTextDatum(name), CStringGetTextDatum(value),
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
		TopicLimit *limit = palloc0(sizeof(TopicLimit));
		List *name;

		/* In version 0.1.0 the first column is the OID. */
		if (TupleDescAttr(RelationGetDescr(scan.table), LIMITS_ROLE)->atttypid == REGROLEOID)
			limit->role = DatumGetObjectId(scan.row.values[LIMITS_ROLE]);
		else if (!scan.row.nulls[LIMITS_ROLE_ID])
			limit->role = DatumGetObjectId(scan.row.values[LIMITS_ROLE_ID]);
		else if (SplitIdentifierString(TextDatumGetCString(scan.row.values[LIMITS_ROLE]), '.',
									   &name) &&
				 name != NIL)
			limit->role_name = linitial(name);
		limit->patterns = strings_of_array(scan.row.values[LIMITS_TOPICS]);
		limits = lappend(limits, limit);
	}
	finish_scan(&scan, AccessShareLock);
	return limits;
}

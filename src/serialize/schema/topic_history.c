/*
 * kproducer.topic_schemas: what must stay the same on a topic when the tables behind it change.
 *
 * A registry refuses a schema whose record has another name than the last one had, so a topic
 * remembers the name that it gave to each row type.  And a key's bytes begin with its schema's id,
 * so a topic remembers its key schemas where there is a choice between two.
 *
 * Like kproducer.schemas, the table is read with SnapshotSelf and may have equal rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "pg/catalog.h"
#include "pg/rows.h"
#include "serialize/schema/schema.h"

#define TABLE "topic_schemas"

enum
{
	COLUMN_TOPIC,
	COLUMN_IS_KEY,
	COLUMN_STORED_AT,
	COLUMN_COPY,
	COLUMN_FINGERPRINT,
	COLUMN_ORIGINS,
	COLUMN_TYPE_NAMES,
	COLUMN_RECORD_NAMES
};

bool
topic_history_is_kept(void)
{
	return OidIsValid(extension_relation_if_any(TABLE));
}

static void
begin_newest_first(RowScan *scan, Relation table, const char *topic, bool is_key)
{
	rows_begin(scan, table, "pkey", BackwardScanDirection, SnapshotSelf,
			   EQ(COLUMN_TOPIC, CStringGetTextDatum(topic)),
			   EQ(COLUMN_IS_KEY, BoolGetDatum(is_key)));
}

static List *
record_names_of(const Row *row)
{
	List *origins = row_strings(row, COLUMN_ORIGINS);
	List *type_names = row_strings(row, COLUMN_TYPE_NAMES);
	List *record_names = row_strings(row, COLUMN_RECORD_NAMES);
	List *names = NIL;
	ListCell *origin;
	ListCell *type_name;
	ListCell *record_name;

	forthree(origin, origins, type_name, type_names, record_name, record_names)
	{
		RecordName *name = palloc(sizeof(RecordName));

		*name = (RecordName){lfirst(origin), lfirst(type_name), lfirst(record_name)};
		names = lappend(names, name);
	}
	return names;
}

TopicHistory
topic_history_load(const char *topic, bool is_key)
{
	Relation table = rows_open(TABLE, AccessShareLock);
	TopicHistory history = {NIL, NIL};
	RowScan scan;

	begin_newest_first(&scan, table, topic, is_key);
	while (rows_next(&scan))
	{
		int64 *fingerprint = palloc(sizeof(int64));

		*fingerprint = DatumGetInt64(scan.row.values[COLUMN_FINGERPRINT]);
		history.fingerprints = lappend(history.fingerprints, fingerprint);
		history.record_names = list_concat(history.record_names, record_names_of(&scan.row));
	}
	rows_end(&scan);
	table_close(table, AccessShareLock);
	return history;
}

static bool
lists_schema(const Row *row, const Schema *schema)
{
	if (DatumGetInt64(row->values[COLUMN_FINGERPRINT]) != schema->fingerprint)
		return false;

	List *listed = record_names_of(row);
	ListCell *left;
	ListCell *right;

	forboth (left, listed, right, schema->record_names)
	{
		const RecordName *a = lfirst(left);
		const RecordName *b = lfirst(right);

		if (strcmp(a->origin, b->origin) != 0 || strcmp(a->type_name, b->type_name) != 0)
			return false;
	}
	return list_length(listed) == list_length(schema->record_names);
}

static void
insert_row(Relation table, const Schema *schema)
{
	Row row = {{CStringGetTextDatum(schema->topic), BoolGetDatum(schema->is_key),
				TimestampTzGetDatum(GetCurrentTimestamp()), DirectFunctionCall1(gen_random_uuid, 0),
				Int64GetDatum(schema->fingerprint)}};
	List *origins = NIL;
	List *type_names = NIL;
	List *record_names = NIL;
	ListCell *cell;

	foreach (cell, schema->record_names)
	{
		const RecordName *name = lfirst(cell);

		origins = lappend(origins, pstrdup(name->origin));
		type_names = lappend(type_names, pstrdup(name->type_name));
		record_names = lappend(record_names, pstrdup(name->record_name));
	}
	row_set_strings(&row, COLUMN_ORIGINS, origins);
	row_set_strings(&row, COLUMN_TYPE_NAMES, type_names);
	row_set_strings(&row, COLUMN_RECORD_NAMES, record_names);
	rows_insert(table, &row);
}

TransactionId
topic_history_add(const Schema *schema)
{
	Relation table = rows_open(TABLE, RowExclusiveLock);
	TransactionId writer = InvalidTransactionId;
	RowScan scan;

	begin_newest_first(&scan, table, schema->topic, schema->is_key);
	while (!TransactionIdIsValid(writer) && rows_next(&scan))
		if (lists_schema(&scan.row, schema))
			writer = HeapTupleHeaderGetXmin(scan.tuple->t_data);
	rows_end(&scan);
	if (!TransactionIdIsValid(writer))
	{
		insert_row(table, schema);
		writer = GetCurrentTransactionId();
	}
	table_close(table, NoLock);
	return writer;
}

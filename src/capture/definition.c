/* What capture() was told about a table. */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "common/string.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/progress.h"
#include "capture/format.h"
#include "capture/state/dependencies.h"
#include "pg/catalog.h"
#include "pg/rows.h"

#define DEFINITIONS "capture_definition"

/* The columns of kproducer.capture_definition. */
enum
{
	TABLE,
	TRIGGER_NAME,
	PRODUCER,
	TOPIC,
	FORMAT,
	KEY_COLUMNS,
	KEY_LABELS,
	COLUMNS,
	EXCLUDE_COLUMNS,
	NEEDED_COLUMNS,
	OPERATIONS,
	CONDITION,
	OPTIONS,
	FOLLOWS_TABLE_KEY,
	KEY_SCHEMA,
	FIRST_NAME,
	TABLE_NAME,
	BY_SCHEMA,
	MASKED_COLUMNS,
	MASKS
};

const char *const operation_names[] = {"insert", "update", "delete", "truncate", "backfill"};

void
definition_set_operations(Definition *definition, List *names)
{
	ListCell *cell;

	definition->sends[OP_BACKFILL] = true;
	foreach (cell, names)
	{
		const char *name = lfirst(cell);
		Operation op = OP_INSERT;

		while (op < OP_BACKFILL && pg_strcasecmp(name, operation_names[op]) != 0)
			op++;
		if (op == OP_BACKFILL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown operation \"%s\"", name),
					errhint("The operations are insert, update, delete and truncate."));
		definition->sends[op] = true;
	}
}

static Definition *
definition_of_row(const Row *row)
{
	Definition *definition = palloc(sizeof(Definition));

	*definition = (Definition){
		.table = DatumGetObjectId(row->values[TABLE]),
		.trigger_name = row_text(row, TRIGGER_NAME),
		.producer = row_text(row, PRODUCER),
		.topic = row_text(row, TOPIC),
		.format = format_by_name(row_text(row, FORMAT)),
		.key_columns = row_strings(row, KEY_COLUMNS),
		.key_labels = row_strings(row, KEY_LABELS),
		.columns = row_strings(row, COLUMNS),
		.exclude_columns = row_strings(row, EXCLUDE_COLUMNS),
		.needed_columns = row_strings(row, NEEDED_COLUMNS),
		.condition = row_text(row, CONDITION),
		.options = DatumGetJsonbPCopy(row->values[OPTIONS]),
		.follows_table_key = row_is_true(row, FOLLOWS_TABLE_KEY),
		.key_schema = row_text(row, KEY_SCHEMA),
		.first_name = row_text(row, FIRST_NAME),
		.table_name = row_text(row, TABLE_NAME),
		.by_schema = row_is_true(row, BY_SCHEMA),
		.masked_columns = row_strings(row, MASKED_COLUMNS),
		.masks = row_strings(row, MASKS),
	};
	definition_set_operations(definition, row_strings(row, OPERATIONS));
	return definition;
}

bool
captures_can_be_read(void)
{
	return OidIsValid(extension_relation_if_any(DEFINITIONS "_pkey")) && extension_is_installed();
}

Definition *
definition_load(Oid table)
{
	RowScan scan;

	return rows_fetch(&scan, DEFINITIONS, ObjectIdGetDatum(table)) ? definition_of_row(&scan.row)
																   : NULL;
}

static Definition *
first_definition(const char *index, const Condition *conditions, int count)
{
	Relation relation = rows_open(DEFINITIONS, AccessShareLock);
	RowScan scan;

	rows_begin_array(&scan, relation, index, ForwardScanDirection, SnapshotSelf, conditions, count);

	Definition *definition = rows_first(&scan) ? definition_of_row(&scan.row) : NULL;

	table_close(relation, AccessShareLock);
	return definition;
}

Definition *
definition_named(const char *table_name)
{
	return first_definition("table_name", &EQ(TABLE_NAME, CStringGetTextDatum(table_name)), 1);
}

bool
any_table_is_captured(void)
{
	return first_definition("pkey", NULL, 0) != NULL;
}

List *
all_definitions(void)
{
	Relation relation = rows_open(DEFINITIONS, AccessShareLock);
	List *definitions = NIL;
	RowScan scan;

	rows_begin_array(&scan, relation, "pkey", ForwardScanDirection, SnapshotSelf, NULL, 0);
	while (rows_next(&scan))
		if (get_rel_name(DatumGetObjectId(scan.row.values[TABLE])) != NULL)
			definitions = lappend(definitions, definition_of_row(&scan.row));
	rows_end(&scan);
	table_close(relation, AccessShareLock);
	return definitions;
}

List *
definitions_of_topic(const char *producer, Bytes topic)
{
	List *definitions = NIL;
	ListCell *cell;

	foreach (cell, all_definitions())
	{
		Definition *definition = lfirst(cell);

		if (definition->topic && bytes_equal(topic, bytes_of_string(definition->topic)) &&
			strcmp(definition->producer, producer) == 0)
			definitions = lappend(definitions, definition);
	}
	return definitions;
}

void
definition_lock(Oid table)
{
	LockDatabaseObject(extension_relation(DEFINITIONS), table, 0, ExclusiveLock);
}

Definition *
definition_of_captured(Oid table)
{
	Definition *definition = definition_load(table);

	if (definition == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s is not captured", table_sql_name(table)),
				errhint("The view kproducer.captures lists those that are."));
	return definition;
}

List *
definitions_over(Oid table)
{
	List *ancestors = get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL;
	List *candidates = lcons_oid(table, ancestors);
	List *definitions = NIL;
	ListCell *cell;

	foreach (cell, candidates)
	{
		Definition *definition = definition_load(lfirst_oid(cell));

		if (definition != NULL)
			definitions = lappend(definitions, definition);
	}
	return definitions;
}

void
definition_store(const Definition *definition)
{
	Row row = {.values = {[TABLE] = ObjectIdGetDatum(definition->table),
						  [OPTIONS] = JsonbPGetDatum(definition->options)}};
	List *operations = NIL;

	for (Operation op = OP_INSERT; op < OP_BACKFILL; op++)
		if (definition->sends[op])
			operations = lappend(operations, pstrdup(operation_names[op]));

	row_set_text(&row, TRIGGER_NAME, definition->trigger_name);
	row_set_text(&row, PRODUCER, definition->producer);
	row_set_text(&row, TOPIC, definition->topic);
	row_set_text(&row, FORMAT, definition->format->name);
	row_set_strings(&row, KEY_COLUMNS, definition->key_columns);
	row_set_strings(&row, KEY_LABELS, definition->key_labels);
	row_set_strings(&row, COLUMNS, definition->columns);
	row_set_strings(&row, EXCLUDE_COLUMNS, definition->exclude_columns);
	row_set_strings(&row, NEEDED_COLUMNS, definition->needed_columns);
	row_set_strings(&row, OPERATIONS, operations);
	row_set_text(&row, CONDITION, definition->condition);
	row_set(&row, FOLLOWS_TABLE_KEY, BoolGetDatum(definition->follows_table_key));
	row_set_text(&row, KEY_SCHEMA, definition->key_schema);
	row_set_text(&row, FIRST_NAME, definition->first_name);
	row_set_text(&row, TABLE_NAME, definition->table_name);
	row_set(&row, BY_SCHEMA, BoolGetDatum(definition->by_schema));
	row_set_strings(&row, MASKED_COLUMNS, definition->masked_columns);
	row_set_strings(&row, MASKS, definition->masks);
	CacheInvalidateRelcacheByRelid(definition->table);
	rows_replace(DEFINITIONS, row.values[TABLE], &row);
}

void
definition_delete(Oid table)
{
	rows_replace(DEFINITIONS, ObjectIdGetDatum(table), NULL);
	dependencies_forget(table);
	faults_clear(table, ALL_FAULTS);
	progress_forget(table);
}

bool
definition_publishes(const Definition *definition, const char *column)
{
	int masked = string_position(definition->masked_columns, column);

	if (masked >= 0 && pg_str_endswith(list_nth(definition->masks, masked), "clude.list"))
		return false;
	return (definition->columns == NIL || string_position(definition->columns, column) >= 0) &&
		   string_position(definition->exclude_columns, column) < 0;
}

Oid
table_owner(Oid table)
{
	Form_pg_class form = class_row(table);

	if (form == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table));
	return form->relowner;
}

static void
check_owner(Oid table)
{
	if (!has_privs_of_role(GetUserId(), table_owner(table)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));
}

void
lock_owned_table(Oid table, LOCKMODE lock)
{
	check_owner(table);
	LockRelationOid(table, lock);
	check_owner(table);
}

char *
table_sql_name(Oid table)
{
	Form_pg_class form = class_row(table);

	/* The view kproducer.captures holds no lock, so the table may just have been dropped. */
	if (form == NULL)
		return psprintf("%u", table);
	return quote_qualified_identifier(get_namespace_name(form->relnamespace),
									  NameStr(form->relname));
}

char *
table_literal(Oid table)
{
	return quote_literal_cstr(table_sql_name(table));
}

void
definition_need_column(Definition *definition, const char *column)
{
	if (string_position(definition->needed_columns, column) < 0)
		definition->needed_columns = lappend(definition->needed_columns, pstrdup(column));
}

char *
plain_table_name(Oid table)
{
	return psprintf("%s.%s", get_namespace_name(get_rel_namespace(table)), get_rel_name(table));
}

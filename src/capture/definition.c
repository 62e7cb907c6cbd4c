/* What capture() was told about a table. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "capture/progress.h"
#include "capture/format.h"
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
	OPTIONS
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
		.options = DatumGetJsonbP(row->values[OPTIONS]),
	};
	definition_set_operations(definition, row_strings(row, OPERATIONS));
	return definition;
}

Definition *
definition_load(Oid table)
{
	RowScan scan;

	return rows_fetch(&scan, DEFINITIONS, ObjectIdGetDatum(table)) ? definition_of_row(&scan.row)
																   : NULL;
}

List *
captured_table_oids(void)
{
	List *rows = rows_fetch_all(DEFINITIONS);
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, rows)
		tables = lappend_oid(tables, DatumGetObjectId(((Row *) lfirst(cell))->values[TABLE]));
	return tables;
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
	CacheInvalidateRelcacheByRelid(definition->table);
	rows_replace(DEFINITIONS, row.values[TABLE], &row);
}

void
definition_delete(Oid table)
{
	rows_replace(DEFINITIONS, ObjectIdGetDatum(table), NULL);
	progress_forget(table);
}

bool
definition_publishes(const Definition *definition, const char *column)
{
	return (definition->columns == NIL || string_position(definition->columns, column) >= 0) &&
		   string_position(definition->exclude_columns, column) < 0;
}

Oid
table_owner(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table));

	Oid owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;

	ReleaseSysCache(tuple);
	return owner;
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
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)),
									  get_rel_name(table));
}

void
definition_need_column(Definition *definition, const char *column)
{
	if (string_position(definition->needed_columns, column) < 0)
		definition->needed_columns = lappend(definition->needed_columns, pstrdup(column));
}

char *
default_topic(Oid table)
{
	return psprintf("%s.%s", get_namespace_name(get_rel_namespace(table)), get_rel_name(table));
}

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
#include "capture/store.h"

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
	WIDTH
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

Definition *
definition_load(Oid table)
{
	Datum values[WIDTH];
	bool nulls[WIDTH];

	if (!store_fetch(STORE_DEFINITIONS, table, values, nulls))
		return NULL;

	Definition *definition = palloc(sizeof(Definition));

	*definition = (Definition){
		.table = table,
		.trigger_name = TextDatumGetCString(values[TRIGGER_NAME]),
		.producer = TextDatumGetCString(values[PRODUCER]),
		.topic = nulls[TOPIC] ? NULL : TextDatumGetCString(values[TOPIC]),
		.format = format_by_name(TextDatumGetCString(values[FORMAT])),
		.key_columns = strings_of_array(values[KEY_COLUMNS], nulls[KEY_COLUMNS]),
		.key_labels = strings_of_array(values[KEY_LABELS], nulls[KEY_LABELS]),
		.columns = strings_of_array(values[COLUMNS], nulls[COLUMNS]),
		.exclude_columns = strings_of_array(values[EXCLUDE_COLUMNS], nulls[EXCLUDE_COLUMNS]),
		.needed_columns = strings_of_array(values[NEEDED_COLUMNS], nulls[NEEDED_COLUMNS]),
		.condition = nulls[CONDITION] ? NULL : TextDatumGetCString(values[CONDITION]),
		.options = DatumGetJsonbP(values[OPTIONS]),
	};
	definition_set_operations(definition, strings_of_array(values[OPERATIONS], false));
	return definition;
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

static Datum
nullable_text(const char *string, bool *isnull)
{
	*isnull = string == NULL;
	return *isnull ? (Datum) 0 : CStringGetTextDatum(string);
}

void
definition_store(const Definition *definition)
{
	Datum values[WIDTH];
	bool nulls[WIDTH] = {false};
	List *operations = NIL;

	for (Operation op = OP_INSERT; op < OP_BACKFILL; op++)
		if (definition->sends[op])
			operations = lappend(operations, pstrdup(operation_names[op]));

	values[TABLE] = ObjectIdGetDatum(definition->table);
	values[TRIGGER_NAME] = CStringGetTextDatum(definition->trigger_name);
	values[PRODUCER] = CStringGetTextDatum(definition->producer);
	values[TOPIC] = nullable_text(definition->topic, &nulls[TOPIC]);
	values[FORMAT] = CStringGetTextDatum(definition->format->name);
	values[KEY_COLUMNS] = array_of_strings(definition->key_columns, &nulls[KEY_COLUMNS]);
	values[KEY_LABELS] = array_of_strings(definition->key_labels, &nulls[KEY_LABELS]);
	values[COLUMNS] = array_of_strings(definition->columns, &nulls[COLUMNS]);
	values[EXCLUDE_COLUMNS] =
		array_of_strings(definition->exclude_columns, &nulls[EXCLUDE_COLUMNS]);
	values[NEEDED_COLUMNS] = array_of_strings(definition->needed_columns, &nulls[NEEDED_COLUMNS]);
	values[OPERATIONS] = array_of_strings(operations, &nulls[OPERATIONS]);
	values[CONDITION] = nullable_text(definition->condition, &nulls[CONDITION]);
	values[OPTIONS] = JsonbPGetDatum(definition->options);
	CacheInvalidateRelcacheByRelid(definition->table);
	store_put(STORE_DEFINITIONS, values, nulls);
}

void
definition_delete(Oid table)
{
	store_delete(STORE_DEFINITIONS, table);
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

/* kproducer.capture() and kproducer.uncapture(). */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/catalog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/progress.h"
#include "capture/format.h"
#include "capture/rows.h"
#include "capture/triggers.h"
#include "base/topic_name.h"

enum
{
	ARG_TABLE,
	ARG_TOPIC,
	ARG_FORMAT,
	ARG_KEY_COLUMNS,
	ARG_COLUMNS,
	ARG_EXCLUDE_COLUMNS,
	ARG_OPERATIONS,
	ARG_CONDITION,
	ARG_OPTIONS,
	ARG_PRODUCER
};

static char *
text_argument(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

static List *
strings_argument(FunctionCallInfo fcinfo, int number)
{
	if (!PG_ARGISNULL(number) && array_contains_nulls(PG_GETARG_ARRAYTYPE_P(number)))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("null array element not allowed in this context"));
	return PG_ARGISNULL(number) ? NIL : strings_of_array(PG_GETARG_DATUM(number));
}

static void
check_capturable(Relation relation)
{
	Form_pg_class form = relation->rd_rel;
	const char *name = RelationGetRelationName(relation);

	if (form->relkind != RELKIND_RELATION && form->relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot capture relation \"%s\"", name),
				errdetail_relkind_not_supported(form->relkind));
	if (form->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot capture temporary table \"%s\"", name));
	if (IsSystemRelation(relation) ||
		strcmp(get_namespace_name(form->relnamespace), "kproducer") == 0)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot capture internal table \"%s\"", name));
	if (form->relkind == RELKIND_RELATION && find_inheritance_children(form->oid, NoLock) != NIL)
		ereport(WARNING, errmsg("tables that inherit from \"%s\" are not captured with it", name),
				errhint("Capture each of them."));
}

static bool
has_column(Relation relation, char *name)
{
	return shape_of_names(RelationGetDescr(relation), list_make1(name))->count == 1;
}

/* A name is taken as it is, or failing that as SQL would take it unquoted. */
static List *
column_names(Relation relation, FunctionCallInfo fcinfo, int number)
{
	List *given = strings_argument(fcinfo, number);
	List *names = NIL;
	ListCell *cell;

	foreach (cell, given)
	{
		char *name = lfirst(cell);

		if (!has_column(relation, name))
			name = downcase_truncate_identifier(name, (int) strlen(name), false);
		if (!has_column(relation, name))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("table \"%s\" has no stored column \"%s\"",
						   RelationGetRelationName(relation), (char *) lfirst(cell)));
		if (string_position(names, name) < 0)
			names = lappend(names, name);
	}
	return names;
}

static List *
primary_key_columns(Relation relation)
{
	List *indexes = RelationGetIndexList(relation);
	List *names = NIL;
	ListCell *cell;

	foreach (cell, indexes)
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT(
			SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell))));

		for (int i = 0; index->indisprimary && i < index->indnkeyatts; i++)
			names = lappend(names, get_attname(index->indrelid, index->indkey.values[i], false));
	}
	return names;
}

static bool
same_strings(List *a, List *b)
{
	for (int i = 0; i < list_length(a); i++)
		if (string_position(b, list_nth(a, i)) != i)
			return false;
	return list_length(a) == list_length(b);
}

static void
define_key(Definition *definition, Relation relation, FunctionCallInfo fcinfo,
		   const Definition *previous)
{
	List *key = PG_ARGISNULL(ARG_KEY_COLUMNS) ? primary_key_columns(relation)
											  : column_names(relation, fcinfo, ARG_KEY_COLUMNS);
	bool unchanged = previous != NULL && same_strings(key, previous->key_columns);
	ListCell *cell;

	if (key == NIL && PG_ARGISNULL(ARG_KEY_COLUMNS))
		ereport(NOTICE,
				errmsg("table %s has no primary key, so its messages have null keys",
					   table_sql_name(definition->table)),
				errhint("Pass key_columns to give them one."));
	foreach (cell, key)
	{
		if (string_position(definition->exclude_columns, lfirst(cell)) >= 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("cannot exclude key column \"%s\"", (char *) lfirst(cell)),
					errhint("Pass key_columns to choose another key."));
		definition_need_column(definition, lfirst(cell));
	}
	definition->key_columns = key;
	definition->key_labels = unchanged ? previous->key_labels : key;
	if (key != NIL && relation->rd_rel->relkind == RELKIND_RELATION &&
		!OidIsValid(find_key_index(relation, shape_of_names(RelationGetDescr(relation), key)).oid))
		ereport(NOTICE,
				errmsg("no unique index makes the key of table %s identify one row",
					   table_sql_name(definition->table)),
				errdetail("The last message for a key is that of the last row to change."));
}

static void
define_operations(Definition *definition, FunctionCallInfo fcinfo)
{
	List *names = strings_argument(fcinfo, ARG_OPERATIONS);

	if (PG_ARGISNULL(ARG_OPERATIONS))
		names = definition->format->is_log ? list_make1("insert")
										   : list_make3("insert", "update", "delete");
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("operations cannot be empty"),
				errhint("Call kproducer.uncapture() to send nothing."));
	definition_set_operations(definition, names);

	const bool *sends = definition->sends;

	if (definition->format->is_log && (sends[OP_UPDATE] || sends[OP_DELETE] || sends[OP_TRUNCATE]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("format %s sends only inserts", definition->format->name));
}

static void
define_columns(Definition *definition, Relation relation, FunctionCallInfo fcinfo)
{
	definition->columns = column_names(relation, fcinfo, ARG_COLUMNS);
	definition->exclude_columns = column_names(relation, fcinfo, ARG_EXCLUDE_COLUMNS);
	if (definition->columns == NIL && !PG_ARGISNULL(ARG_COLUMNS))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("columns cannot be empty"),
				errhint("Pass NULL for all columns."));
	if (definition->format->is_log && !PG_ARGISNULL(ARG_KEY_COLUMNS))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("format %s takes no key_columns", definition->format->name),
				errhint("Use the option table.field.event.key."));
}

static void
define_topic(Definition *definition, bool given)
{
	if (definition->topic == NULL && definition->format->is_log)
		return;
	if (definition->topic == NULL)
		definition->topic = default_topic(definition->table);

	const char *problem = topic_name_problem(bytes_of_string(definition->topic));

	if (problem != NULL && !given)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("\"%s\" cannot be the name of a topic", definition->topic),
				errdetail_internal("%s", problem), errhint("Pass a topic to kproducer.capture()."));
	check_topic_name(bytes_of_string(definition->topic));
}

static Oid
table_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(ARG_TABLE))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("tbl cannot be null"));
	return PG_GETARG_OID(ARG_TABLE);
}

PG_FUNCTION_INFO_V1(kproducer_capture);

Datum
kproducer_capture(PG_FUNCTION_ARGS)
{
	Oid table = table_argument(fcinfo);

	PreventCommandIfReadOnly("kproducer.capture()");
	lock_owned_table(table, ShareRowExclusiveLock);

	Relation relation = relation_open(table, NoLock);
	const Definition *previous = definition_load(table);
	const char *format = text_argument(fcinfo, ARG_FORMAT);
	Definition definition = {
		.table = table,
		.trigger_name = previous != NULL ? previous->trigger_name : choose_trigger_name(relation),
		.producer = pstrdup(producer_by_name(text_argument(fcinfo, ARG_PRODUCER), false)->name),
		.topic = text_argument(fcinfo, ARG_TOPIC),
		.format = format != NULL ? format_by_name(format) : &row_format,
	};

	check_capturable(relation);
	define_operations(&definition, fcinfo);
	define_columns(&definition, relation, fcinfo);
	if (!definition.format->is_log)
		define_key(&definition, relation, fcinfo, previous);
	if (!PG_ARGISNULL(ARG_CONDITION))
		condition_define(&definition, relation, text_argument(fcinfo, ARG_CONDITION));
	options_define(&definition, PG_ARGISNULL(ARG_OPTIONS) ? NULL : PG_GETARG_JSONB_P(ARG_OPTIONS));
	if (definition.format->define != NULL)
		definition.format->define(&definition, relation);
	define_topic(&definition, !PG_ARGISNULL(ARG_TOPIC));
	relation_close(relation, NoLock);

	definition_store(&definition);
	create_triggers(&definition);
	progress_forget(table);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(kproducer_uncapture);

Datum
kproducer_uncapture(PG_FUNCTION_ARGS)
{
	Oid table = table_argument(fcinfo);

	PreventCommandIfReadOnly("kproducer.uncapture()");
	lock_owned_table(table, AccessExclusiveLock);

	const Definition *definition = definition_of_captured(table);

	drop_triggers(definition);
	definition_delete(table);
	PG_RETURN_VOID();
}

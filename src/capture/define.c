/* From the arguments of capture() and alter_capture() to a definition. */
#include "postgres.h"

#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "parser/scansup.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/connector.h"
#include "capture/define.h"
#include "capture/format.h"
#include "capture/key.h"
#include "capture/masks.h"
#include "capture/triggers.h"
#include "base/topic_name.h"

/* A definition while it is being built. */
typedef struct Builder
{
	Definition *definition;
	Relation relation;
	const CaptureArguments *given;
	const Definition *previous; /* or NULL */
	const Definition *kept;		/* what null arguments keep: the previous one, or else all zeroes */
} Builder;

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
column_names(Relation relation, List *given)
{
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

static void
define_operations(const Builder *builder)
{
	Definition *definition = builder->definition;
	const Definition *kept = builder->kept;
	const bool *sends = definition->sends;
	List *names = builder->given->operations.list;

	if (!builder->given->operations.given)
	{
		if (kept->format != NULL && kept->format->is_log == definition->format->is_log &&
			same_option(definition, kept, OPTION_SKIPPED))
		{
			memcpy(definition->sends, kept->sends, sizeof(kept->sends));
			return;
		}
		names =
			definition->format->is_log ? list_make1("insert") : operations_of_options(definition);
	}
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("operations cannot be empty"),
				errhint("Call kproducer.uncapture() to send nothing."));
	definition_set_operations(definition, names);
	if (definition->format->is_log && (sends[OP_UPDATE] || sends[OP_DELETE] || sends[OP_TRUNCATE]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("format %s sends only inserts", definition->format->name));
}

/* A table that takes a capture over may have the same secret under another name. */
static void
check_hidden_columns_exist(const Builder *builder, List *names)
{
	if (builder->kept->table != builder->definition->table)
		column_names(builder->relation, names);
}

static void
define_columns(const Builder *builder)
{
	Definition *definition = builder->definition;
	const CaptureArguments *given = builder->given;

	if (given->columns.given && given->columns.list == NIL && builder->previous == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("columns cannot be empty"),
				errhint("Pass NULL for all columns."));
	check_hidden_columns_exist(
		builder, list_concat_copy(builder->kept->exclude_columns, builder->kept->masked_columns));
	definition->columns = given->columns.given
							  ? column_names(builder->relation, given->columns.list)
							  : list_copy(builder->kept->columns);
	definition->exclude_columns = given->exclude_columns.given
									  ? column_names(builder->relation, given->exclude_columns.list)
									  : list_copy(builder->kept->exclude_columns);
	if (definition->format->is_log && given->key_columns.given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("format %s takes no key_columns", definition->format->name),
				errhint("Use the option table.field.event.key."));
}

static void
choose_key(const Builder *builder)
{
	Definition *definition = builder->definition;
	const Definition *kept = builder->kept;
	const Names *given = &builder->given->key_columns;
	List *own = table_key(builder->relation, definition->format);
	List *by_option = key_of_options(definition, builder->relation);
	bool keeps = kept->format != NULL && !kept->format->is_log &&
				 same_option(definition, kept, OPTION_KEY_COLUMNS) &&
				 (kept->table == definition->table || !kept->follows_table_key);

	if (given->given)
		definition->key_columns = column_names(builder->relation, given->list);
	else if (keeps)
		definition->key_columns = column_names(builder->relation, kept->key_columns);
	else
		definition->key_columns = by_option != NIL ? by_option : own;

	if (keeps && !given->given)
		definition->follows_table_key = kept->follows_table_key;
	else
		definition->follows_table_key =
			same_strings(definition->key_columns, own) && !(given->given && own == NIL);
}

static void
notice_weak_key(const Builder *builder)
{
	const Definition *definition = builder->definition;
	const char *name = table_sql_name(definition->table);
	KeyStrength strength = key_strength(definition);

	if (definition->key_columns == NIL && definition->follows_table_key)
		ereport(NOTICE, errmsg("table %s has no primary key, so its messages have null keys", name),
				errhint("Pass key_columns to give them one."));
	else if (definition->key_columns != NIL && strength != KEY_UNIQUE_NOT_NULL &&
			 builder->relation->rd_rel->relkind == RELKIND_RELATION)
		ereport(NOTICE,
				strength == KEY_UNIQUE
					? errmsg("rows of table %s that have nulls in the key may share it", name)
					: errmsg("no unique index makes the key of table %s identify one row", name),
				errdetail("The last message for a key is that of the last row to change."));
}

static void
define_key(const Builder *builder)
{
	Definition *definition = builder->definition;
	const Definition *previous = builder->previous;
	const CaptureArguments *given = builder->given;
	ListCell *cell;

	choose_key(builder);
	definition->key_labels = definition->key_columns;

	/* The bytes of a key stay as they are, unless alter_capture() is asked to define it anew. */
	if (previous != NULL && same_strings(definition->key_columns, previous->key_columns) &&
		definition->format == previous->format && !(given->alters && given->key_columns.given))
	{
		definition->key_labels = previous->key_labels;
		definition->key_schema = previous->key_schema;
		definition->first_name = previous->first_name;
	}
	else if (!given->by_schema)
		notice_weak_key(builder);
	foreach (cell, definition->key_columns)
	{
		if (string_position(definition->exclude_columns, lfirst(cell)) >= 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("cannot exclude key column \"%s\"", (char *) lfirst(cell)),
					errhint("Pass key_columns to choose another key."));
		definition_need_column(definition, lfirst(cell));
	}
}

static void
define_topic(const Builder *builder)
{
	Definition *definition = builder->definition;

	if (builder->given->topic != NULL)
		check_topic_name(bytes_of_string(builder->given->topic));
	definition->topic =
		builder->given->topic != NULL ? builder->given->topic : builder->kept->topic;
	if (definition->topic != NULL || definition->format->is_log)
		return;
	definition->topic = topic_of_options(definition, builder->given->by_schema);

	const char *problem = topic_name_problem(bytes_of_string(definition->topic));

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("\"%s\" cannot be the name of a topic", definition->topic),
				errdetail_internal("%s", problem), errhint("Pass a topic to kproducer.capture()."));
}

static void
refuse_to_reveal(const char *what, const char *argument)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("this call would publish %s, which the present capture hides", what),
		errhint(
			"Use kproducer.alter_capture(), which changes only the arguments given, or pass %s.",
			argument));
}

/* capture() replaces a definition, but it takes an explicit argument to publish more. */
static void
check_nothing_is_revealed(const Builder *builder)
{
	const Definition *previous = builder->previous;
	const CaptureArguments *given = builder->given;
	TupleDesc desc = RelationGetDescr(builder->relation);

	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(desc, i)->attname);
		const char *what = psprintf("column \"%s\"", name);

		if (!is_stored_column(TupleDescAttr(desc, i)) ||
			!definition_publishes(builder->definition, name))
			continue;
		if (!definition_publishes(previous, name) && !given->columns.given &&
			!given->exclude_columns.given)
			refuse_to_reveal(what, "exclude_columns => '{}'");
		if (string_position(previous->masked_columns, name) >= 0 &&
			string_position(builder->definition->masked_columns, name) < 0)
			refuse_to_reveal(what, "the option that masks it");
	}
	if (previous->condition != NULL && given->condition == NULL)
		refuse_to_reveal("rows outside the condition", "condition => ''");
}

Definition *
definition_build(Relation relation, const CaptureArguments *given, const Definition *previous)
{
	static const Definition nothing;
	const Definition *kept = given->alters ? previous : &nothing;
	Definition *definition = palloc(sizeof(Definition));
	Builder builder = {definition, relation, given, previous, kept};
	Oid table = RelationGetRelid(relation);
	const char *condition = given->condition != NULL ? given->condition : kept->condition;

	host_assert(kept != NULL);
	*definition = (Definition){
		.table = table,
		.trigger_name = previous != NULL && previous->table == table
							? previous->trigger_name
							: choose_trigger_name(relation),
		.producer = given->producer == NULL && kept->producer != NULL
						? kept->producer
						: pstrdup(producer_by_name(given->producer, false)->name),
		.format = given->format != NULL	 ? format_by_name(given->format)
				  : kept->format != NULL ? kept->format
										 : &row_format,
		.first_name = plain_table_name(table),
		.table_name = table_sql_name(table),
		.by_schema = given->by_schema || kept->by_schema,
	};
	if (previous == NULL || previous->table != table)
		check_capturable(relation);
	options_define(definition, kept->options, given->options);
	define_operations(&builder);
	define_columns(&builder);
	if (!definition->format->is_log)
		define_key(&builder);
	masks_define(definition, previous, relation);
	if (condition != NULL && (condition[0] != '\0' || previous == NULL))
		condition_define(definition, relation, condition);
	define_topic(&builder);
	if (definition->format->define != NULL)
		definition->format->define(definition, relation);
	if (previous != NULL && !given->alters)
		check_nothing_is_revealed(&builder);
	return definition;
}

/* Captures that tables get by their names: from their schema, or from a table that they replace. */
#include "postgres.h"

#include <fnmatch.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/dependency.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/connector.h"
#include "capture/by_name/copies.h"
#include "capture/format.h"
#include "capture/rows.h"
#include "capture/by_name/schemas.h"
#include "capture/state/review.h"
#include "pg/catalog.h"
#include "pg/owner.h"
#include "pg/rows.h"

#define SCHEMAS "capture_schemas"

/* The columns of kproducer.capture_schemas. */
enum
{
	SCHEMA,
	EXCLUDE,
	FORMAT,
	OPTIONS,
	PRODUCER,
	CAPTURED_BY
};

/* The captures of tables that this transaction has dropped. */
static List *dropped_definitions;

static bool
load_schema_named(const char *name, Row *row)
{
	RowScan scan;

	if (name == NULL || !faults_are_tracked() ||
		!rows_fetch(&scan, SCHEMAS, CStringGetTextDatum(name)))
		return false;
	*row = scan.row;
	return true;
}

static bool
load_schema(Oid schema, Row *row)
{
	return load_schema_named(get_namespace_name(schema), row);
}

/* A table that is created while its schema is being captured must be seen by one of the two. */
static void
lock_schema(Oid schema, LOCKMODE lock)
{
	LockDatabaseObject(extension_relation(SCHEMAS), schema, 0, lock);
}

bool
any_schema_is_captured(void)
{
	return faults_are_tracked() && rows_fetch_all(SCHEMAS) != NIL;
}

static bool
is_excluded(const Row *schema, const char *name)
{
	List *patterns = row_strings(schema, EXCLUDE);
	ListCell *cell;

	foreach (cell, patterns)
		if (strcmp(lfirst(cell), name) == 0 || fnmatch(lfirst(cell), name, 0) == 0)
			return true;
	return false;
}

static bool
is_wanted(const Row *schema, Form_pg_class table)
{
	return (table->relkind == RELKIND_RELATION || table->relkind == RELKIND_PARTITIONED_TABLE) &&
		   !table->relispartition && !is_excluded(schema, NameStr(table->relname)) &&
		   options_include_table(DatumGetJsonbP(schema->values[OPTIONS]), table->oid) &&
		   !OidIsValid(getExtensionOfObject(RelationRelationId, table->oid));
}

static CaptureArguments
arguments_of(const Row *schema)
{
	return (CaptureArguments){.format = row_text(schema, FORMAT),
							  .options = DatumGetJsonbP(schema->values[OPTIONS]),
							  .producer = row_text(schema, PRODUCER),
							  .by_schema = true};
}

/* In OID order, so that two calls lock them in the same order. */
static List *
tables_in(Oid schema)
{
	List *rows = catalog_rows(RelationRelationId, InvalidOid, Anum_pg_class_relnamespace, schema);
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, rows)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT((HeapTuple) lfirst(cell));

		if (form->relkind == RELKIND_RELATION || form->relkind == RELKIND_PARTITIONED_TABLE)
			tables = lappend_oid(tables, form->oid);
	}
	list_sort(tables, list_oid_cmp);
	return tables;
}

static void
show_table(void *table)
{
	errcontext("capturing table %s; pass its name in exclude to leave it out", (char *) table);
}

/* `changes` are for a table that an earlier call has captured, and that may have been altered. */
static void
bring_into_line(const Row *schema, Oid table, const CaptureArguments *changes, bool is_repeated)
{
	ErrorContextCallback context = {error_context_stack, show_table, table_sql_name(table)};
	const Definition *definition = definition_load(table);
	Form_pg_class form = class_row(table);
	CaptureArguments arguments = definition != NULL ? *changes : arguments_of(schema);

	if (form == NULL || (definition != NULL ? !definition->by_schema : !is_wanted(schema, form)))
		return;
	error_context_stack = &context;
	lock_owned_table(table, is_wanted(schema, form) ? ShareRowExclusiveLock : AccessExclusiveLock);
	if (definition == NULL && is_repeated)
		hide_copied_columns(table, &arguments);
	if (is_wanted(schema, form))
		capture_table(table, &arguments);
	else
		end_capture(definition);
	error_context_stack = context.previous;
}

static const char *
schema_name(Oid schema)
{
	const char *name = get_namespace_name(schema);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema with OID %u does not exist", schema));
	return name;
}

void
capture_schema(Oid schema, Names exclude, const CaptureArguments *given)
{
	Row row = {.nulls = {[EXCLUDE] = true}};

	lock_schema(schema, ExclusiveLock);

	bool again = load_schema(schema, &row);
	Definition common = {.format = format_by_name(given->format != NULL ? given->format
												  : again				? row_text(&row, FORMAT)
																		: "row")};
	CaptureArguments changes = *given;
	List *tables = tables_in(schema);
	ListCell *cell;

	/* Only the checked options are stored: a connector's configuration has passwords too. */
	options_define(&common, again ? DatumGetJsonbP(row.values[OPTIONS]) : NULL, given->options);
	changes.options =
		options_replacing(common.options, again ? DatumGetJsonbP(row.values[OPTIONS]) : NULL);
	changes.format = pstrdup(common.format->name);
	changes.alters = changes.by_schema = true;
	row_set_text(&row, SCHEMA, schema_name(schema));
	if (exclude.given)
		row_set_strings(&row, EXCLUDE, exclude.list);
	row_set_text(&row, FORMAT, common.format->name);
	row_set(&row, OPTIONS, JsonbPGetDatum(common.options));
	if (given->producer != NULL || !again)
		row_set_text(&row, PRODUCER, producer_by_name(given->producer, false)->name);
	row_set_text(&row, CAPTURED_BY, GetUserNameFromId(GetUserId(), false));
	rows_replace(SCHEMAS, row.values[SCHEMA], &row);

	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured table", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	foreach (cell, tables)
	{
		bring_into_line(&row, lfirst_oid(cell), &changes, again);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

void
forget_schema(const char *name)
{
	if (faults_are_tracked())
		rows_replace(SCHEMAS, CStringGetTextDatum(name), NULL);
}

void
after_schema_renamed(Oid schema, const char *old_name)
{
	Row row;

	lock_schema(schema, ExclusiveLock);
	if (!load_schema_named(old_name, &row))
		return;
	forget_schema(old_name);
	row_set_text(&row, SCHEMA, schema_name(schema));
	rows_replace(SCHEMAS, row.values[SCHEMA], &row);
}

void
uncapture_schema(Oid schema)
{
	Row row;
	ListCell *cell;

	lock_schema(schema, ExclusiveLock);
	if (!load_schema(schema, &row))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("schema \"%s\" is not captured", schema_name(schema)));

	List *tables = tables_in(schema);

	forget_schema(schema_name(schema));
	foreach (cell, tables)
	{
		const Definition *definition = definition_load(lfirst_oid(cell));

		if (definition == NULL || !definition->by_schema)
			continue;
		lock_owned_table(definition->table, AccessExclusiveLock);
		end_capture(definition);
	}
}

List *
uncaptured_tables(Oid schema)
{
	Row row;
	List *tables = load_schema(schema, &row) ? tables_in(schema) : NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		Form_pg_class form = class_row(lfirst_oid(cell));

		if (form == NULL || definition_load(form->oid) != NULL || !is_wanted(&row, form))
			tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

bool
exclude_from_schema(Oid table)
{
	Form_pg_class form = class_row(table);
	Row row;

	if (!load_schema(form->relnamespace, &row) || !is_wanted(&row, form))
		return false;
	lock_schema(form->relnamespace, ShareUpdateExclusiveLock);
	if (!load_schema(form->relnamespace, &row))
		return false;
	row_set_strings(&row, EXCLUDE, lappend(row_strings(&row, EXCLUDE), NameStr(form->relname)));
	rows_replace(SCHEMAS, row.values[SCHEMA], &row);
	return true;
}

typedef struct Attempt
{
	Oid table;
	CaptureArguments arguments;
	const Definition *previous; /* of the table that it replaces, or NULL */
} Attempt;

static void
capture_new_table(void *argument)
{
	Attempt *attempt = argument;

	lock_owned_table(attempt->table, ShareRowExclusiveLock);
	hide_copied_columns(attempt->table, &attempt->arguments);
	capture_table(attempt->table, &attempt->arguments);
}

static void
warn_of_failure(Oid table, const char *error)
{
	if (error != NULL)
		ereport(WARNING, errmsg("table %s is not captured: %s", table_sql_name(table), error),
				errhint("kproducer.captures shows what to do."));
}

void
capture_if_in_schema(Oid table)
{
	Form_pg_class form = class_row(table);
	Row schema;

	if (!faults_are_tracked() || creating_extension || form->relpersistence == RELPERSISTENCE_TEMP)
		return;
	lock_schema(form->relnamespace, AccessShareLock);
	if (!load_schema(form->relnamespace, &schema) || !is_wanted(&schema, form) ||
		definition_load(table) != NULL)
		return;

	/* As the role that captured the schema, which may not publish what it does not own. */
	Oid role = get_role_oid(row_text(&schema, CAPTURED_BY), true);

	warn_of_failure(table, OidIsValid(role) ? try_as_role(role, capture_new_table,
														  &(Attempt){table, arguments_of(&schema)})
											: "the role that captured its schema no longer exists");
}

static void
take_over(void *argument)
{
	Attempt *attempt = argument;
	const Definition *previous = attempt->previous;
	const Definition *own = definition_load(attempt->table);
	bool was_dropped = get_rel_name(previous->table) == NULL;
	bool had_keys = was_dropped || table_has_rows(previous->table) ||
					faults_of(previous->table, FAULT_STALE_KEYS) != NIL;
	Fault fault = {FAULT_STALE_KEYS,
				   "This table has replaced the one that was captured under its name."};

	lock_owned_table(attempt->table, AccessExclusiveLock);

	Relation relation = relation_open(attempt->table, NoLock);
	const Definition *definition = definition_build(relation, &attempt->arguments, previous);

	relation_close(relation, NoLock);
	refuse_unlogged(definition, attempt->table);
	if (own != NULL)
		end_capture(own);
	if (!was_dropped)
	{
		end_capture(previous);
		exclude_from_schema(previous->table);
	}
	start_capture(definition, NULL);
	review_after_definition(definition, true);
	if (had_keys)
		fault_report(definition, fault);
	fault.kind = FAULT_UNSENT_ROWS;
	report_if_not_empty(definition, list_make1(&fault), true);
}

static const Definition *
capture_with_name(const char *name)
{
	const Definition *definition = definition_named(name);
	ListCell *cell;

	/* The table is still there if its DROP was rolled back to a savepoint. */
	foreach (cell, dropped_definitions)
		if (definition == NULL && same_string(((Definition *) lfirst(cell))->table_name, name) &&
			get_rel_name(((Definition *) lfirst(cell))->table) == NULL)
			definition = lfirst(cell);
	return definition;
}

/*
 * Moves a capture to the table that has taken its name.  It runs as the old table's owner, so that
 * nobody gets at a topic by choosing a name.  Returns whether there was such a capture.
 */
static bool
replace_namesake(Oid table, bool was_renamed)
{
	const Definition *previous =
		faults_are_tracked() ? capture_with_name(table_sql_name(table)) : NULL;
	const Definition *own = previous != NULL ? definition_load(table) : NULL;
	char kind = get_rel_relkind(table);

	if (previous == NULL || previous->table == table || (own != NULL && !own->by_schema) ||
		(kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE))
		return false;

	bool was_dropped = get_rel_name(previous->table) == NULL;

	/* A new table may have nothing to do with the old one, and then must not be published. */
	if (!was_renamed && !previous->by_schema && was_dropped)
		return false;
	if (!was_renamed && !previous->by_schema)
		warn_of_failure(table, psprintf("the capture of that name stays with table %s",
										table_sql_name(previous->table)));
	else
		warn_of_failure(
			table,
			try_as_role(
				was_dropped ? GetUserId() : table_owner(previous->table), take_over,
				&(Attempt){table, {.alters = true, .by_schema = previous->by_schema}, previous}));
	return true;
}

void
after_table_created(Oid table)
{
	if (!replace_namesake(table, false))
		capture_if_in_schema(table);
}

void
after_table_renamed(Oid table, Oid old_schema, const char *old_name)
{
	Row schema;

	if (replace_namesake(table, true) || definition_load(table) != NULL)
		return;
	if (load_schema(old_schema, &schema) && is_excluded(&schema, old_name))
		exclude_from_schema(table);
	else
		capture_if_in_schema(table);
}

/* pg_partman, for one, creates an ordinary table and then attaches it. */
void
schema_table_became_partition(Oid table)
{
	const Definition *definition = definition_load(table);

	if (definition != NULL && definition->by_schema)
		end_capture(definition);
}

static void
forget_dropped_captures(void *unused)
{
	dropped_definitions = NIL;
}

void
remember_dropped_capture(const Definition *definition)
{
	static MemoryContextCallback at_end = {forget_dropped_captures};
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (dropped_definitions == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	dropped_definitions = lcons(definition_load(definition->table), dropped_definitions);
	MemoryContextSwitchTo(caller);
}

bool
any_capture_was_dropped(void)
{
	return dropped_definitions != NIL;
}

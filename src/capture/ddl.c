/* Keeping captures in step with ALTER, and saying so when rows change with no message. */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/ddl.h"
#include "capture/format.h"
#include "capture/progress.h"
#include "capture/triggers.h"

static void
warn_of_unsent_rows(const Definition *definition, const char *cause)
{
	const char *name = table_sql_name(definition->table);

	if (definition->format->is_log)
		return;
	progress_forget(definition->table);
	ereport(WARNING,
			errmsg("%s changes rows of captured table %s, but sends no messages", cause, name),
			errhint("To publish them, CALL kproducer.backfill(%s).", quote_literal_cstr(name)));
}

void
warn_of_vanished_rows(const Definition *definition, const char *cause)
{
	if (!definition->format->is_log)
		ereport(WARNING,
				errmsg("%s removes rows from captured table %s, but sends no messages", cause,
					   table_sql_name(definition->table)),
				errdetail("Consumers of topic \"%s\" still have those rows.", definition->topic),
				errhint("To publish their removal, DELETE them while the partition is attached."));
}

static void
check_condition(const Definition *definition)
{
	/* Whoever holds a stronger lock is not worth a deadlock. */
	if (definition->condition == NULL ||
		!ConditionalLockRelationOid(definition->table, AccessShareLock))
		return;

	Relation relation = try_table_open(definition->table, NoLock);

	if (relation == NULL)
		return;

	const char *defect = condition_defect(condition_compile(definition, relation));

	if (defect != NULL)
		ereport(
			WARNING,
			errmsg("messages of captured table %s will be held", table_sql_name(definition->table)),
			errdetail_internal("%c%s.", pg_ascii_toupper(defect[0]), defect + 1),
			errhint("Call kproducer.capture() again with a valid condition.  Then discard what was "
					"held, and call kproducer.backfill()."));
	table_close(relation, AccessShareLock);
}

static List *
definitions_among(List *tables)
{
	List *definitions = NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		Definition *definition = definition_load(lfirst_oid(cell));

		if (definition != NULL)
			definitions = lappend(definitions, definition);
	}
	return definitions;
}

void
check_all_conditions(void)
{
	List *definitions = definitions_among(captured_table_oids());
	ListCell *cell;

	foreach (cell, definitions)
		check_condition(lfirst(cell));
}

static Oid
declared_type(Oid table)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_reloftype, ObjectIdGetDatum(table));
}

/* The captures whose columns change with those of this table or composite type. */
static List *
definitions_under(Oid relation)
{
	if (get_rel_relkind(relation) != RELKIND_COMPOSITE_TYPE)
		return definitions_among(find_all_inheritors(relation, NoLock, NULL));

	List *captured = captured_table_oids();
	List *typed = NIL;
	ListCell *cell;

	foreach (cell, captured)
		if (declared_type(lfirst_oid(cell)) == get_rel_type_id(relation))
			typed = lappend_oid(typed, lfirst_oid(cell));
	return definitions_among(typed);
}

static bool
rename_in(List *names, const RenameStmt *statement)
{
	int position = string_position(names, statement->subname);

	if (position >= 0)
		lfirst(list_nth_cell(names, position)) = statement->newname;
	return position >= 0;
}

static void
follow_rename(Definition *definition, const RenameStmt *statement)
{
	bool needed = rename_in(definition->needed_columns, statement);
	bool listed = rename_in(definition->columns, statement);
	bool excluded = rename_in(definition->exclude_columns, statement);

	rename_in(definition->key_columns, statement);
	if (needed && definition->condition != NULL)
	{
		Relation relation = table_open(definition->table, NoLock);

		condition_rename_column(definition, relation, statement->subname, statement->newname);
		table_close(relation, NoLock);
	}
	if (needed && definition->format->rename_column != NULL)
		definition->format->rename_column(definition, statement->subname, statement->newname);
	if (needed || listed || excluded)
		definition_store(definition);
}

void
after_column_rename(const RenameStmt *statement)
{
	Oid relation = RangeVarGetRelid(statement->relation, NoLock, true);
	List *definitions = OidIsValid(relation) ? definitions_under(relation) : NIL;
	ListCell *cell;

	foreach (cell, definitions)
		follow_rename(lfirst(cell), statement);
}

void
after_partition_created(Oid partition)
{
	List *definitions = definitions_over(partition);
	ListCell *cell;

	foreach (cell, definitions)
		create_truncate_triggers(lfirst(cell), partition);
}

static void
after_partition_command(Oid parent, const AlterTableCmd *command)
{
	Oid partition = RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true);
	List *definitions = OidIsValid(partition) ? definitions_over(parent) : NIL;
	ListCell *cell;

	foreach (cell, definitions)
	{
		if (command->subtype == AT_AttachPartition)
		{
			create_truncate_triggers(lfirst(cell), partition);
			warn_of_unsent_rows(lfirst(cell), "ATTACH PARTITION");
		}
		else
		{
			drop_truncate_triggers(lfirst(cell), partition);
			warn_of_vanished_rows(lfirst(cell), "DETACH PARTITION");
		}
	}
}

static void
after_column_added(const Definition *definition, const char *name)
{
	HeapTuple tuple = SearchSysCacheCopyAttName(definition->table, name);
	Form_pg_attribute column = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;

	if (column == NULL || !definition_publishes(definition, name))
		return;
	if (column->atthasdef || column->atthasmissing || column->attidentity != '\0')
		warn_of_unsent_rows(definition, "adding a column with a default");
	if (definition->format->check_column != NULL)
		definition->format->check_column(definition, column);
}

static void
after_column_command(Oid relation, const AlterTableCmd *command)
{
	List *definitions = definitions_under(relation);
	ListCell *cell;

	foreach (cell, definitions)
	{
		const Definition *definition = lfirst(cell);

		if (command->subtype == AT_AddColumn)
			after_column_added(definition, castNode(ColumnDef, command->def)->colname);
		else if (string_position(definition->needed_columns, command->name) >= 0)
			check_condition(definition);
	}
}

void
after_alter_table(const AlterTableStmt *statement)
{
	Oid relation = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	if (!OidIsValid(relation))
		return;
	foreach (cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AttachPartition || command->subtype == AT_DetachPartition ||
			command->subtype == AT_DetachPartitionFinalize)
			after_partition_command(relation, command);
		else if (command->subtype == AT_AddColumn || command->subtype == AT_AlterColumnType)
			after_column_command(relation, command);
	}
}

/* Each partition is rewritten by itself, and one warning will do. */
void
on_column_rewrite(Oid table, const Node *statement)
{
	static struct
	{
		const Node *statement;
		TransactionId xid;
		TimestampTz started;
		Oid table;
	} warned;
	List *definitions = definitions_over(table);
	ListCell *cell;

	foreach (cell, definitions)
	{
		const Definition *definition = lfirst(cell);

		if (warned.statement == statement && warned.xid == GetCurrentTransactionId() &&
			warned.started == GetCurrentStatementStartTimestamp() &&
			warned.table == definition->table)
			continue;
		warn_of_unsent_rows(definition, "rewriting a column");
		warned.statement = statement;
		warned.xid = GetCurrentTransactionId();
		warned.started = GetCurrentStatementStartTimestamp();
		warned.table = definition->table;
	}
}

static bool
publishes_type(const Definition *definition, Oid type)
{
	char *name;

	for (AttrNumber number = 1; (name = get_attname(definition->table, number, true)); number++)
	{
		Oid declared = get_atttype(definition->table, number);
		const SqlType *column = OidIsValid(declared) ? sql_type(declared) : NULL;

		if (column != NULL && (column->element != NULL ? column->element : column)->base == type &&
			definition_publishes(definition, name))
			return true;
	}
	return false;
}

void
after_enum_label_rename(const AlterEnumStmt *statement)
{
	Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName));
	List *definitions = definitions_among(captured_table_oids());
	ListCell *cell;

	foreach (cell, definitions)
	{
		if (publishes_type(lfirst(cell), type))
			warn_of_unsent_rows(lfirst(cell), "renaming a label");
		check_condition(lfirst(cell));
	}
}

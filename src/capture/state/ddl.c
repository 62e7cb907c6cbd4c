/* What only the text of a DDL command can tell about its effect on captures. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/format.h"
#include "capture/rows.h"
#include "capture/by_name/schemas.h"
#include "capture/state/ddl.h"
#include "capture/state/review.h"
#include "capture/state/unsent.h"
#include "capture/triggers.h"
#include "pg/catalog.h"

List *
tables_using_type(Oid changed)
{
	List *types = list_make1_oid(changed);
	List *tables = NIL;
	ListCell *cell;

	for (int i = 0; i < list_length(types); i++)
	{
		List *rows = dependents_of(TypeRelationId, list_nth_oid(types, i));

		foreach (cell, rows)
		{
			Form_pg_depend depend = (Form_pg_depend) GETSTRUCT((HeapTuple) lfirst(cell));
			Oid type = depend->classid == TypeRelationId ? depend->objid : InvalidOid;

			if (depend->classid == RelationRelationId)
			{
				tables = list_append_unique_oid(tables, depend->objid);
				type = get_rel_type_id(depend->objid);
			}
			if (OidIsValid(type))
				types = list_append_unique_oid(types, type);
		}
	}
	return tables;
}

List *
tables_sharing_columns(Oid relation)
{
	List *tables;
	ListCell *cell;

	if (get_rel_relkind(relation) != RELKIND_COMPOSITE_TYPE)
		return find_all_inheritors(relation, NoLock, NULL);
	tables = tables_using_type(get_rel_type_id(relation));
	foreach (cell, tables)
		if (class_row(lfirst_oid(cell))->reloftype != get_rel_type_id(relation))
			tables = foreach_delete_current(tables, cell);
	return tables;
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
	bool masked = rename_in(definition->masked_columns, statement);

	rename_in(definition->key_columns, statement);
	if (needed && definition->condition != NULL)
	{
		Relation relation = table_open(definition->table, NoLock);

		condition_rename_column(definition, relation, statement->subname, statement->newname);
		table_close(relation, NoLock);
	}
	if (needed && definition->format->rename_column != NULL)
		definition->format->rename_column(definition, statement->subname, statement->newname);
	if (needed || listed || excluded || masked)
		definition_store(definition);
}

void
after_column_rename(const RenameStmt *statement)
{
	Oid relation = RangeVarGetRelid(statement->relation, NoLock, true);
	List *tables = OidIsValid(relation) ? tables_sharing_columns(relation) : NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		Definition *definition = definition_load(lfirst_oid(cell));

		if (definition != NULL)
			follow_rename(definition, statement);
	}
}

void
after_partition_added(Oid parent, Oid partition)
{
	List *definitions = definitions_over(parent);
	ListCell *cell;

	foreach (cell, definitions)
	{
		refuse_unlogged(lfirst(cell), partition);
		create_truncate_triggers(lfirst(cell), partition);
		if (OidIsValid(find_foreign(lfirst(cell), partition)))
			ereport(WARNING,
					errmsg("the capture of table %s needs attention",
						   table_sql_name(((Definition *) lfirst(cell))->table)),
					errdetail("The rows of a foreign partition can change with no message."));
		else if (table_has_rows(partition))
			fault_report(lfirst(cell), (Fault){FAULT_UNSENT_ROWS,
											   psprintf("Partition %s was attached with rows.",
														table_sql_name(partition)),
											   partition});
	}
}

static void
after_partition_detached(Oid parent, Oid partition)
{
	List *definitions = definitions_over(parent);
	ListCell *cell;

	foreach (cell, definitions)
	{
		drop_truncate_triggers(lfirst(cell), partition);
		if (table_has_rows(partition))
			report_removed_rows(lfirst(cell),
								"A partition was detached with its rows, and no messages.");
	}
}

static void
refuse_set_unlogged(Oid table)
{
	List *definitions = definitions_over(table);
	ListCell *cell;

	foreach (cell, definitions)
		refuse_unlogged(lfirst(cell), table);
}

void
after_alter_table(const AlterTableStmt *statement)
{
	Oid table = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	if (!OidIsValid(table) || statement->objtype == OBJECT_INDEX)
		return;
	foreach (cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);
		Oid partition = command->def != NULL && IsA(command->def, PartitionCmd)
							? RangeVarGetRelid(((PartitionCmd *) command->def)->name, NoLock, true)
							: InvalidOid;

		if (OidIsValid(partition) && command->subtype == AT_AttachPartition)
		{
			schema_table_became_partition(partition);
			after_partition_added(table, partition);
		}
		else if (OidIsValid(partition))
		{
			after_partition_detached(table, partition);
			exclude_from_schema(partition);
		}
		else if (command->subtype == AT_SetUnLogged)
			refuse_set_unlogged(table);
		else if (command->subtype == AT_SetLogged || command->subtype == AT_ChangeOwner)
			capture_if_in_schema(table);
	}
}

/* Between integer types, a value either stays the same or makes the command fail. */
static bool
only_widens_integer(Oid table, const AlterTableCmd *command)
{
	const Node *using = castNode(ColumnDef, command->def)->raw_default;
	Oid type = getBaseType(get_atttype(table, get_attnum(table, command->name)));

	if (using != NULL && IsA(using, TypeCast))
		using = ((const TypeCast *) using)->arg;
	if (using != NULL && !(IsA(using, ColumnRef) && equal(((const ColumnRef *) using)->fields,
														  list_make1(makeString(command->name)))))
		return false;
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

void
before_rewrite(Oid table, const AlterTableStmt *statement)
{
	List *definitions = definitions_over(table);
	ListCell *cell;
	ListCell *each;

	foreach (each, definitions)
	{
		List *faults = NIL;

		foreach (cell, statement->cmds)
		{
			const AlterTableCmd *command = lfirst(cell);

			if (command->subtype == AT_AlterColumnType ? !only_widens_integer(table, command)
													   : is_set_expression(command))
				faults = add_value_faults(faults, lfirst(each), command->name, VALUES_CHANGED);
		}
		if (faults != NIL && table_has_rows(table))
			report_if_not_empty(lfirst(each), faults, false);
	}
}

void
after_function_replaced(Oid function)
{
	const char *call =
		psprintf("%s(", quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
												   get_func_name(function)));
	const char *cause = "A function that the condition calls was replaced.";
	List *definitions = definitions_with_user_conditions();
	ListCell *cell;

	foreach (cell, definitions)
		if (strstr(((Definition *) lfirst(cell))->condition, call) != NULL)
			report_if_not_empty(lfirst(cell),
								list_make2(&((Fault){FAULT_STALE_KEYS, cause}),
										   &((Fault){FAULT_UNSENT_ROWS, cause})),
								false);
}

void
review_user_conditions(void)
{
	List *definitions = definitions_with_user_conditions();
	ListCell *cell;

	foreach (cell, definitions)
		review_capture(((Definition *) lfirst(cell))->table, (Scope){InvalidOid});
}

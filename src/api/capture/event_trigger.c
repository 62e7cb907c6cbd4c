/* The event trigger through which captures learn of DDL. */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/ddl.h"
#include "capture/triggers.h"
#include "pg/catalog.h"

typedef struct Object
{
	Oid catalog;
	Oid oid;
	int32 column;
	char *name; /* of a dropped column or trigger */
} Object;

/* The queries name no operator, so search_path cannot affect them. */
static List *
fetch_objects(const char *query)
{
	List *objects = NIL;
	bool isnull;

	if (SPI_execute(query, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the objects of a DDL command");
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];
		TupleDesc desc = SPI_tuptable->tupdesc;
		Object *object = palloc(sizeof(Object));

		object->catalog = DatumGetObjectId(SPI_getbinval(row, desc, 1, &isnull));
		object->oid = DatumGetObjectId(SPI_getbinval(row, desc, 2, &isnull));
		object->column = DatumGetInt32(SPI_getbinval(row, desc, 3, &isnull));
		object->name = SPI_getvalue(row, desc, 4);
		objects = lappend(objects, object);
	}
	return objects;
}

static void
after_column_drop(const Object *column)
{
	const Definition *definition = definition_load(column->oid);

	if (definition != NULL && get_rel_name(column->oid) != NULL &&
		string_position(definition->needed_columns, column->name) >= 0)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop column \"%s\" of captured table %s", column->name,
					   table_sql_name(column->oid)),
				string_position(definition->key_columns, column->name) >= 0
					? errdetail("It is part of the key of the messages.")
					: errdetail("The condition or the format of the capture uses it."),
				errhint("First call kproducer.capture() so that it is not used, or "
						"kproducer.uncapture()."));
}

/* A dropped partition has left no trace of its parent, but for the name of its trigger. */
static void
warn_of_dropped_partitions(List *captured, List *trigger_names)
{
	ListCell *cell;

	foreach (cell, captured)
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			continue;

		const Definition *definition = definition_load(lfirst_oid(cell));

		if (definition != NULL && string_position(trigger_names, definition->trigger_name) >= 0)
			warn_of_vanished_rows(definition, "dropping a partition");
	}
}

static void
after_drop(List *captured)
{
	List *objects = fetch_objects("SELECT classid, objid, objsubid, address_names[3] "
								  "FROM pg_catalog.pg_event_trigger_dropped_objects()");
	List *trigger_names = NIL;
	bool tables_dropped = false;
	bool conditions_affected = false;
	ListCell *cell;

	foreach (cell, objects)
	{
		const Object *object = lfirst(cell);

		if (object->catalog == RelationRelationId && object->column != 0)
			after_column_drop(object);
		else if (object->catalog == RelationRelationId && list_member_oid(captured, object->oid))
			definition_delete(object->oid);
		else if (object->catalog == TriggerRelationId && object->name != NULL)
			trigger_names = lappend(trigger_names, object->name);
		tables_dropped |= object->catalog == RelationRelationId && object->column == 0;
		conditions_affected |= object->catalog == ProcedureRelationId ||
							   object->catalog == OperatorRelationId ||
							   object->catalog == CollationRelationId;
	}
	if (tables_dropped && trigger_names != NIL)
		warn_of_dropped_partitions(captured, trigger_names);
	if (conditions_affected)
		check_all_conditions();
}

static void
after_create(void)
{
	List *objects = fetch_objects(
		"SELECT classid, objid, objsubid, NULL FROM pg_catalog.pg_event_trigger_ddl_commands()");
	ListCell *cell;

	foreach (cell, objects)
	{
		const Object *object = lfirst(cell);

		if (object->catalog == RelationRelationId && get_rel_relispartition(object->oid) &&
			get_rel_relkind(object->oid) == RELKIND_RELATION)
			after_partition_created(object->oid);
	}
}

static void
after_command(Node *statement)
{
	ObjectType renamed =
		IsA(statement, RenameStmt) ? ((RenameStmt *) statement)->renameType : OBJECT_TABLE;

	if (IsA(statement, CreateStmt) || IsA(statement, CreateSchemaStmt))
		after_create();
	else if (IsA(statement, AlterTableStmt))
		after_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, AlterEnumStmt) && ((AlterEnumStmt *) statement)->oldVal != NULL)
		after_enum_label_rename((AlterEnumStmt *) statement);
	else if (renamed == OBJECT_COLUMN || renamed == OBJECT_ATTRIBUTE)
		after_column_rename((RenameStmt *) statement);
	else if (renamed != OBJECT_TABLE || IsA(statement, AlterObjectSchemaStmt))
		check_all_conditions();
}

static bool
adds_column(const Node *statement)
{
	List *commands = IsA(statement, AlterTableStmt) ? ((AlterTableStmt *) statement)->cmds : NIL;
	ListCell *cell;

	foreach (cell, commands)
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_AddColumn)
			return true;
	return false;
}

/* SET EXPRESSION gives the same reason as ADD COLUMN, which has a warning of its own. */
static void
before_rewrite(Node *statement)
{
	int reason = DatumGetInt32(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_REASON));

	if ((reason & AT_REWRITE_COLUMN_REWRITE) != 0 ||
		((reason & AT_REWRITE_DEFAULT_VAL) != 0 && !adds_column(statement)))
		on_column_rewrite(DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID)),
						  statement);
}

PG_FUNCTION_INFO_V1(kproducer_capture_ddl);

Datum
kproducer_capture_ddl(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("kproducer.capture_ddl() can only be called as an event trigger"));

	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (IsBinaryUpgrade || !OidIsValid(extension_relation_if_any("capture_definition")))
		PG_RETURN_VOID();

	List *captured = captured_table_oids();

	if (captured == NIL)
		PG_RETURN_VOID();
	SPI_connect();
	if (strcmp(data->event, "sql_drop") == 0)
		after_drop(captured);
	else if (strcmp(data->event, "table_rewrite") == 0)
		before_rewrite(data->parsetree);
	else
		after_command(data->parsetree);
	SPI_finish();
	PG_RETURN_VOID();
}

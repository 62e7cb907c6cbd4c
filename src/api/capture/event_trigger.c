/* The event trigger through which captures learn of DDL.  It finds the captures that a command
 * touched. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/progress.h"
#include "capture/by_name/schemas.h"
#include "capture/state/ddl.h"
#include "capture/state/review.h"
#include "capture/state/unsent.h"
#include "pg/catalog.h"

typedef struct Object
{
	Oid catalog;
	Oid oid;
	int32 column;
	char *name; /* of a dropped column or schema */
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

	/* The same command may have given the table another key, which the capture then follows. */
	if (definition != NULL && string_position(definition->key_columns, column->name) >= 0 &&
		unique_indexes(column->oid) != NIL)
	{
		review_capture(column->oid, (Scope){InvalidOid, true});
		definition = definition_load(column->oid);
	}
	if (definition != NULL && get_rel_name(column->oid) != NULL &&
		string_position(definition->needed_columns, column->name) >= 0)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop column \"%s\" of captured table %s", column->name,
					   table_sql_name(column->oid)),
				string_position(definition->key_columns, column->name) >= 0
					? errdetail("It is part of the key of the messages.")
					: errdetail("The condition or the format of the capture uses it."),
				errhint("First call kproducer.alter_capture() so that it is not used, or "
						"kproducer.uncapture()."));
}

static bool
lost_rows(Oid captured, List *dropped)
{
	ListCell *cell;

	foreach (cell, dropped)
		if (((Dropped *) lfirst(cell))->captured == captured &&
			((Dropped *) lfirst(cell))->had_rows)
			return true;
	return false;
}

static void
after_table_drop(Oid table, List *dropped)
{
	const Definition *definition = definition_load(table);
	Progress progress;

	if (definition == NULL)
	{
		if (progress_load(table, &progress))
			progress_forget(table);
		return;
	}
	if (OidIsValid(find_namesake(definition)))
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop the table that is captured under the name %s",
				   definition->table_name),
			errdetail("Another table has that name now, and nothing would publish its changes."),
			errhint("Capture that table, or first call kproducer.uncapture() on this one."));
	remember_dropped_capture(definition);
	faults_leave_topic(definition, lost_rows(table, dropped));
	definition_delete(table);
}

static void
after_drop_from_capture(const Dropped *dropped)
{
	const Definition *definition =
		get_rel_name(dropped->captured) != NULL ? definition_load(dropped->captured) : NULL;
	bool is_gone = get_rel_name(dropped->table) == NULL;

	if (definition != NULL && is_gone && dropped->had_rows)
		report_removed_rows(definition, "A partition was dropped with its rows, and no messages.");
	else if (definition != NULL && !is_gone)
		review_capture(dropped->captured, (Scope){dropped->table});
}

static bool
may_be_in_condition(const Object *object)
{
	return object->catalog == ProcedureRelationId || object->catalog == OperatorRelationId ||
		   object->catalog == CollationRelationId;
}

static void
review_users_of_type(Oid type)
{
	List *tables = OidIsValid(type) ? tables_using_type(type) : NIL;
	ListCell *cell;

	foreach (cell, tables)
		review_capture(lfirst_oid(cell), (Scope){InvalidOid});
}

static void
after_drop(Node *statement)
{
	List *objects = fetch_objects(
		"SELECT classid, objid, objsubid, coalesce(address_names[3], address_names[1]) "
		"FROM pg_catalog.pg_event_trigger_dropped_objects()");
	List *dropped = take_dropped();
	bool conditions_affected = false;
	ListCell *cell;

	foreach (cell, objects)
	{
		const Object *object = lfirst(cell);

		if (object->catalog == RelationRelationId && object->column != 0)
		{
			after_column_drop(object);
			review_users_of_type(get_rel_type_id(object->oid));
		}
		else if (object->catalog == RelationRelationId)
			after_table_drop(object->oid, dropped);
		else if (object->catalog == NamespaceRelationId)
			forget_schema(object->name);
		conditions_affected |= may_be_in_condition(object) ||
							   (object->catalog == TypeRelationId && IsA(statement, DropStmt) &&
								((DropStmt *) statement)->removeType != OBJECT_TABLE);
	}
	foreach (cell, dropped)
		after_drop_from_capture(lfirst(cell));
	if (conditions_affected)
		review_user_conditions();
}

/* The captures that the table's rows belong to, and those that have its columns or its row type. */
static void
review_around(Oid relation, bool is_locked)
{
	List *over = definitions_over(relation);
	List *under = tables_sharing_columns(relation);
	ListCell *cell;

	foreach (cell, over)
	{
		Oid captured = ((Definition *) lfirst(cell))->table;

		review_capture(captured, (Scope){relation, is_locked && captured == relation});
	}
	foreach (cell, under)
		if (lfirst_oid(cell) != relation)
			review_capture(lfirst_oid(cell), (Scope){lfirst_oid(cell), is_locked});
	review_users_of_type(get_rel_type_id(relation));
}

static void
after_create(Oid table)
{
	char kind = get_rel_relkind(table);

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		kind != RELKIND_FOREIGN_TABLE)
		return;
	if (get_rel_relispartition(table))
		after_partition_added(get_partition_parent(table, true), table);
	else
		after_table_created(table);
}

/* For ALTER TABLE ... RENAME TO and SET SCHEMA. */
static void
after_move(Oid table, const RangeVar *before, bool schema_changed)
{
	Oid old_schema = get_rel_namespace(table);

	if (schema_changed)
		old_schema =
			before->schemaname != NULL ? get_namespace_oid(before->schemaname, true) : InvalidOid;
	after_table_renamed(table, old_schema, before->relname);
}

static void
after_relation_command(Node *statement, Oid relation)
{
	char kind = get_rel_relkind(relation);

	if (kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX)
		review_around(IndexGetRelation(relation, false), false);
	else if (IsA(statement, CreateStmt) || IsA(statement, CreateSchemaStmt) ||
			 IsA(statement, CreateForeignTableStmt) || IsA(statement, CreateTableAsStmt))
		after_create(relation);
	else if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->subname == NULL)
		after_move(relation, ((RenameStmt *) statement)->relation, false);
	else if (IsA(statement, AlterObjectSchemaStmt) &&
			 ((AlterObjectSchemaStmt *) statement)->relation != NULL)
		after_move(relation, ((AlterObjectSchemaStmt *) statement)->relation, true);
	else if (kind != '\0')
		review_around(relation, IsA(statement, AlterTableStmt) || IsA(statement, RenameStmt));
}

static Oid
table_of_trigger(Oid trigger)
{
	List *rows = catalog_rows(TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_oid, trigger);

	return rows != NIL ? ((Form_pg_trigger) GETSTRUCT((HeapTuple) linitial(rows)))->tgrelid
					   : InvalidOid;
}

static void
after_command(Node *statement)
{
	List *objects = fetch_objects(
		"SELECT DISTINCT classid, objid, 0, NULL FROM pg_catalog.pg_event_trigger_ddl_commands()");
	bool renames = IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt);
	ObjectType renamed =
		IsA(statement, RenameStmt) ? ((RenameStmt *) statement)->renameType : OBJECT_TABLE;
	ListCell *cell;

	if (IsA(statement, AlterTableStmt))
		after_alter_table((AlterTableStmt *) statement);
	else if (renamed == OBJECT_COLUMN || renamed == OBJECT_ATTRIBUTE)
		after_column_rename((RenameStmt *) statement);
	foreach (cell, objects)
	{
		const Object *object = lfirst(cell);
		bool replaces =
			IsA(statement, CreateFunctionStmt) && ((CreateFunctionStmt *) statement)->replace;

		if (object->catalog == RelationRelationId)
			after_relation_command(statement, object->oid);
		else if (object->catalog == TriggerRelationId)
			review_around(table_of_trigger(object->oid), false);
		else if (object->catalog == TypeRelationId)
			review_users_of_type(object->oid);
		else if (object->catalog == NamespaceRelationId && renamed == OBJECT_SCHEMA)
			after_schema_renamed(object->oid, ((RenameStmt *) statement)->subname);
		if (object->catalog == ProcedureRelationId && replaces)
			after_function_replaced(object->oid);
		if (object->catalog != RelationRelationId && object->catalog != TriggerRelationId &&
			(renames || IsA(statement, CreateFunctionStmt) || IsA(statement, AlterEnumStmt)))
			review_user_conditions();
	}
}

/* While our own script runs, our tables are not all there. */
static bool
has_work(const Node *statement)
{
	if (IsBinaryUpgrade || IsA(statement, CommentStmt) || IsA(statement, GrantStmt) ||
		!captures_can_be_read() ||
		(creating_extension && CurrentExtensionObject == get_extension_oid(EXTENSION_NAME, true)))
		return false;
	return any_table_is_captured() || any_schema_is_captured() || any_capture_was_dropped();
}

PG_FUNCTION_INFO_V1(kproducer_capture_ddl);

Datum
kproducer_capture_ddl(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("kproducer.capture_ddl() can only be called as an event trigger"));

	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (!has_work(data->parsetree))
		PG_RETURN_VOID();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (strcmp(data->event, "sql_drop") == 0)
		after_drop(data->parsetree);
	else if (strcmp(data->event, "table_rewrite") != 0)
		after_command(data->parsetree);
	else if (IsA(data->parsetree, AlterTableStmt))
		before_rewrite(DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID)),
					   (AlterTableStmt *) data->parsetree);
	PopActiveSnapshot();
	SPI_finish();
	PG_RETURN_VOID();
}

/* capture(), alter_capture(), uncapture(), their forms for schemas, and the state of a capture. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/connector.h"
#include "capture/by_name/schemas.h"
#include "capture/state/review.h"
#include "capture/state/status.h"
#include "pg/catalog.h"

static char *
text_argument(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

static Names
names_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		return (Names){false};
	if (array_contains_nulls(PG_GETARG_ARRAYTYPE_P(number)))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s cannot contain nulls", name));
	return (Names){true, strings_of_array(PG_GETARG_DATUM(number))};
}

static Oid
first_argument(FunctionCallInfo fcinfo, const char *name)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s cannot be null", name));
	PreventCommandIfReadOnly(psprintf("kproducer.%s()", get_func_name(fcinfo->flinfo->fn_oid)));
	return PG_GETARG_OID(0);
}

/* capture() and alter_capture() begin with the same arguments, and end with the producer. */
static Oid
define_table(FunctionCallInfo fcinfo, bool alters)
{
	Oid table = first_argument(fcinfo, "tbl");
	CaptureArguments arguments = {
		.topic = text_argument(fcinfo, 1),
		.format = text_argument(fcinfo, 2),
		.key_columns = names_argument(fcinfo, 3, "key_columns"),
		.columns = names_argument(fcinfo, 4, "columns"),
		.exclude_columns = names_argument(fcinfo, 5, "exclude_columns"),
		.operations = names_argument(fcinfo, 6, "operations"),
		.condition = text_argument(fcinfo, 7),
		.options = PG_ARGISNULL(8) ? NULL : PG_GETARG_JSONB_P(8),
		.producer = text_argument(fcinfo, PG_NARGS() - 1),
		.alters = alters,
	};

	lock_owned_table(table, ShareRowExclusiveLock);
	capture_table(table, &arguments);
	if (arguments.options != NULL &&
		!options_include_table(definition_of_captured(table)->options, table))
		ereport(WARNING,
				errmsg("table %s is captured, though the lists in its options leave it out",
					   table_sql_name(table)));
	return table;
}

PG_FUNCTION_INFO_V1(kproducer_capture);

Datum
kproducer_capture(PG_FUNCTION_ARGS)
{
	define_table(fcinfo, false);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(kproducer_alter_capture);

Datum
kproducer_alter_capture(PG_FUNCTION_ARGS)
{
	Oid table = define_table(fcinfo, true);

	if (!PG_ARGISNULL(9) && PG_GETARG_BOOL(9))
		faults_clear(table, FAULT_STALE_KEYS);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(kproducer_uncapture);

Datum
kproducer_uncapture(PG_FUNCTION_ARGS)
{
	Oid table = first_argument(fcinfo, "tbl");

	lock_owned_table(table, AccessExclusiveLock);
	definition_lock(table);
	if (!exclude_from_schema(table) || definition_load(table) != NULL)
		end_capture(definition_of_captured(table));
	PG_RETURN_VOID();
}

static Oid
owned_schema(FunctionCallInfo fcinfo)
{
	Oid schema = first_argument(fcinfo, "schema");
	HeapTuple tuple = SearchSysCacheCopy1(NAMESPACEOID, ObjectIdGetDatum(schema));

	if (tuple == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema with OID %u does not exist", schema));
	if (!has_privs_of_role(GetUserId(), ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_SCHEMA, get_namespace_name(schema));
	return schema;
}

PG_FUNCTION_INFO_V1(kproducer_capture_schema);

Datum
kproducer_capture_schema(PG_FUNCTION_ARGS)
{
	Oid schema = owned_schema(fcinfo);
	const char *name = get_namespace_name(schema);
	CaptureArguments arguments = {.format = text_argument(fcinfo, 2),
								  .options = PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONB_P(3),
								  .producer = text_argument(fcinfo, 4)};

	if (matches_any("pg_.*, information_schema, " EXTENSION_NAME, name))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot capture internal schema \"%s\"", name));
	capture_schema(schema, names_argument(fcinfo, 1, "exclude"), &arguments);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(kproducer_uncapture_schema);

Datum
kproducer_uncapture_schema(PG_FUNCTION_ARGS)
{
	uncapture_schema(owned_schema(fcinfo));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(kproducer_capture_state);

/* No row if the table is not captured any more. */
Datum
kproducer_capture_state(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Definition *definition =
		class_row(PG_GETARG_OID(0)) != NULL ? definition_load(PG_GETARG_OID(0)) : NULL;

	InitMaterializedSRF(fcinfo, 0);
	if (definition == NULL)
		return (Datum) 0;

	CaptureStatus status = capture_status(definition);
	Datum values[] = {CStringGetTextDatum(status.state),
					  CStringGetTextDatum(status.detail != NULL ? status.detail : "")};

	tuplestore_putvalues(result->setResult, result->setDesc, values,
						 (bool[]){false, status.detail == NULL});
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(kproducer_uncaptured_tables);

Datum
kproducer_uncaptured_tables(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *tables = uncaptured_tables(PG_GETARG_OID(0));
	ListCell *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach (cell, tables)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){ObjectIdGetDatum(lfirst_oid(cell))}, (bool[]){false});
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(kproducer_capture_restored);

/* A parallel restore may load a definition after all the DDL of its table. */
Datum
kproducer_capture_restored(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	bool isnull;

	if (!CALLED_AS_TRIGGER(fcinfo) ||
		RelationGetRelid(data->tg_relation) != extension_relation("capture_definition"))
		elog(ERROR, "not called as the trigger of kproducer.capture_definition");

	/* This makes the row that fired us visible. */
	CommandCounterIncrement();
	review_capture(DatumGetObjectId(heap_getattr(data->tg_trigtuple, 1,
												 RelationGetDescr(data->tg_relation), &isnull)),
				   (Scope){InvalidOid});
	return PointerGetDatum(NULL);
}

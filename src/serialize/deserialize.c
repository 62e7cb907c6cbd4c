/* Bytes that an interceptor has changed, back into the SQL type that they were made from. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "serialize/serializer.h"
#include "serialize/utf8.h"

/* json_populate_record() fills only rows, so the value is read as the one column of a row. */
static void
read_json(TypedValue *value, const SqlType *type, const char *json)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);
	int32 typmod = type->base == RECORDOID && !value->isnull
					   ? HeapTupleHeaderGetTypMod(DatumGetHeapTupleHeader(value->datum))
					   : value->typmod;
	Datum nothing = 0;
	bool isnull = true;
	FmgrInfo populate;

	TupleDescInitEntry(desc, 1, "value", type->base, typmod, 0);

	Datum empty = HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), &nothing, &isnull));
	List *arguments = list_make2(makeNullConst(RECORDOID, -1, InvalidOid),
								 makeNullConst(JSONOID, -1, InvalidOid));

	fmgr_info(F_JSON_POPULATE_RECORD, &populate);
	populate.fn_expr = (Node *) makeFuncExpr(F_JSON_POPULATE_RECORD, RECORDOID, arguments,
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	/* Checked by itself, so that it cannot close the object that it is pasted into. */
	DirectFunctionCall1(json_in, CStringGetDatum(json));

	Datum wrapped = CStringGetTextDatum(psprintf("{\"value\":%s}", json));
	RowValues row = row_of_datum(FunctionCall2(&populate, empty, wrapped));

	value->datum = row.values[0];
	value->isnull = row.nulls[0];
}

void
deserialize_auto(TypedValue *value, Bytes bytes)
{
	if (bytes_is_null(bytes))
	{
		value->isnull = true;
		return;
	}

	const SqlType *type = sql_type(OidIsValid(value->type) ? value->type : BYTEAOID);

	value->type = type->base;
	if (type->kind == KIND_BYTEA)
	{
		value->datum = varlena_of_bytes(bytes);
		value->isnull = false;
		return;
	}

	Bytes converted = from_utf8(bytes);
	char *string = pnstrdup(converted.data, converted.len);
	Oid input;
	Oid parameter;

	if (type->kind == KIND_ROW || type->kind == KIND_ARRAY)
	{
		read_json(value, type, string);
		return;
	}
	getTypeInputInfo(type->kind == KIND_MONEY ? NUMERICOID : type->base, &input, &parameter);
	value->datum = OidInputFunctionCall(input, string, parameter, -1);
	value->isnull = false;
	if (type->kind == KIND_MONEY)
		value->datum = DirectFunctionCall1(numeric_cash, value->datum);
}

/* kafka_send(), in its two forms. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"

#include "send/send.h"
#include "send/options.h"

enum
{
	ARGUMENT_TOPIC,
	ARGUMENT_KEY,
	ARGUMENT_VALUE,
	ARGUMENT_HEADERS,
	ARGUMENT_PARTITION,
	ARGUMENT_EVENT_TIME,
	ARGUMENT_PRODUCER
};

PG_FUNCTION_INFO_V1(kafka_send);
PG_FUNCTION_INFO_V1(kafka_send_keyless);

typedef struct ArgumentType
{
	Oid type;
	int32 typmod; /* a derived schema takes a decimal's precision and scale from this */
} ArgumentType;

static pg_noinline ArgumentType *
learn_argument_types(FmgrInfo *call)
{
	if (call->fn_expr == NULL || !IsA(call->fn_expr, FuncExpr))
		ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
				errmsg("could not determine the data types of the key and value"),
				errhint("Call kafka_send from a SQL statement."));

	List *arguments = ((FuncExpr *) call->fn_expr)->args;
	ArgumentType *types = MemoryContextAlloc(call->fn_mcxt, ARGUMENT_HEADERS * sizeof(*types));

	for (int i = ARGUMENT_KEY; i < Min(ARGUMENT_HEADERS, list_length(arguments)); i++)
		types[i] =
			(ArgumentType){exprType(list_nth(arguments, i)), exprTypmod(list_nth(arguments, i))};
	return call->fn_extra = types;
}

static inline void
get_argument(FunctionCallInfo fcinfo, int number, TypedValue *value)
{
	const ArgumentType *types = fcinfo->flinfo->fn_extra;

	if (unlikely(types == NULL))
		types = learn_argument_types(fcinfo->flinfo);
	value->datum = PG_GETARG_DATUM(number);
	value->type = types[number].type;
	value->typmod = types[number].typmod;
	value->table = InvalidOid;
	value->key_column = NULL;
	value->isnull = PG_ARGISNULL(number);
}

static inline Datum
send_and_return_id(SendRequest *request, NullableDatum producer)
{
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));

	request->producer =
		producer_by_name(producer.isnull ? NULL : TextDatumGetCString(producer.value), false);
	request->captured = false;
	request->pulled = NULL;
	send_message(request);
	memcpy(id->data, request->message.id, UUID_LEN);
	return UUIDPGetDatum(id);
}

Datum
kafka_send(PG_FUNCTION_ARGS)
{
	SendRequest request;

	request.message = empty_message;
	get_argument(fcinfo, ARGUMENT_KEY, &request.key);
	get_argument(fcinfo, ARGUMENT_VALUE, &request.value);
	set_topic(&request.message, fcinfo->args[ARGUMENT_TOPIC]);
	set_headers(&request.message, fcinfo->args[ARGUMENT_HEADERS]);
	set_partition(&request.message, fcinfo->args[ARGUMENT_PARTITION]);
	set_event_time(&request.message, fcinfo->args[ARGUMENT_EVENT_TIME]);
	return send_and_return_id(&request, fcinfo->args[ARGUMENT_PRODUCER]);
}

Datum
kafka_send_keyless(PG_FUNCTION_ARGS)
{
	SendRequest request;

	request.message = empty_message;
	request.key = (TypedValue){.type = TEXTOID, .typmod = -1, .isnull = true};
	get_argument(fcinfo, 1, &request.value);
	set_topic(&request.message, fcinfo->args[ARGUMENT_TOPIC]);
	return send_and_return_id(&request, (NullableDatum){.isnull = true});
}

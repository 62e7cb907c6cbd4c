/* kafka_send(), in its two forms. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"

#include "api/send.h"
#include "api/send_options.h"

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

static inline TypedValue
typed_argument(FunctionCallInfo fcinfo, int number)
{
	const ArgumentType *types = fcinfo->flinfo->fn_extra;

	if (unlikely(types == NULL))
		types = learn_argument_types(fcinfo->flinfo);
	return (TypedValue){.datum = PG_GETARG_DATUM(number),
						.type = types[number].type,
						.typmod = types[number].typmod,
						.isnull = PG_ARGISNULL(number)};
}

static inline Datum
send_and_return_id(SendRequest *request, NullableDatum producer)
{
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));

	request->producer =
		producer_by_name(producer.isnull ? NULL : TextDatumGetCString(producer.value), false);
	request->captured = false;
	send_message(request);
	memcpy(id->data, request->message.id, UUID_LEN);
	return UUIDPGetDatum(id);
}

Datum
kafka_send(PG_FUNCTION_ARGS)
{
	SendRequest request;

	request.message = EMPTY_MESSAGE;
	request.key = typed_argument(fcinfo, ARGUMENT_KEY);
	request.value = typed_argument(fcinfo, ARGUMENT_VALUE);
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

	request.message = EMPTY_MESSAGE;
	request.key = (TypedValue){.type = TEXTOID, .typmod = -1, .isnull = true};
	request.value = typed_argument(fcinfo, 1);
	set_topic(&request.message, fcinfo->args[ARGUMENT_TOPIC]);
	return send_and_return_id(&request, (NullableDatum){.isnull = true});
}

/* kafka_send() and kafka_send_at(), with a key and without. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"

#include "api/arguments.h"
#include "send/send.h"
#include "send/options.h"

/* In kafka_send_at, each comes one place later. */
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
PG_FUNCTION_INFO_V1(kproducer_send_at);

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
	int count = Min(1 + ARGUMENT_HEADERS, list_length(arguments));
	ArgumentType *types = MemoryContextAlloc(call->fn_mcxt, count * sizeof(*types));

	for (int i = ARGUMENT_KEY; i < count; i++)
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
	value->schema = NULL;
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

/* Both take the number of the topic's argument. */
static pg_attribute_always_inline Datum
send_keyed(FunctionCallInfo fcinfo, int first, const int64 *deliver_us)
{
	const NullableDatum *arguments = fcinfo->args + first;
	SendRequest request;

	request.message = empty_message;
	request.deliver_us = deliver_us;
	get_argument(fcinfo, first + ARGUMENT_KEY, &request.key);
	get_argument(fcinfo, first + ARGUMENT_VALUE, &request.value);
	set_topic(&request.message, arguments[ARGUMENT_TOPIC]);
	set_headers(&request.message, arguments[ARGUMENT_HEADERS]);
	set_partition(&request.message, arguments[ARGUMENT_PARTITION]);
	set_event_time(&request.message, deliver_us && arguments[ARGUMENT_EVENT_TIME].isnull
										 ? fcinfo->args[0]
										 : arguments[ARGUMENT_EVENT_TIME]);
	return send_and_return_id(&request, arguments[ARGUMENT_PRODUCER]);
}

static pg_attribute_always_inline Datum
send_keyless(FunctionCallInfo fcinfo, int first, const int64 *deliver_us)
{
	SendRequest request;

	request.message = empty_message;
	request.deliver_us = deliver_us;
	request.key = (TypedValue){.type = TEXTOID, .typmod = -1, .isnull = true};
	get_argument(fcinfo, first + 1, &request.value);
	set_topic(&request.message, fcinfo->args[first + ARGUMENT_TOPIC]);
	if (deliver_us)
		set_event_time(&request.message, fcinfo->args[0]);
	return send_and_return_id(&request, (NullableDatum){.isnull = true});
}

Datum
kafka_send(PG_FUNCTION_ARGS)
{
	return send_keyed(fcinfo, 0, NULL);
}

Datum
kafka_send_keyless(PG_FUNCTION_ARGS)
{
	return send_keyless(fcinfo, 0, NULL);
}

Datum
kproducer_send_at(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 0, "deliver_at");

	TimestampTz deliver_at = PG_GETARG_TIMESTAMPTZ(0);

	if (!is_kafka_time(deliver_at))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("delivery time \"%s\" is out of range", timestamptz_to_str(deliver_at)),
				errhint("Give a finite time from 1970 on."));

	int64 deliver_us = deliver_at + UNIX_TO_POSTGRES_US;

	return PG_NARGS() == 3 ? send_keyless(fcinfo, 1, &deliver_us)
						   : send_keyed(fcinfo, 1, &deliver_us);
}

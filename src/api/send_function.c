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

/* Cheap enough that caching it in fn_extra would only slow a statement that sends once. */
static inline TypedValue
typed_argument(FunctionCallInfo fcinfo, int number)
{
	TypedValue value = {.datum = PG_GETARG_DATUM(number),
						.type = get_fn_expr_argtype(fcinfo->flinfo, number),
						.typmod = -1,
						.isnull = PG_ARGISNULL(number)};

	if (unlikely(!OidIsValid(value.type)))
		ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
				errmsg("could not determine the data type of argument %d", number + 1),
				errhint("Call kafka_send from a SQL statement."));

	/* A derived schema takes its precision and scale from this. */
	if ((value.type == NUMERICOID || value.type == NUMERICARRAYOID) &&
		IsA(fcinfo->flinfo->fn_expr, FuncExpr))
		value.typmod = exprTypmod(list_nth(((FuncExpr *) fcinfo->flinfo->fn_expr)->args, number));
	return value;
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

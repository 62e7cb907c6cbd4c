#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/fmgrprotos.h"

#include "pg/datum.h"
#include "pg/subtransaction.h"
#include "send/options.h"
#include "send/pulled.h"

/* The types whose values come back whole from their text, and whose input needs no catalog. */
static bool
is_restorable(Oid type)
{
	static const Oid types[] = {TEXTOID,		INT8OID,	INT4OID,	 JSONBOID, UUIDOID,
								BYTEAOID,		JSONOID,	BOOLOID,	 INT2OID,  FLOAT4OID,
								FLOAT8OID,		NUMERICOID, DATEOID,	 TIMEOID,  TIMESTAMPOID,
								TIMESTAMPTZOID, TIMETZOID,	INTERVALOID, INETOID,  CIDROID,
								VARCHAROID,		BPCHAROID};

	for (size_t i = 0; i < lengthof(types); i++)
		if (types[i] == type)
			return true;
	return false;
}

static bool
is_json(Oid type)
{
	return type == RECORDOID || type == ANYARRAYOID;
}

/* Any other value is known only by its text, which is all that auto and string use. */
static bool
type_suffices(Oid type, SerializerKind kind)
{
	if (kind == SERIALIZER_AUTO || kind == SERIALIZER_STRING)
		return true;
	if (is_json(type))
		return kind == SERIALIZER_JSON;

	/* A derived schema takes a decimal's precision from its column, which PL/pgSQL cannot see. */
	return is_restorable(type) && !(type == NUMERICOID && is_registry_format(kind));
}

static void
check_type(SendRequest *request, TypedValue *value, Oid type, SerializerKind kind, const char *part)
{
	Message *message = &request->message;

	if (value->isnull || type_suffices(type, kind))
		return;
	value->isnull = true;
	if (bytes_is_null(message->defect))
		message->defect =
			bytes_of_string(psprintf("cannot serialize the %s for topic \"%.*s\": %s.serializer "
									 "needs a SQL type that a gateway "
									 "does not know; send it as jsonb, text or bytea",
									 part, message->topic.len, message->topic.data, part));
}

void
check_pulled_types(SendRequest *request, const TopicInfo *info)
{
	check_type(request, &request->key, request->pulled->key_type, info->key.kind, "key");
	check_type(request, &request->value, request->pulled->value_type, info->value.kind, "value");
	request->value.isnull |= !bytes_is_null(request->message.defect);
}

static TypedValue
as_bytea(Bytes bytes)
{
	bool isnull = bytes_is_null(bytes);

	return (TypedValue){.datum = isnull ? 0 : varlena_of_bytes(bytes),
						.type = BYTEAOID,
						.typmod = -1,
						.isnull = isnull};
}

static TypedValue
restore(Bytes bytes, Oid type)
{
	TypedValue value = {.typmod = -1, .isnull = true};

	value.type = is_restorable(type) ? type : is_json(type) ? JSONOID : TEXTOID;
	deserialize_auto(&value, bytes);
	return value;
}

static void
send_parts(const Producer *producer, const PulledMessage *pulled, const TopicInfo *info,
		   const char *defect)
{
	SendRequest request = {
		.producer = producer, .message = empty_message, .captured = true, .pulled = pulled};
	Message *message = &request.message;
	NullableDatum headers = {.isnull = bytes_is_null(pulled->headers)};

	/* An interceptor may send it on to a topic with other serializers. */
	bool key_is_bytes = !info || (info->key.kind == SERIALIZER_AUTO && !info->has_interceptors);
	bool value_is_bytes = !info || (info->value.kind == SERIALIZER_AUTO && !info->has_interceptors);

	memcpy(message->id, pulled->id, MESSAGE_ID_SIZE);
	message->topic = pulled->topic;
	message->defect = defect ? bytes_of_string(defect) : NULL_BYTES;
	request.key = key_is_bytes ? as_bytea(pulled->key) : restore(pulled->key, pulled->key_type);
	request.value =
		value_is_bytes ? as_bytea(pulled->value) : restore(pulled->value, pulled->value_type);
	if (!headers.isnull)
	{
		pg_verifymbstr(pulled->headers.data, pulled->headers.len, false);
		headers.value = DirectFunctionCall1(
			jsonb_in, CStringGetDatum(pnstrdup(pulled->headers.data, pulled->headers.len)));
	}
	set_headers(message, headers);
	set_partition(message, pulled->partition);
	set_event_time(message, pulled->event_time);
	send_message(&request);
}

typedef struct Attempt
{
	const Producer *producer;
	const PulledMessage *pulled;
	const char *defect;
} Attempt;

static void
attempt_to_send(void *argument)
{
	const Attempt *attempt = argument;

	send_parts(attempt->producer, attempt->pulled,
			   find_topic_info(attempt->producer, attempt->pulled->topic), attempt->defect);
}

/* Then nothing can raise an error, and no subtransaction is needed. */
static bool
is_plain(const PulledMessage *pulled, const TopicInfo *info)
{
	return info->key.kind == SERIALIZER_AUTO && info->value.kind == SERIALIZER_AUTO &&
		   !info->has_interceptors && !info->has_partitioner_function &&
		   bytes_is_null(pulled->headers) && pulled->partition.isnull && pulled->event_time.isnull;
}

void
send_pulled(const Producer *producer, const PulledMessage *pulled)
{
	const TopicInfo *info = find_topic_info(producer, pulled->topic);

	if (likely(info && is_plain(pulled, info)))
	{
		send_parts(producer, pulled, info, NULL);
		return;
	}

	PulledMessage rest = *pulled;

	/* The reason for the hold will quote a bad name. */
	if (info == NULL)
		rest.topic =
			bytes_of_varlena(foreign_text_datum(pnstrdup(pulled->topic.data, pulled->topic.len)));

	const char *error = try_unless_transient(attempt_to_send, &(Attempt){producer, &rest});

	if (error == NULL)
		return;

	/* The key is kept if it can be, so that later messages of that key wait behind this one. */
	const char *defect =
		psprintf("cannot prepare the message for Kafka" QUOTES_PAYLOAD "%s", error);

	rest.value = rest.headers = NULL_BYTES;
	rest.partition.isnull = rest.event_time.isnull = true;
	if (try_unless_transient(attempt_to_send, &(Attempt){producer, &rest, defect}) == NULL)
		return;
	rest.key = NULL_BYTES;
	send_parts(producer, &rest, NULL, defect);
}

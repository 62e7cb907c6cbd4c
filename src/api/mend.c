/* The forms of kproducer.retry and retry_topic that change the messages. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/uuid.h"

#include "api/arguments.h"
#include "outbox/discard/log.h"
#include "outbox/held/mend.h"
#include "outbox/workers/control.h"
#include "pg/datum.h"
#include "pg/parse_json.h"
#include "send/send.h"
#include "serialize/schema/schema.h"
#include "serialize/utf8.h"

/* A null part stays as it is. */
typedef struct Change
{
	const Producer *producer;
	Bytes topic;
	Bytes value;
} Change;

/* A message that failed before its key was serialized is stored without one. */
static void
check_key_was_kept(const Message *message)
{
	if (bytes_is_null(message->defect) || !bytes_is_null(message->key))
		return;

	char *summary = pnstrdup(message->defect.data, message->defect.len);

	summary[strcspn(summary, QUOTES_PAYLOAD)] = '\0';
	if (strstr(summary, " the value for topic \"") == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot mend a message whose key was not stored"),
				errdetail_internal("It is held because: %s", summary),
				errhint("Discard it, and send it again."));
}

static bool
is_json_document(Bytes value)
{
	JsonbValue parsed;

	return is_utf8(value) && memchr(value.data, '\0', value.len) == NULL &&
		   try_parse_json(value, &parsed) && (json_is_object(&parsed) || json_is_array(&parsed));
}

/* No serializer sees the new value, so catch the mistakes that would give consumers nonsense. */
static void
check_registry_format(const Change *change, const Message *message)
{
	const Schema *schema = message->value_schema ? schema_load(message->value_schema) : NULL;
	Bytes value = change->value;

	if (schema != NULL && schema->stored_form == STORED_ENCODED &&
		schema->format != SERIALIZER_JSON_SCHEMA && is_json_document(value))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the new value is JSON, but the message is in format %s",
					   schema_format_name(schema->format)),
				errhint("Encode it with the message's schema, and leave out the registry's id."));
	if (message->value_schema == 0 && topic_takes_rows(change->producer, message->topic, false) &&
		(value.len < SCHEMA_PREFIX_SIZE || value.data[0] != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the new value does not begin with a schema id"),
				errdetail("Topic \"%.*s\" has a registry format, and the message has no schema.",
						  message->topic.len, message->topic.data),
				errhint("Give a zero byte, the registry's id in four bytes, and then the data."));
}

static void
apply_change(Message *message, void *argument)
{
	const Change *change = argument;

	if (!bytes_is_null(change->topic) && !bytes_equal(change->topic, message->topic))
	{
		log_given_up("redirected", change->producer->name, message->topic, 1);
		message->topic = change->topic;
	}
	if (bytes_is_null(change->value))
		return;
	check_topic_permission(message->topic);
	check_key_was_kept(message);
	check_registry_format(change, message);
	if ((int64) change->value.len + message->key.len + message->headers.len > MESSAGE_MAX_SIZE)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the new value is too large"),
				errdetail("A message may take %d bytes.", MESSAGE_MAX_SIZE));
	message->value = change->value;
	message->defect = NULL_BYTES;
}

static Bytes
new_topic_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	require_argument(fcinfo, number, name);

	Bytes topic = bytes_of_varlena(PG_GETARG_DATUM(number));

	check_topic_name(topic);
	check_topic_permission(topic);
	return topic;
}

static Datum
mend(FunctionCallInfo fcinfo, bool by_topic, Change change)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly(by_topic ? "kproducer.retry_topic()" : "kproducer.retry()");
	require_argument(fcinfo, 0, by_topic ? "topic" : "id");
	foreach (cell, producers_argument(fcinfo, PG_NARGS() - 1))
	{
		change.producer = lfirst(cell);
		count += by_topic ? mend_topic(change.producer->number,
									   bytes_of_varlena(PG_GETARG_DATUM(0)), apply_change, &change)
						  : mend_message(change.producer->number, PG_GETARG_UUID_P(0)->data,
										 apply_change, &change);
	}
	wake_relays_at_commit();
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(kproducer_retry_with_value);
PG_FUNCTION_INFO_V1(kproducer_retry_to);
PG_FUNCTION_INFO_V1(kproducer_retry_topic_to);

Datum
kproducer_retry_with_value(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 1, "value");
	return mend(
		fcinfo, false,
		(Change){.topic = PG_ARGISNULL(2) ? NULL_BYTES : new_topic_argument(fcinfo, 2, "topic"),
				 .value = bytes_of_varlena(PG_GETARG_DATUM(1))});
}

Datum
kproducer_retry_to(PG_FUNCTION_ARGS)
{
	return mend(fcinfo, false,
				(Change){.topic = new_topic_argument(fcinfo, 1, "topic"), .value = NULL_BYTES});
}

Datum
kproducer_retry_topic_to(PG_FUNCTION_ARGS)
{
	return mend(fcinfo, true,
				(Change){.topic = new_topic_argument(fcinfo, 1, "to_topic"), .value = NULL_BYTES});
}

/* The SQL functions that a message passes through. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "send/callbacks.h"
#include "send/options.h"
#include "send/topic_info.h"
#include "settings/functions/call.h"
#include "serialize/headers.h"
#include "pg/unix_time.h"

/* The columns of kproducer.message. */
enum
{
	MESSAGE_TOPIC,
	MESSAGE_KEY,
	MESSAGE_VALUE,
	MESSAGE_HEADERS,
	MESSAGE_PARTITION,
	MESSAGE_EVENT_TIME,
	MESSAGE_COLUMNS
};

static NullableDatum
nullable_varlena(Bytes bytes)
{
	return bytes_is_null(bytes) ? (NullableDatum){.isnull = true}
								: (NullableDatum){varlena_of_bytes(bytes)};
}

static NullableDatum
row_column(const RowValues *row, int index)
{
	return (NullableDatum){row->values[index], row->nulls[index]};
}

static Bytes
row_bytes(const RowValues *row, int index)
{
	return row->nulls[index] ? NULL_BYTES : bytes_of_varlena(row->values[index]);
}

static void
check_message_columns(TupleDesc desc)
{
	static const Oid types[MESSAGE_COLUMNS] = {TEXTOID,	 BYTEAOID, BYTEAOID,
											   JSONBOID, INT4OID,  TIMESTAMPTZOID};
	bool intact = desc->natts == MESSAGE_COLUMNS;

	for (int i = 0; intact && i < MESSAGE_COLUMNS; i++)
		intact = TupleDescAttr(desc, i)->atttypid == types[i];
	if (!intact)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type kproducer.message does not have the expected columns"));
}

/* Headers are an empty object rather than null, so that a function can add one with ||. */
static NullableDatum
message_to_row(const Message *message, Datum headers, Oid type)
{
	TupleDesc desc = row_shape_of_type(type, -1)->desc;
	bool timed = message->timestamp_ms != MESSAGE_TIME_OF_ID;
	NullableDatum columns[MESSAGE_COLUMNS] = {
		nullable_varlena(message->topic),
		nullable_varlena(message->key),
		nullable_varlena(message->value),
		{headers},
		{Int32GetDatum(message->partition), message->partition < 0},
		{TimestampTzGetDatum(timed ? message->timestamp_ms * 1000 - UNIX_TO_POSTGRES_US : 0),
		 !timed},
	};
	Datum values[MESSAGE_COLUMNS];
	bool nulls[MESSAGE_COLUMNS];

	check_message_columns(desc);
	for (int i = 0; i < MESSAGE_COLUMNS; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	return (NullableDatum){HeapTupleGetDatum(heap_form_tuple(desc, values, nulls))};
}

static Datum
headers_datum(const Message *message)
{
	return JsonbPGetDatum(headers_to_jsonb(message->headers, message->header_count));
}

static void
take_changed_value(const Serializer *serializer, TypedValue *value, Bytes before, Bytes after)
{
	/* Under auto the bytes are sent as they are, even if they are no value of the original type. */
	if (serializer->kind == SERIALIZER_AUTO)
	{
		NullableDatum bytes = nullable_varlena(after);

		*value = (TypedValue){bytes.value, BYTEAOID, -1, bytes.isnull};
	}
	else if (!bytes_equal(before, after))
		deserialize_auto(value, after);
}

static void
describe_reading_back(void *topic)
{
	errcontext("reading what interceptors.on.send returned for topic \"%.*s\"",
			   ((Bytes *) topic)->len, ((Bytes *) topic)->data);
}

static void
take_intercepted(SendRequest *request, Datum result, Datum headers_before)
{
	Message *message = &request->message;
	Bytes topic = message->topic;
	ErrorContextCallback context = {error_context_stack, describe_reading_back, &topic};
	RowValues row = row_of_datum(result);

	error_context_stack = &context;
	check_message_columns(row.shape->desc);
	set_topic(message, row_column(&row, MESSAGE_TOPIC));
	set_partition(message, row_column(&row, MESSAGE_PARTITION));
	set_event_time(message, row_column(&row, MESSAGE_EVENT_TIME));

	if (!bytes_equal(row_bytes(&row, MESSAGE_HEADERS), bytes_of_varlena(headers_before)))
	{
		Bytes original = message->headers;

		set_headers(message, row_column(&row, MESSAGE_HEADERS));
		restore_raw_headers(message, original);
	}

	const TopicInfo *info = find_topic_info(request->producer, message->topic);

	if (info != NULL)
	{
		/* Reading a value back can run a domain's check, which may send and so invalidate info. */
		Serializer key = info->key;
		Serializer value = info->value;

		take_changed_value(&key, &request->key, message->key, row_bytes(&row, MESSAGE_KEY));
		take_changed_value(&value, &request->value, message->value, row_bytes(&row, MESSAGE_VALUE));
	}
	error_context_stack = context.previous;
}

bool
run_interceptors(SendRequest *request, Failure *failure)
{
	Message *message = &request->message;
	List *functions = setting_functions(current_topic_settings(request->producer, message->topic),
										SETTING_INTERCEPTORS_ON_SEND);
	ListCell *cell;

	if (functions == NIL)
		return true;
	if (!serialize_auto(&request->key, &message->key, failure) ||
		!serialize_auto(&request->value, &message->value, failure))
		return false;

	Oid type = setting_function_argument_type(linitial(functions));
	Datum headers = headers_datum(message);
	NullableDatum row = message_to_row(message, headers, type);

	foreach (cell, functions)
	{
		row = setting_function_call(lfirst(cell), row, type);
		if (row.isnull)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("interceptor %s returned null", setting_function_name(lfirst(cell))),
					errhint("Return the message, changed or not."));
	}
	take_intercepted(request, row.value, headers);
	return true;
}

/* Null stays null, as with each of Java's serializers. */
static void
run_serializer_function(List *functions, TypedValue *value)
{
	if (functions == NIL || value->isnull)
		return;

	NullableDatum bytes =
		setting_function_call(linitial(functions), (NullableDatum){value->datum}, value->type);

	*value = (TypedValue){bytes.value, BYTEAOID, -1, bytes.isnull};
}

void
run_serializer_functions(SendRequest *request)
{
	const Settings *settings = current_topic_settings(request->producer, request->message.topic);

	run_serializer_function(setting_functions(settings, SETTING_KEY_SERIALIZER), &request->key);
	run_serializer_function(setting_functions(settings, SETTING_VALUE_SERIALIZER), &request->value);
}

void
run_partitioner_function(const Producer *producer, Message *message)
{
	List *functions =
		setting_functions(current_topic_settings(producer, message->topic), SETTING_PARTITIONER);

	if (functions == NIL)
		return;

	SettingFunction *function = linitial(functions);
	Oid type = setting_function_argument_type(function);
	NullableDatum argument = type == BYTEAOID
								 ? nullable_varlena(message->key)
								 : message_to_row(message, headers_datum(message), type);

	if (argument.isnull)
		return;

	NullableDatum hash = setting_function_call(function, argument, type);

	if (hash.isnull)
		return;

	host_assert(message->partition < 0);

	/* Dropping the sign bit is what Java's partitioners do with Utils.toPositive(). */
	switch (setting_function_result_type(function))
	{
		case INT2OID:
			message->hash = DatumGetInt16(hash.value) & PG_INT32_MAX;
			break;
		case INT4OID:
			message->hash = DatumGetInt32(hash.value) & PG_INT32_MAX;
			break;
		default:
			message->hash = DatumGetInt64(hash.value) & PG_INT64_MAX;
	}
}

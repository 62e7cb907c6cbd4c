/* The formats whose value is the row itself: `row`, and `cloudevents` in its binary mode. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "capture/formats/debezium_time.h"
#include "capture/format.h"
#include "serialize/buffer.h"
#include "serialize/headers.h"
#include "serialize/text.h"

static TypedValue
as_record(const CapturedTable *table, const RowShape *shape, TupleDesc record, const Image *row)
{
	Datum *values = palloc(shape->count * sizeof(Datum));
	bool *nulls = palloc(shape->count * sizeof(bool));

	for (int i = 0; i < shape->count; i++)
	{
		values[i] = row->values[shape->columns[i].index];
		nulls[i] = row->nulls[shape->columns[i].index];
	}
	return (TypedValue){HeapTupleGetDatum(heap_form_tuple(record, values, nulls)), RECORDOID,
						record->tdtypmod, .table = table->definition->table};
}

static TypedValue
as_json(const RowShape *shape, const Image *row)
{
	StringInfoData json;

	begin_value(&json);
	write_json_row(&json, shape, row->values, row->nulls);
	return end_value(&json, JSONOID);
}

static TypedValue
as_scalar(const RowColumn *column, const Image *row)
{
	return (TypedValue){row->values[column->index], column->type->oid, column->typmod,
						row->nulls[column->index], .key_column = column->name};
}

static SendRequest
request_for_row(const CapturedTable *table, const Event *event)
{
	SendRequest request = begin_request(table, event);
	const Image *row = event_row(event);

	if (table->key->count == 1)
		request.key = as_scalar(&table->key->columns[0], row);
	else if (table->key->count > 1)
		request.key = topic_takes_rows(request.producer, table->topic, true)
						  ? as_record(table, table->key, table->key_record, row)
						  : as_json(table->key, row);
	if (event->after != NULL)
		request.value = topic_takes_rows(request.producer, table->topic, false)
							? as_record(table, table->value, table->value_record, row)
							: as_json(table->value, row);
	return request;
}

static void
put_header(Message *message, StringInfo headers, const char *name, Bytes value)
{
	add_header(message, headers, bytes_of_string(name), value);
}

/* A message that has only its headers, for each operation. */
static const void *
prepare_row(const CapturedTable *table, Relation relation)
{
	Message *templates = palloc0(OPERATION_COUNT * sizeof(Message));

	for (Operation op = OP_INSERT; op < OPERATION_COUNT; op++)
		put_header(&templates[op], makeStringInfo(), "op", bytes_of_string(operation_names[op]));
	return templates;
}

static void
send_row(const CapturedTable *table, const Event *event)
{
	const Message *templates = table->format_state;
	SendRequest request = request_for_row(table, event);

	request.message.headers = templates[event->operation].headers;
	request.message.header_count = templates[event->operation].header_count;
	send_message(&request);
}

const Format row_format = {.name = "row", .prepare = prepare_row, .send = send_row};

static const Option cloudevents_options[] = {{"source"}, {"type.prefix"}, {NULL}};

typedef struct EventAttributes
{
	Bytes source;
	Bytes types[OPERATION_COUNT];
} EventAttributes;

static void
append_uri_segment(StringInfo uri, const char *name)
{
	Bytes utf8 = header_text(bytes_of_string(name));

	appendStringInfoChar(uri, '/');
	for (int i = 0; i < utf8.len; i++)
	{
		unsigned char c = utf8.data[i];
		bool unreserved = !IS_HIGHBIT_SET(c) && (isalnum(c) || strchr("-._~", c) != NULL);

		appendStringInfo(uri, unreserved ? "%c" : "%%%02X", c);
	}
}

/* The defaults are stored, so that renaming or restoring the table changes no attribute. */
static void
define_cloudevents(Definition *definition, Relation relation)
{
	const char *schema = get_namespace_name(get_rel_namespace(definition->table));
	const char *name = get_rel_name(definition->table);
	StringInfo source = makeStringInfo();

	append_uri_segment(source, "postgresql");
	append_uri_segment(source, current_database_name());
	append_uri_segment(source, schema);
	append_uri_segment(source, name);
	if (option_text(definition, "source") == NULL || option_is(definition, "source", ""))
		option_set(definition, "source", source->data);
	if (option_text(definition, "type.prefix") == NULL)
		option_set(definition, "type.prefix", psprintf("%s.%s.", schema, name));
}

static const void *
prepare_cloudevents(const CapturedTable *table, Relation relation)
{
	EventAttributes *attributes = palloc(sizeof(EventAttributes));
	const char *prefix = option_text(table->definition, "type.prefix");

	attributes->source = header_text(bytes_of_string(option_text(table->definition, "source")));
	for (Operation op = OP_INSERT; op < OPERATION_COUNT; op++)
		attributes->types[op] =
			header_text(bytes_of_string(psprintf("%s%s", prefix, operation_names[op])));
	return attributes;
}

/* Counts up from a random UUID, since drawing one costs more than the rest of the message. */
static Datum
next_event_id(void)
{
	static pg_uuid_t id;
	static uint16 serial;

	if (serial == 0)
		id = *DatumGetUUIDP(OidFunctionCall0(F_GEN_RANDOM_UUID));
	id.data[UUID_LEN - 2] = serial >> 8;
	id.data[UUID_LEN - 1] = serial++;
	return UUIDPGetDatum(&id);
}

static void
send_cloudevent(const CapturedTable *table, const Event *event)
{
	const EventAttributes *attributes = table->format_state;
	SendRequest request = request_for_row(table, event);
	Message *message = &request.message;
	StringInfoData headers;
	StringInfoData text;

	initStringInfo(&headers);
	initStringInfo(&text);
	put_header(message, &headers, "ce_specversion", bytes_of_string("1.0"));
	write_text(&text, sql_type(UUIDOID), next_event_id());
	put_header(message, &headers, "ce_id", buffer_since(&text, 0));
	put_header(message, &headers, "ce_source", attributes->source);
	put_header(message, &headers, "ce_type", attributes->types[event->operation]);
	resetStringInfo(&text);
	write_utc_timestamp(&text, GetCurrentTimestamp(), MAX_TIMESTAMP_PRECISION);
	put_header(message, &headers, "ce_time", buffer_since(&text, 0));

	/* An event with no data is the binding's tombstone.  A registry's bytes have no media type. */
	if (!request.value.isnull && request.value.type == JSONOID)
		put_header(message, &headers, "content-type", bytes_of_string("application/json"));
	send_message(&request);
}

const Format cloudevents_format = {
	.name = "cloudevents",
	.options = cloudevents_options,
	.define = define_cloudevents,
	.prepare = prepare_cloudevents,
	.send = send_cloudevent,
};

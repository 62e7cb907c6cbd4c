/* What the formats share. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"

#include "capture/format.h"
#include "serialize/utf8.h"

static const Format *const formats[] = {&row_format, &debezium_format, &cloudevents_format,
										&router_format};

const Format *
format_by_name(const char *name)
{
	for (size_t i = 0; i < lengthof(formats); i++)
		if (pg_strcasecmp(name, formats[i]->name) == 0)
			return formats[i];
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown format \"%s\"", name),
			errhint("The formats are row, debezium, cloudevents and outbox."));
}

bool
key_has_schema(const Definition *definition)
{
	return (definition->format == &debezium_format && debezium_wants_schema(definition, true)) ||
		   topic_takes_rows(producer_by_name(definition->producer, false),
							bytes_of_string(definition->topic), true);
}

bool
same_keys(const Definition *a, const Definition *b)
{
	if (!same_strings(a->key_columns, b->key_columns) ||
		(a->format == &debezium_format) != (b->format == &debezium_format))
		return a->key_columns == NIL && b->key_columns == NIL;
	if (a->format == &debezium_format)
		return same_strings(a->key_labels, b->key_labels) && same_debezium_keys(a, b);

	/* A key of one column is a bare value, unless its name goes into a schema. */
	return same_strings(a->key_labels, b->key_labels) ||
		   (list_length(a->key_columns) == 1 && !key_has_schema(a));
}

/* The value of a held message is never sent, and may be too large to encode. */
static const Image *
without_large_values(const CapturedTable *table, const Image *row)
{
	Image *copy = palloc(sizeof(Image));

	*copy = *row;
	copy->nulls = memcpy(palloc(table->desc->natts), row->nulls, table->desc->natts);
	for (int i = 0; i < table->desc->natts; i++)
		copy->nulls[i] |= toasted_size(table, row, i) > MAX_ROW_SIZE / table->desc->natts;
	return copy;
}

void
send_event(const CapturedTable *table, Event event)
{
	host_assert((event_row(&event) == NULL) == (event.operation == OP_TRUNCATE));
	if (unlikely(event.after != NULL && event.after->defect != NULL))
		event.after = without_large_values(table, event.after);
	table->definition->format->send(table, &event);
}

SendRequest
begin_request(const CapturedTable *table, const Event *event)
{
	SendRequest request = {
		.producer = producer_by_name(table->definition->producer, false),
		.message = empty_message,
		.key = {.type = BYTEAOID, .typmod = -1, .isnull = true},
		.value = {.type = BYTEAOID, .typmod = -1, .isnull = true},
		.captured = true,
	};

	request.message.topic = table->topic;
	hold_request(&request, event->after != NULL ? event->after->defect : NULL);
	return request;
}

void
hold_request(SendRequest *request, const char *reason)
{
	if (unlikely(reason != NULL) && bytes_is_null(request->message.defect))
		request->message.defect = bytes_of_string(reason);
}

void
begin_value(StringInfo buffer)
{
	initStringInfo(buffer);
	buffer->len = VARHDRSZ;
}

TypedValue
end_value(StringInfo buffer, Oid type)
{
	SET_VARSIZE(buffer->data, buffer->len);
	return (TypedValue){PointerGetDatum(buffer->data), type, -1};
}

Bytes
header_text(Bytes text)
{
	try_to_utf8(&text);
	return text;
}

const char *
current_database_name(void)
{
	return get_database_name(MyDatabaseId);
}

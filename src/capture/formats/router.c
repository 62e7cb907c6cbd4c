/* The format `outbox`: each inserted row is an event, as for Debezium's outbox event router. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "capture/formats/debezium_time.h"
#include "capture/formats/debezium_types.h"
#include "capture/format.h"
#include "capture/formats/router_options.h"
#include "pg/parse_json.h"
#include "serialize/buffer.h"
#include "serialize/headers.h"
#include "serialize/text.h"

typedef struct Source
{
	Part part;
	const char *alias;
	const RowColumn *column;
	const DebeziumType *type;
} Source;

typedef struct Router
{
	Routing routing;
	bool has_envelope;
	bool expands_payload;
	bool tombstones;
	int count;
	Source sources[FLEXIBLE_ARRAY_MEMBER];
} Router;

/* A message while it is being built. */
typedef struct Draft
{
	SendRequest request;
	StringInfoData headers;
	StringInfoData envelope;
	bool payload_is_empty;
} Draft;

static const void *
prepare(const CapturedTable *table, Relation relation)
{
	const Definition *definition = table->definition;
	List *placements = router_placements(definition);
	Router *router = palloc0(offsetof(Router, sources) + list_length(placements) * sizeof(Source));
	ListCell *cell;

	router->routing = router_routing(definition);
	router->expands_payload = option_is_true(definition, "table.expand.json.payload");
	router->tombstones = option_is_true(definition, "route.tombstone.on.empty.payload");
	foreach (cell, placements)
	{
		const EventField *placement = lfirst(cell);
		RowShape *shape = shape_of_names(table->desc, list_make1(pstrdup(placement->column)));

		if (shape->count == 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("captured table %s has lost column \"%s\"",
						   table_sql_name(definition->table), placement->column),
					errhint("Call kproducer.capture() again, or kproducer.uncapture()."));
		router->has_envelope |= placement->part == PART_ENVELOPE;
		router->sources[router->count++] =
			(Source){placement->part, placement->alias, shape->columns,
					 debezium_type(definition, shape->columns->type, shape->columns->typmod)};
	}
	return router;
}

static void
write_encoded(StringInfo out, const Source *source, Datum value, Draft *draft)
{
	if (!write_debezium_value(out, source->type, value))
		hold_request(&draft->request, unfit_value_reason(source->column->name));
}

/* What Connect's string converters make of a value. */
static Bytes
as_string(const Source *source, Datum value, Draft *draft)
{
	Encoding encoding = source->type->encoding;
	StringInfoData text;
	JsonbValue string;

	if (source->column->type->kind == KIND_TEXT)
		return bytes_of_varlena(value);
	initStringInfo(&text);
	if (encoding == AS_STRING || encoding == AS_NOTHING || encoding == AS_DECIMAL ||
		encoding == AS_VARIABLE_DECIMAL)
	{
		write_text(&text, source->column->type, value);
		return buffer_since(&text, 0);
	}
	write_encoded(&text, source, value, draft);
	if (text.data[0] == '"' && try_parse_json(buffer_since(&text, 0), &string))
		return (Bytes){string.val.string.val, string.val.string.len};
	return buffer_since(&text, 0);
}

/* Text, JSON and bytes go as they are, so the topic's serializers see their real types. */
static TypedValue
as_body(const Source *source, Datum value, Draft *draft)
{
	const SqlType *type = source->column->type;

	if (source->type->encoding == AS_STRING || source->type->encoding == AS_SQL_JSON ||
		type->kind == KIND_BYTEA)
		return (TypedValue){value, type->oid, source->column->typmod};

	Bytes text = as_string(source, value, draft);

	return (TypedValue){PointerGetDatum(cstring_to_text_with_len(text.data, text.len)), TEXTOID,
						-1};
}

static bool
is_blank(const Source *source, Datum value)
{
	Bytes text = source->column->type->kind == KIND_TEXT ? bytes_of_varlena(value) : NULL_BYTES;

	while (text.len > 0 && scanner_isspace(text.data[text.len - 1]))
		text.len--;
	return text.len == 0;
}

static void
add_to_envelope(const Router *router, const Source *source, const Datum *value, Draft *draft)
{
	StringInfo json = &draft->envelope;
	TypeKind kind = source->column->type->kind;
	JsonbValue parsed;

	buffer_put_char(json, json->len == VARHDRSZ ? '{' : ',');
	write_json_string(json, bytes_of_string(source->alias));
	buffer_put_char(json, ':');
	if (value == NULL)
		buffer_put_literal(json, "null");
	else if (source->part == PART_PAYLOAD && router->expands_payload &&
			 (kind == KIND_JSON || kind == KIND_JSONB))
		write_json(json, source->column->type, *value);
	else if (source->part == PART_PAYLOAD && router->expands_payload && kind == KIND_TEXT &&
			 try_parse_json(bytes_of_varlena(*value), &parsed) && parsed.type == jbvBinary)
		buffer_put(json, bytes_of_varlena(*value).data, bytes_of_varlena(*value).len);
	else
		write_encoded(json, source, *value, draft);
}

static void
set_route(const Router *router, const Source *source, const Datum *value, Draft *draft)
{
	draft->request.message.topic = route_to_topic(
		&router->routing, value != NULL ? as_string(source, *value, draft) : bytes_of_string(""));
	if (value == NULL)
		hold_request(&draft->request, psprintf("column \"%s\" is null, so the event has no topic",
											   source->column->name));
}

static void
set_partition_or_time(const Source *source, Datum value, Draft *draft)
{
	Message *message = &draft->request.message;
	int64 number = -1;

	if (type_can_play(source->column->type, source->part))
		number = source->part == PART_PARTITION ? DatumGetInt32(value)
												: epoch_millis(DatumGetTimestamp(value));
	if (number < 0)
		hold_request(&draft->request,
					 psprintf("column \"%s\" holds no %s that Kafka allows", source->column->name,
							  source->part == PART_PARTITION ? "partition" : "timestamp"));
	else if (source->part == PART_PARTITION)
		message->partition = (int32) number;
	else
		message->timestamp_ms = number;
}

/* The value is NULL where the column is null. */
static void
place(const Router *router, const Source *source, const Datum *value, Draft *draft)
{
	SendRequest *request = &draft->request;

	if (source->part == PART_PAYLOAD)
		draft->payload_is_empty = value == NULL || is_blank(source, *value);
	if (source->part == PART_ID || source->part == PART_HEADER)
		add_header(&request->message, &draft->headers, header_text(bytes_of_string(source->alias)),
				   value != NULL ? header_text(as_string(source, *value, draft)) : NULL_BYTES);
	else if (source->part == PART_ENVELOPE ||
			 (source->part == PART_PAYLOAD && router->has_envelope))
		add_to_envelope(router, source, value, draft);
	else if (source->part == PART_ROUTE)
		set_route(router, source, value, draft);
	else if (value == NULL)
		return;
	else if (source->part == PART_KEY)
		request->key = as_body(source, *value, draft);
	else if (source->part == PART_PAYLOAD)
		request->value = as_body(source, *value, draft);
	else
		set_partition_or_time(source, *value, draft);
}

static void
send_routed(const CapturedTable *table, const Event *event)
{
	const Router *router = table->format_state;
	const Image *row = event_row(event);
	Draft draft = {begin_request(table, event)};

	initStringInfo(&draft.headers);
	if (router->has_envelope)
		begin_value(&draft.envelope);
	for (int i = 0; i < router->count; i++)
	{
		int index = router->sources[i].column->index;

		place(router, &router->sources[i], row->nulls[index] ? NULL : &row->values[index], &draft);
	}
	if (router->has_envelope)
	{
		buffer_put_char(&draft.envelope, '}');
		draft.request.value = end_value(&draft.envelope, JSONOID);
	}
	draft.request.value.isnull |= router->tombstones && draft.payload_is_empty;
	send_message(&draft.request);
}

const Format router_format = {
	.name = "outbox",
	.options = router_options,
	.is_log = true,
	.define = router_define,
	.rename_column = router_rename_column,
	.prepare = prepare,
	.send = send_routed,
};

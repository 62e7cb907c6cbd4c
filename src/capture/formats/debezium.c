/* Debezium's keys, envelopes and tombstones, as Kafka Connect's JSON converter writes them. */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/formats/debezium_struct.h"
#include "capture/formats/debezium_time.h"
#include "serialize/buffer.h"
#include "serialize/headers.h"
#include "serialize/text.h"

static const Option options[] = {
	{"topic.prefix"},
	{"schemas.enable", "false", BOOLEAN_CHOICES},
	{"key.converter.schemas.enable", NULL, BOOLEAN_CHOICES},
	{"value.converter.schemas.enable", NULL, BOOLEAN_CHOICES},
	{"tombstones.on.delete", "true", BOOLEAN_CHOICES},
	DEBEZIUM_TYPE_OPTIONS,
	{NULL},
};

/* The schema of the envelope's fields that follow `after`. */
static const char envelope_schema[] =
	"{'type':'struct','fields':["
	"{'type':'string','optional':false,'field':'version'},"
	"{'type':'string','optional':false,'field':'connector'},"
	"{'type':'string','optional':false,'field':'name'},"
	"{'type':'int64','optional':false,'field':'ts_ms'},"
	"{'type':'string','optional':true,'name':'io.debezium.data.Enum','version':1,'parameters':"
	"{'allowed':'true,first,first_in_data_collection,last_in_data_collection,last,false,"
	"incremental'},'default':'false','field':'snapshot'},"
	"{'type':'string','optional':false,'field':'db'},"
	"{'type':'string','optional':true,'field':'sequence'},"
	"{'type':'int64','optional':true,'field':'ts_us'},"
	"{'type':'int64','optional':true,'field':'ts_ns'},"
	"{'type':'string','optional':false,'field':'schema'},"
	"{'type':'string','optional':false,'field':'table'},"
	"{'type':'int64','optional':true,'field':'txId'},"
	"{'type':'int64','optional':true,'field':'lsn'},"
	"{'type':'int64','optional':true,'field':'xmin'},"
	"{'type':'string','optional':true,'field':'origin'},"
	"{'type':'int64','optional':true,'field':'origin_lsn'}],"
	"'optional':false,'name':'io.debezium.connector.postgresql.Source','version':1,"
	"'field':'source'},"
	"{'type':'struct','fields':["
	"{'type':'string','optional':false,'field':'id'},"
	"{'type':'int64','optional':false,'field':'total_order'},"
	"{'type':'int64','optional':false,'field':'data_collection_order'}],"
	"'optional':true,'name':'event.block','version':1,'field':'transaction'},"
	"{'type':'string','optional':false,'field':'op'},"
	"{'type':'int64','optional':true,'field':'ts_ms'},"
	"{'type':'int64','optional':true,'field':'ts_us'},"
	"{'type':'int64','optional':true,'field':'ts_ns'}";

static const char op_letters[] = {[OP_INSERT] = 'c',
								  [OP_UPDATE] = 'u',
								  [OP_DELETE] = 'd',
								  [OP_TRUNCATE] = 't',
								  [OP_BACKFILL] = 'r'};

typedef struct Envelope
{
	Struct key;
	Struct row;
	bool full_identity;
	bool tombstones;
	Bytes key_opening; /* up to the payload; empty without schemas */
	Bytes value_opening;
	Bytes source_opening; /* the constant parts of `source` */
	Bytes source_database;
	Bytes source_table;
} Envelope;

static char *
quoted(const char *string)
{
	StringInfo json = makeStringInfo();

	escape_json(json, string);
	return json->data;
}

static bool
wants_schema(const Definition *definition, const char *option)
{
	return option_is_true(definition,
						  option_text(definition, option) != NULL ? option : "schemas.enable");
}

static Bytes
key_opening(const Envelope *envelope, const char *name)
{
	return bytes_of_string(psprintf("{\"schema\":{\"type\":\"struct\",\"fields\":[%s],\"optional\":"
									"false,\"name\":%s},\"payload\":",
									envelope->key.schema_fields, quoted(psprintf("%s.Key", name))));
}

static Bytes
value_opening(const Envelope *envelope, const char *name)
{
	char *row = psprintf("{\"type\":\"struct\",\"fields\":[%s],\"optional\":true,\"name\":%s",
						 envelope->row.schema_fields, quoted(psprintf("%s.Value", name)));
	char *rest = pstrdup(envelope_schema);

	for (char *quote = rest; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	return bytes_of_string(
		psprintf("{\"schema\":{\"type\":\"struct\",\"fields\":[%s,\"field\":\"before\"},"
				 "%s,\"field\":\"after\"},%s],\"optional\":false,\"name\":%s,\"version\":2},"
				 "\"payload\":",
				 row, row, rest, quoted(psprintf("%s.Envelope", name))));
}

static const void *
prepare(const CapturedTable *table, Relation relation)
{
	const Definition *definition = table->definition;
	const char *prefix = option_text(definition, "topic.prefix");
	const char *database = current_database_name();
	Envelope *envelope = palloc0(sizeof(Envelope));

	envelope->key = key_struct(table);
	envelope->row = row_struct(table, relation);
	envelope->full_identity = has_full_identity(table, relation);
	envelope->tombstones = option_is_true(definition, "tombstones.on.delete");
	if (wants_schema(definition, "key.converter.schemas.enable"))
		envelope->key_opening = key_opening(envelope, definition->topic);
	if (wants_schema(definition, "value.converter.schemas.enable"))
		envelope->value_opening = value_opening(envelope, definition->topic);
	envelope->source_opening =
		bytes_of_string(psprintf(",\"source\":{\"version\":\"" KPRODUCER_VERSION
								 "\",\"connector\":\"postgresql\",\"name\":%s,\"ts_ms\":",
								 quoted(prefix != NULL ? prefix : database)));
	envelope->source_database =
		bytes_of_string(psprintf(",\"db\":%s,\"sequence\":\"[null,\\\"", quoted(database)));
	envelope->source_table =
		bytes_of_string(psprintf("000,\"schema\":%s,\"table\":%s,\"txId\":",
								 quoted(get_namespace_name(get_rel_namespace(definition->table))),
								 quoted(get_rel_name(definition->table))));
	return envelope;
}

static void
put(StringInfo out, Bytes bytes)
{
	if (bytes.len > 0)
		buffer_put(out, bytes.data, bytes.len);
}

/*
 * A key must equal Debezium's to the byte.  Its JSON library, Jackson, writes \u escapes in
 * capitals, and writes characters above U+FFFF as two escapes.
 */
static void
respell_like_jackson(StringInfo json, int start)
{
	bool utf8 = GetDatabaseEncoding() == PG_UTF8;
	int first = start;

	while (first < json->len && json->data[first] != '\\' && (uint8) json->data[first] < 0xf0)
		first++;
	if (first == json->len)
		return;

	char *rest = pnstrdup(json->data + first, json->len - first);

	json->len = first;
	while (*rest != '\0')
	{
		int len = *rest == '\\' ? (rest[1] == 'u' ? 6 : 2) : pg_mblen(rest);

		if (*rest == '\\' && rest[1] == 'u')
			rest[5] = (char) pg_ascii_toupper(rest[5]);
		if (utf8 && len == 4)
		{
			pg_wchar offset = utf8_to_unicode((unsigned char *) rest) - 0x10000;

			appendStringInfo(json, "\\u%04X\\u%04X", 0xd800 | offset >> 10,
							 0xdc00 | (offset & 0x3ff));
		}
		else
			buffer_put(json, rest, len);
		rest += len;
	}
}

static TypedValue
make_key(const Envelope *envelope, const Image *row, SendRequest *request)
{
	StringInfoData json;

	begin_value(&json);
	put(&json, envelope->key_opening);
	write_struct(&json, &envelope->key, row, false, request);
	if (envelope->key_opening.len > 0)
		buffer_put_char(&json, '}');
	respell_like_jackson(&json, VARHDRSZ);
	return end_value(&json, JSONOID);
}

/* A trigger knows neither the time nor the place of the commit, so it gives those of the change. */
static void
write_source_and_op(StringInfo out, const Envelope *envelope, Operation operation)
{
	char now[MAXINT8LEN + 1];
	char position[MAXINT8LEN + 1];
	XLogRecPtr written =
		XLogRecPtrIsInvalid(XactLastRecEnd) ? GetXLogInsertRecPtr() : XactLastRecEnd;
	int64 micros;

	epoch_micros(GetCurrentTimestamp(), &micros);

	Bytes us = {now, pg_lltoa(micros, now)};
	Bytes ms = {now, us.len - 3};
	Bytes lsn = {position, pg_ulltoa_n(written, position)};

	put(out, envelope->source_opening);
	put(out, ms);
	if (operation == OP_BACKFILL)
		buffer_put_literal(out, ",\"snapshot\":\"incremental\"");
	else
		buffer_put_literal(out, ",\"snapshot\":\"false\"");
	put(out, envelope->source_database);
	put(out, lsn);
	buffer_put_literal(out, "\\\"]\",\"ts_us\":");
	put(out, us);
	buffer_put_literal(out, ",\"ts_ns\":");
	put(out, us);
	put(out, envelope->source_table);
	write_integer(out, GetTopTransactionId());
	buffer_put_literal(out, ",\"lsn\":");
	put(out, lsn);
	buffer_put_literal(out, ",\"xmin\":null,\"origin\":null,\"origin_lsn\":null},"
							"\"transaction\":null,\"op\":\"");
	buffer_put_char(out, op_letters[operation]);
	buffer_put_literal(out, "\",\"ts_ms\":");
	put(out, ms);
	buffer_put_literal(out, ",\"ts_us\":");
	put(out, us);
	buffer_put_literal(out, ",\"ts_ns\":");
	put(out, us);
	buffer_put_literal(out, "000}");
}

static TypedValue
make_value(const Envelope *envelope, const Event *event, SendRequest *request)
{
	bool has_before = event->before != NULL && event->before->defect == NULL &&
					  (event->operation == OP_DELETE || envelope->full_identity);
	StringInfoData json;

	begin_value(&json);
	put(&json, envelope->value_opening);
	buffer_put_literal(&json, "{\"before\":");
	write_struct(&json, &envelope->row, has_before ? event->before : NULL, true, request);
	buffer_put_literal(&json, ",\"after\":");
	write_struct(&json, &envelope->row, event->after, false, request);
	write_source_and_op(&json, envelope, event->operation);
	if (envelope->value_opening.len > 0)
		buffer_put_char(&json, '}');
	return end_value(&json, JSONOID);
}

static void
add_other_key(const Envelope *envelope, const Event *event, SendRequest *request)
{
	const char *name = event->operation == OP_DELETE ? "__debezium.newkey" : "__debezium.oldkey";
	StringInfo json = makeStringInfo();

	write_struct(json, &envelope->key, event->other_key, false, request);
	add_header(&request->message, makeStringInfo(), bytes_of_string(name),
			   header_text(buffer_since(json, 0)));
}

static void
send_envelope(const CapturedTable *table, const Event *event)
{
	const Envelope *envelope = table->format_state;
	SendRequest request = begin_request(table, event);

	if (envelope->key.count > 0 && event_row(event) != NULL)
		request.key = make_key(envelope, event_row(event), &request);
	if (event->other_key != NULL)
		add_other_key(envelope, event, &request);

	SendRequest tombstone = request;

	request.value = make_value(envelope, event, &request);
	send_message(&request);
	if (event->operation == OP_DELETE && envelope->tombstones)
		send_message(&tombstone);
}

static void
check_column(const Definition *definition, Form_pg_attribute column)
{
	if (debezium_type(definition, sql_type(column->atttypid), column->atttypmod)->encoding ==
		AS_NOTHING)
		ereport(WARNING,
				errmsg("column \"%s\" is left out, since format debezium does not know type %s",
					   NameStr(column->attname), format_type_be(column->atttypid)),
				errhint("Set the option include.unknown.datatypes to send its text as bytes."));
}

static void
define(Definition *definition, Relation relation)
{
	const char *prefix = option_text(definition, "topic.prefix");

	if (definition->topic == NULL && prefix != NULL)
		definition->topic = psprintf("%s.%s", prefix, default_topic(definition->table));
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (is_stored_column(column) && definition_publishes(definition, NameStr(column->attname)))
			check_column(definition, column);
	}
}

const Format debezium_format = {
	.name = "debezium",
	.options = options,
	.has_truncate_event = true,
	.define = define,
	.check_column = check_column,
	.prepare = prepare,
	.send = send_envelope,
};

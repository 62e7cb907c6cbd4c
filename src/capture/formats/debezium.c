/* Debezium's keys, envelopes and tombstones, as Kafka Connect's converters write them. */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/formats/debezium.h"
#include "capture/formats/debezium_avro.h"
#include "pg/unix_time.h"
#include "send/topic_info.h"
#include "serialize/buffer.h"
#include "serialize/headers.h"
#include "serialize/text.h"

static const char op_letters[] = {[OP_INSERT] = 'c',
								  [OP_UPDATE] = 'u',
								  [OP_DELETE] = 'd',
								  [OP_TRUNCATE] = 't',
								  [OP_BACKFILL] = 'r'};

/* Made when the topic's serializer first asks for Avro. */
typedef struct AvroEnvelope
{
	Schema *key_schema;
	Schema *value_schema;
	const AvroStruct *key;
	const AvroStruct *row;
	StringInfoData source_opening; /* the constant parts of `source` */
	StringInfoData source_database;
	StringInfoData source_table;
} AvroEnvelope;

typedef struct Envelope
{
	const char *key_schema;
	AvroEnvelope *avro;
	RowShape *identity; /* under REPLICA IDENTITY USING INDEX */
	Struct key;
	Struct row;
	bool full_identity;
	bool tombstones;
	bool keeps_nulls;  /* so `snapshot` does not get its default */
	Bytes key_opening; /* up to the payload; empty without schemas */
	Bytes value_opening;
	Bytes source_opening; /* the constant parts of `source` */
	Bytes source_database;
	Bytes source_table;
} Envelope;

static Bytes
opening_with_schema(const char *schema)
{
	StringInfo json = makeStringInfo();

	appendStringInfo(json, "{\"schema\":%s,\"payload\":", schema);
	respell_like_jackson(json, 0);
	return buffer_since(json, 0);
}

const void *
prepare_envelope(const CapturedTable *table, Relation relation)
{
	const Definition *definition = table->definition;
	const char *prefix = option_text(definition, "topic.prefix");
	const char *database = current_database_name();
	Envelope *envelope = palloc0(sizeof(Envelope));

	envelope->key = key_struct(table);
	envelope->row = row_struct(table, relation);
	envelope->full_identity = has_full_identity(table, relation);
	envelope->tombstones = option_is_true(definition, "tombstones.on.delete");
	envelope->keeps_nulls =
		option_is(definition, "value.converter.replace.null.with.default", "false");
	envelope->identity = identity_columns(table, relation);
	envelope->key_schema = definition->key_schema != NULL ? definition->key_schema
														  : psprintf("%s}", envelope->key.schema);
	if (debezium_wants_schema(definition, true))
		envelope->key_opening = opening_with_schema(envelope->key_schema);
	if (debezium_wants_schema(definition, false))
		envelope->value_opening = opening_with_schema(envelope_schema(definition, &envelope->row));
	envelope->source_opening =
		bytes_of_string(psprintf(",\"source\":{\"version\":\"" KPRODUCER_VERSION
								 "\",\"connector\":\"postgresql\",\"name\":%s,\"ts_ms\":",
								 json_quoted(prefix != NULL ? prefix : database)));
	envelope->source_database =
		bytes_of_string(psprintf(",\"db\":%s,\"sequence\":\"[null,\\\"", json_quoted(database)));
	envelope->source_table = bytes_of_string(
		psprintf("000,\"schema\":%s,\"table\":%s,\"txId\":",
				 json_quoted(get_namespace_name(get_rel_namespace(definition->table))),
				 json_quoted(get_rel_name(definition->table))));
	return envelope;
}

static void
put(StringInfo out, Bytes bytes)
{
	if (bytes.len > 0)
		buffer_put(out, bytes.data, bytes.len);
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
	respell_like_jackson(&json, VARHDRSZ + envelope->key_opening.len);
	return end_value(&json, JSONOID);
}

/* A trigger knows neither the time nor the place of the commit, so it gives those of the change. */
static XLogRecPtr
wal_position(void)
{
	return XLogRecPtrIsInvalid(XactLastRecEnd) ? GetXLogInsertRecPtr() : XactLastRecEnd;
}

static void
write_source_and_op(StringInfo out, const Envelope *envelope, Operation operation)
{
	char now[MAXINT8LEN + 1];
	char position[MAXINT8LEN + 1];
	Bytes us = {now, pg_lltoa(unix_now_us(), now)};
	Bytes ms = {now, us.len - 3};
	Bytes lsn = {position, pg_ulltoa_n(wal_position(), position)};

	put(out, envelope->source_opening);
	put(out, ms);
	if (operation == OP_BACKFILL)
		buffer_put_literal(out, ",\"snapshot\":\"incremental\"");
	else if (envelope->keeps_nulls)
		buffer_put_literal(out, ",\"snapshot\":null");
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

/* The WAL has an update's old row only if the replica identity is FULL, or has changed. */
static const Image *
row_before(const Envelope *envelope, const Event *event)
{
	const RowShape *identity = envelope->identity;

	if (event->before == NULL || event->before->defect != NULL)
		return NULL;
	if (event->operation == OP_DELETE || envelope->full_identity ||
		(identity != NULL && !same_values(identity, event->before, identity, event->after)))
		return event->before;
	return NULL;
}

static TypedValue
make_value(const Envelope *envelope, const Event *event, SendRequest *request)
{
	StringInfoData json;

	begin_value(&json);
	put(&json, envelope->value_opening);
	buffer_put_literal(&json, "{\"before\":");
	write_struct(&json, &envelope->row, row_before(envelope, event), true, request);
	buffer_put_literal(&json, ",\"after\":");
	write_struct(&json, &envelope->row, event->after, false, request);
	respell_like_jackson(&json, VARHDRSZ + envelope->value_opening.len);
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
put_avro_text(StringInfo out, const char *text)
{
	buffer_put_sized(out, header_text(bytes_of_string(text)));
}

static const AvroEnvelope *
avro_envelope(const CapturedTable *table)
{
	Envelope *envelope = (Envelope *) table->format_state;

	if (likely(envelope->avro != NULL))
		return envelope->avro;

	const Definition *definition = table->definition;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(envelope));
	const char *prefix = option_text(definition, "topic.prefix");
	AvroEnvelope *avro = palloc(sizeof(AvroEnvelope));

	avro->key_schema = avro_schema_of(envelope->key_schema);
	avro->value_schema = avro_schema_of(envelope_schema(definition, &envelope->row));
	avro->key = avro_struct_prepare(&envelope->key, envelope->key_schema);
	avro->row = avro_struct_prepare(&envelope->row, psprintf("%s}", envelope->row.schema));
	initStringInfo(&avro->source_opening);
	put_avro_text(&avro->source_opening, KPRODUCER_VERSION);
	put_avro_text(&avro->source_opening, "postgresql");
	put_avro_text(&avro->source_opening, prefix != NULL ? prefix : current_database_name());
	initStringInfo(&avro->source_database);
	put_avro_text(&avro->source_database, current_database_name());
	initStringInfo(&avro->source_table);
	put_avro_text(&avro->source_table, get_namespace_name(get_rel_namespace(definition->table)));
	put_avro_text(&avro->source_table, get_rel_name(definition->table));
	MemoryContextSwitchTo(caller);
	return envelope->avro = avro;
}

static TypedValue
end_avro(StringInfo out, Schema *schema)
{
	TypedValue value = end_value(out, BYTEAOID);

	value.schema = schema;
	return value;
}

static TypedValue
make_avro_key(const AvroEnvelope *avro, const Image *row, SendRequest *request)
{
	StringInfoData out;

	begin_value(&out);
	write_avro_struct(&out, avro->key, row, false, request);
	return end_avro(&out, avro->key_schema);
}

/* An optional field without a default is a union of null and then its type. */
#define AVRO_NULL "\0"
#define AVRO_PRESENT "\2"

static inline void
put_optional_long(StringInfo out, int64 number)
{
	buffer_put_literal(out, AVRO_PRESENT);
	buffer_put_zigzag(out, number);
}

static void
put_optional_row(StringInfo out, const AvroEnvelope *avro, const Image *row, bool is_before,
				 SendRequest *request)
{
	buffer_put(out, row != NULL ? AVRO_PRESENT : AVRO_NULL, 1);
	if (row != NULL)
		write_avro_struct(out, avro->row, row, is_before, request);
}

/* The fields are those of write_source_and_op(). */
static TypedValue
make_avro_value(const Envelope *envelope, const AvroEnvelope *avro, const Event *event,
				SendRequest *request)
{
	int64 us = unix_now_us();
	XLogRecPtr lsn = wal_position();
	StringInfoData out;

	begin_value(&out);
	put_optional_row(&out, avro, row_before(envelope, event), true, request);
	put_optional_row(&out, avro, event->after, false, request);
	buffer_put(&out, avro->source_opening.data, avro->source_opening.len);
	buffer_put_zigzag(&out, us / 1000);
	buffer_put_char(&out, 0); /* `snapshot` has a default, so its type comes first */
	buffer_put_sized(&out,
					 bytes_of_string(event->operation == OP_BACKFILL ? "incremental" : "false"));
	buffer_put(&out, avro->source_database.data, avro->source_database.len);
	buffer_put_literal(&out, AVRO_PRESENT);

	int sequence = buffer_open_prefix(&out);

	buffer_put_literal(&out, "[null,\"");
	write_integer(&out, (int64) lsn);
	buffer_put_literal(&out, "\"]");
	buffer_close_prefix(&out, sequence, zigzag(out.len - sequence));
	put_optional_long(&out, us);
	put_optional_long(&out, us * 1000);
	buffer_put(&out, avro->source_table.data, avro->source_table.len);
	put_optional_long(&out, GetTopTransactionId());
	put_optional_long(&out, (int64) lsn);
	buffer_put_literal(&out, AVRO_NULL AVRO_NULL AVRO_NULL AVRO_NULL);
	buffer_put_sized(&out, (Bytes){&op_letters[event->operation], 1});
	put_optional_long(&out, us / 1000);
	put_optional_long(&out, us);
	put_optional_long(&out, us * 1000);
	return end_avro(&out, avro->value_schema);
}

/* Whether to write Avro for this serializer.  It has the request held if neither will do. */
static inline bool
takes_avro(const CapturedTable *table, SerializerKind kind, SendRequest *request)
{
	if (likely(!is_registry_format(kind)))
		return false;
	hold_request(request, serializer_problem(table->definition, kind));
	return kind == SERIALIZER_AVRO && table->definition->first_name != NULL;
}

void
send_envelope(const CapturedTable *table, const Event *event)
{
	const Envelope *envelope = table->format_state;
	const Image *row = event_row(event);
	SendRequest request = begin_request(table, event);
	const TopicInfo *topic = find_topic_info(request.producer, table->topic);
	bool avro_key = topic != NULL && takes_avro(table, topic->key.kind, &request);
	bool avro_value = topic != NULL && takes_avro(table, topic->value.kind, &request);

	if (envelope->key.count > 0 && row != NULL)
		request.key = avro_key ? make_avro_key(avro_envelope(table), row, &request)
							   : make_key(envelope, row, &request);
	if (event->other_key != NULL)
		add_other_key(envelope, event, &request);

	SendRequest tombstone = request;

	request.value = avro_value ? make_avro_value(envelope, avro_envelope(table), event, &request)
							   : make_value(envelope, event, &request);
	send_message(&request);
	if (event->operation == OP_DELETE && envelope->tombstones)
		send_message(&tombstone);
}

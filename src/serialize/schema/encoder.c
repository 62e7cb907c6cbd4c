/*
 * A topic's keys or values in a registry format, on the sender's side.
 *
 * The schema is derived from the value's SQL type, or given in a setting, and then the value is
 * encoded here.  Or the schema, or a part of it, is the registry's, which a sender must not wait
 * for; then the value is only stored, and the relay encodes it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/memutils.h"

#include "serialize/buffer.h"
#include "serialize/json_text.h"
#include "serialize/schema/prepare.h"
#include "serialize/serializer.h"

#define MAX_CACHED_SCHEMAS 32

SchemaEncoder *
schema_encoder_create(const Settings *settings, Bytes topic, bool is_key)
{
	SchemaOptions options = schema_options(settings, is_key);
	SchemaOptions of_values = schema_options(settings, false);
	SchemaEncoder *encoder = palloc(sizeof(SchemaEncoder));

	/* Comments are not sent to the registry, since not every consumer could read them. */
	if (options.given != NULL)
		options.given = options.format == SERIALIZER_AVRO ? without_json_comments(options.given)
														  : pstrdup(options.given);
	if (options.references != NULL)
		options.references = pstrdup(options.references);
	*encoder = (SchemaEncoder){
		.memory = CurrentMemoryContext,
		.options = options,
		.topic = pnstrdup(topic.data, topic.len),
		.is_key = is_key,
		.in_milliseconds = setting_enum(settings, SETTING_AVRO_TIME_PRECISION) == TIME_MILLISECONDS,
		.relay_encodes = options.from_registry ||
						 (options.format == SERIALIZER_AVRO && options.references != NULL),
		.values_are_derived = is_registry_format(of_values.format) && of_values.given == NULL &&
							  !of_values.from_registry,
	};
	return encoder;
}

static void
drop_prepared(SchemaEncoder *encoder, PreparedSchema *prepared)
{
	encoder->cache = list_delete_ptr(encoder->cache, prepared);
	MemoryContextDelete(prepared->memory);
}

static PreparedSchema *
add_prepared(SchemaEncoder *encoder, ValueType wanted, const TypedValue *value, Failure *failure)
{
	/* The context belongs to the caller's until the schema is complete, so an error frees it. */
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer schema", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PreparedSchema *prepared = palloc(sizeof(PreparedSchema));

	if (wanted.key_column != NULL)
		wanted.key_column = pstrdup(wanted.key_column);
	*prepared = (PreparedSchema){memory, wanted};
	if (prepare_schema(encoder, prepared, value, failure))
	{
		if (list_length(encoder->cache) >= MAX_CACHED_SCHEMAS)
			drop_prepared(encoder, llast(encoder->cache));
		MemoryContextSwitchTo(encoder->memory);
		encoder->cache = lcons(prepared, encoder->cache);
		MemoryContextSetParent(memory, encoder->memory);
	}
	else
		prepared = NULL;
	MemoryContextSwitchTo(caller);
	return prepared;
}

static inline bool
is_same_type(const ValueType *a, const ValueType *b)
{
	return a->type == b->type && a->typmod == b->typmod && a->table == b->table &&
		   (a->key_column == NULL || b->key_column == NULL
				? a->key_column == b->key_column
				: strcmp(a->key_column, b->key_column) == 0);
}

static PreparedSchema *
find_prepared(SchemaEncoder *encoder, const TypedValue *value, Failure *failure)
{
	/* A key's schema does not follow the table: if it changed, keys would move to other partitions.
	 */
	Oid table = encoder->is_key ? InvalidOid : value->table;
	ValueType wanted = {sql_type(value->type), value->typmod, table, value->key_column};
	ListCell *cell;

	if (encoder->options.given != NULL && !encoder->relay_encodes && encoder->cache != NIL)
		return linitial(encoder->cache);
	if (wanted.type->kind == KIND_ROW)
	{
		HeapTupleHeader header = DatumGetHeapTupleHeader(value->datum);

		wanted.type = sql_type(HeapTupleHeaderGetTypeId(header));
		wanted.typmod = HeapTupleHeaderGetTypMod(header);
	}
	else if (wanted.typmod < 0)
		wanted.typmod = wanted.type->base_typmod;

	foreach (cell, encoder->cache)
	{
		PreparedSchema *prepared = lfirst(cell);

		if (!is_same_type(&prepared->for_type, &wanted))
			continue;
		if (derivation_is_current(&prepared->derivation))
			return prepared;
		drop_prepared(encoder, prepared);
		break;
	}
	return add_prepared(encoder, wanted, value, failure);
}

static bool
write_derived(StringInfo out, const PreparedSchema *prepared, TypedValue value, Failure *failure)
{
	if (prepared->key_row != NULL)
		value = (TypedValue){
			HeapTupleGetDatum(heap_form_tuple(prepared->key_row, &value.datum, &value.isnull)),
			RECORDOID, prepared->key_row->tdtypmod};

	const SqlType *type = sql_type(value.type);

	switch (prepared->schema.format)
	{
		case SERIALIZER_AVRO:
			/* This writes a lone bytea without a length, as Confluent's serializers do. */
			return given_schema_write(out, &prepared->given, &value, false, failure);
		case SERIALIZER_PROTOBUF:
			/* The path to the message in the .proto file: a lone zero stands for the first one. */
			buffer_put_char(out, 0);
			return protobuf_write(out, prepared->protobuf, type, value.datum, failure);
		default:
			return prepared->schema.by_old_rules
					   ? json_schema_write(out, &(JsonSchema){0}, &value, false, failure)
					   : json_schema_write_derived(out, type, value.datum, failure);
	}
}

static inline bool
write_body(StringInfo out, const SchemaEncoder *encoder, const PreparedSchema *prepared,
		   const TypedValue *value, Failure *failure)
{
	if (encoder->relay_encodes)
		return write_stored_form(out, prepared->schema.stored_form, value, failure);
	if (encoder->options.given != NULL)
		return given_schema_write(out, &prepared->given, value, encoder->is_key, failure);
	return write_derived(out, prepared, *value, failure);
}

static bool
take_encoded(const SchemaEncoder *encoder, const TypedValue *value, Bytes *body, int64 *fingerprint,
			 Failure *failure)
{
	if (encoder->options.given != NULL || encoder->relay_encodes ||
		encoder->options.format != value->schema->format)
		return fail(failure, ERRCODE_FEATURE_NOT_SUPPORTED,
					"it has a schema of its own, but the topic's settings choose another");
	schema_store(value->schema);
	*body = bytes_of_varlena(value->datum);
	*fingerprint = value->schema->fingerprint;
	return true;
}

bool
schema_encode(SchemaEncoder *encoder, const TypedValue *value, Bytes *body, int64 *fingerprint,
			  Failure *failure)
{
	if (value->schema != NULL)
		return take_encoded(encoder, value, body, fingerprint, failure);

	PreparedSchema *prepared = find_prepared(encoder, value, failure);
	StringInfoData out;

	initStringInfo(&out);
	if (prepared == NULL || !write_body(&out, encoder, prepared, value, failure))
		return false;
	schema_store(&prepared->schema);
	host_assert(list_length(encoder->cache) <= MAX_CACHED_SCHEMAS);
	*body = buffer_since(&out, 0);
	*fingerprint = prepared->schema.fingerprint;
	return true;
}

/* A topic's keys or values in a registry format, by a given schema or by those derived for them. */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "serialize/buffer.h"
#include "serialize/avro/avro.h"
#include "serialize/schema/encoder.h"
#include "serialize/schema/json_schema.h"
#include "serialize/schema/protobuf.h"

#define MAX_DERIVED_SCHEMAS 32

/* A schema, parsed so that values can be encoded by it. */
typedef struct PreparedSchema
{
	MemoryContext memory;
	Derivation derivation;
	Schema schema;
	AvroType *avro;
	ProtobufMessage *protobuf;
	bool takes_json_text;
} PreparedSchema;

struct SchemaEncoder
{
	MemoryContext memory;
	SerializerKind format;
	bool is_key;
	const char *default_name;
	const char *given; /* NULL to derive schemas */
	List *cache;	   /* PreparedSchemas, newest first */
};

SchemaEncoder *
schema_encoder_create(SerializerKind format, const Settings *settings, Bytes topic, bool is_key)
{
	const char *given = setting_text(settings, is_key ? SETTING_KEY_SCHEMA : SETTING_VALUE_SCHEMA);
	SchemaEncoder *encoder = palloc(sizeof(SchemaEncoder));

	*encoder = (SchemaEncoder){CurrentMemoryContext,
							   format,
							   is_key,
							   default_record_name(topic, is_key),
							   given != NULL ? pstrdup(given) : NULL,
							   NIL};
	return encoder;
}

static bool
read_given_schema(PreparedSchema *prepared, Failure *failure)
{
	Schema *schema = &prepared->schema;

	switch (schema->format)
	{
		case SERIALIZER_AVRO:
			prepared->avro = avro_parse(schema->definition, failure);
			schema->record_name = prepared->avro != NULL ? prepared->avro->name : NULL;
			return prepared->avro != NULL;
		case SERIALIZER_PROTOBUF:
			return protobuf_read_name(schema, failure);
		default:
			return json_schema_read(schema, &prepared->takes_json_text, failure);
	}
}

const char *
given_schema_problem(SerializerKind format, const char *definition)
{
	PreparedSchema prepared = {.schema = {.format = format, .definition = definition}};
	Failure failure;

	return read_given_schema(&prepared, &failure) ? NULL : failure.reason;
}

static bool
derive_schema(PreparedSchema *prepared, Failure *failure)
{
	prepared->derivation.schema = &prepared->schema;
	switch (prepared->schema.format)
	{
		case SERIALIZER_AVRO:
			avro_derive(&prepared->derivation);
			return read_given_schema(prepared, failure);
		case SERIALIZER_PROTOBUF:
			prepared->protobuf = protobuf_derive(&prepared->derivation);
			return true;
		default:
			json_schema_derive(&prepared->derivation);
			return true;
	}
}

static void
drop_prepared(SchemaEncoder *encoder, PreparedSchema *prepared)
{
	encoder->cache = list_delete_ptr(encoder->cache, prepared);
	MemoryContextDelete(prepared->memory);
}

static PreparedSchema *
add_prepared(SchemaEncoder *encoder, Derivation wanted, Failure *failure)
{
	/* The context belongs to the caller's until the schema is complete, so an error frees it. */
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer schema", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PreparedSchema *prepared = palloc(sizeof(PreparedSchema));

	*prepared =
		(PreparedSchema){memory, wanted, {.format = encoder->format, .definition = encoder->given}};
	if (encoder->given != NULL ? read_given_schema(prepared, failure)
							   : derive_schema(prepared, failure))
	{
		if (list_length(encoder->cache) >= MAX_DERIVED_SCHEMAS)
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

static PreparedSchema *
find_prepared(SchemaEncoder *encoder, const TypedValue *value, Failure *failure)
{
	/* A key's schema does not follow the table: if it changed, keys would move to other partitions.
	 */
	Oid table = encoder->is_key ? InvalidOid : value->table;
	Derivation wanted = {sql_type(value->type), value->typmod, table, encoder->default_name};
	ListCell *cell;

	if (encoder->given != NULL && encoder->cache != NIL)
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
		const Derivation *known = &prepared->derivation;

		if (known->type != wanted.type || known->typmod != wanted.typmod ||
			known->table != wanted.table)
			continue;
		if (derivation_is_current(known))
			return prepared;
		drop_prepared(encoder, prepared);
		break;
	}
	return add_prepared(encoder, wanted, failure);
}

static bool
write_body(const SchemaEncoder *encoder, const PreparedSchema *prepared, const TypedValue *value,
		   StringInfo out, Failure *failure)
{
	const SqlType *type = sql_type(value->type);

	/* The path to the message in the .proto file: a lone zero stands for the first one. */
	if (encoder->format == SERIALIZER_PROTOBUF)
		buffer_put_char(out, 0);

	/* Confluent's serializers write Avro's "bytes" without a length, too. */
	if (type->kind == KIND_BYTEA && (encoder->given != NULL || encoder->format == SERIALIZER_AVRO))
	{
		Bytes encoded = bytes_of_varlena(value->datum);

		buffer_put(out, encoded.data, encoded.len);
		return true;
	}
	if (encoder->format == SERIALIZER_AVRO)
		return avro_write(out, prepared->avro, type, value->datum, failure);
	if (encoder->format == SERIALIZER_JSON_SCHEMA)
		return json_schema_write(out, prepared->takes_json_text, type, value->datum, failure);
	if (encoder->given != NULL)
		return fail(failure, ERRCODE_DATATYPE_MISMATCH,
					"a given Protobuf schema takes bytea that is already encoded, not %s",
					format_type_be(value->type));
	return protobuf_write(out, prepared->protobuf, type, value->datum, failure);
}

bool
schema_encode(SchemaEncoder *encoder, const TypedValue *value, Bytes *body, int64 *fingerprint,
			  Failure *failure)
{
	PreparedSchema *prepared = find_prepared(encoder, value, failure);
	StringInfoData out;

	initStringInfo(&out);
	if (prepared == NULL || !write_body(encoder, prepared, value, &out, failure))
		return false;
	schema_store(&prepared->schema);
	host_assert(list_length(encoder->cache) <= MAX_DERIVED_SCHEMAS);
	*body = buffer_since(&out, 0);
	*fingerprint = prepared->schema.fingerprint;
	return true;
}

/* A topic's keys or values in a registry format, by a given schema or by those derived for them. */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "serialize/buffer.h"
#include "serialize/schema/avro.h"
#include "serialize/schema/encoder.h"
#include "serialize/schema/json_schema.h"
#include "serialize/schema/protobuf.h"

#define MAX_DERIVED_SCHEMAS 32

/* A schema, ready to encode by. */
typedef struct Plan
{
	MemoryContext memory;
	Derivation derivation;
	Schema schema;
	AvroType *avro;
	ProtobufMessage *protobuf;
	bool takes_json_text;
} Plan;

struct SchemaEncoder
{
	MemoryContext memory;
	SerializerKind format;
	bool is_key;
	const char *default_name;
	const char *given; /* NULL to derive schemas */
	List *plans;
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
read_given_schema(Plan *plan, Failure *failure)
{
	Schema *schema = &plan->schema;

	switch (schema->format)
	{
		case SERIALIZER_AVRO:
			plan->avro = avro_parse(schema->definition, failure);
			schema->record_name = plan->avro != NULL ? plan->avro->name : NULL;
			return plan->avro != NULL;
		case SERIALIZER_PROTOBUF:
			return protobuf_read_name(schema, failure);
		default:
			return json_schema_read(schema, &plan->takes_json_text, failure);
	}
}

const char *
given_schema_problem(SerializerKind format, const char *definition)
{
	Plan plan = {.schema = {.format = format, .definition = definition}};
	Failure failure;

	return read_given_schema(&plan, &failure) ? NULL : failure.reason;
}

static bool
derive_schema(Plan *plan, Failure *failure)
{
	plan->derivation.schema = &plan->schema;
	switch (plan->schema.format)
	{
		case SERIALIZER_AVRO:
			avro_derive(&plan->derivation);
			return read_given_schema(plan, failure);
		case SERIALIZER_PROTOBUF:
			plan->protobuf = protobuf_derive(&plan->derivation);
			return true;
		default:
			json_schema_derive(&plan->derivation);
			return true;
	}
}

static void
drop_plan(SchemaEncoder *encoder, Plan *plan)
{
	encoder->plans = list_delete_ptr(encoder->plans, plan);
	MemoryContextDelete(plan->memory);
}

static Plan *
add_plan(SchemaEncoder *encoder, Derivation wanted, Failure *failure)
{
	/* It stays the caller's, and so is not leaked by an error, until it is complete. */
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer schema", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Plan *plan = palloc(sizeof(Plan));

	*plan = (Plan){memory, wanted, {.format = encoder->format, .definition = encoder->given}};
	if (encoder->given != NULL ? read_given_schema(plan, failure) : derive_schema(plan, failure))
	{
		if (list_length(encoder->plans) >= MAX_DERIVED_SCHEMAS)
			drop_plan(encoder, llast(encoder->plans));
		MemoryContextSwitchTo(encoder->memory);
		encoder->plans = lcons(plan, encoder->plans);
		MemoryContextSetParent(memory, encoder->memory);
	}
	else
		plan = NULL;
	MemoryContextSwitchTo(caller);
	return plan;
}

static Plan *
find_plan(SchemaEncoder *encoder, const TypedValue *value, Failure *failure)
{
	/* The fields of a captured key keep their names whatever becomes of the table's columns. */
	Oid table = encoder->is_key ? InvalidOid : value->table;
	Derivation wanted = {sql_type(value->type), value->typmod, table, encoder->default_name};
	ListCell *cell;

	if (encoder->given != NULL && encoder->plans != NIL)
		return linitial(encoder->plans);
	if (wanted.type->kind == KIND_ROW)
	{
		HeapTupleHeader header = DatumGetHeapTupleHeader(value->datum);

		wanted.type = sql_type(HeapTupleHeaderGetTypeId(header));
		wanted.typmod = HeapTupleHeaderGetTypMod(header);
	}
	else if (wanted.typmod < 0)
		wanted.typmod = wanted.type->base_typmod;

	foreach (cell, encoder->plans)
	{
		Plan *plan = lfirst(cell);
		const Derivation *known = &plan->derivation;

		if (known->type != wanted.type || known->typmod != wanted.typmod ||
			known->table != wanted.table)
			continue;
		if (derivation_is_current(known))
			return plan;
		drop_plan(encoder, plan);
		break;
	}
	return add_plan(encoder, wanted, failure);
}

static bool
write_body(const SchemaEncoder *encoder, const Plan *plan, const TypedValue *value, StringInfo out,
		   Failure *failure)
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
		return avro_write(out, plan->avro, type, value->datum, failure);
	if (encoder->format == SERIALIZER_JSON_SCHEMA)
		return json_schema_write(out, plan->takes_json_text, type, value->datum, failure);
	if (encoder->given != NULL)
		return fail(failure, ERRCODE_DATATYPE_MISMATCH,
					"a given Protobuf schema takes bytea that is already encoded, not %s",
					format_type_be(value->type));
	return protobuf_write(out, plan->protobuf, type, value->datum, failure);
}

bool
schema_encode(SchemaEncoder *encoder, const TypedValue *value, Bytes *body, int64 *fingerprint,
			  Failure *failure)
{
	Plan *plan = find_plan(encoder, value, failure);
	StringInfoData out;

	initStringInfo(&out);
	if (plan == NULL || !write_body(encoder, plan, value, &out, failure))
		return false;
	schema_store(&plan->schema);
	*body = buffer_since(&out, 0);
	*fingerprint = plan->schema.fingerprint;
	return true;
}

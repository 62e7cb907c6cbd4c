/* Encoding by a schema that is not derived: one from a setting, or from the registry. */
#include "postgres.h"

#include "serialize/json_text.h"
#include "serialize/schema/given.h"
#include "serialize/schema/protobuf.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

bool
given_schema_read(GivenSchema *given, SerializerKind format, const char *definition,
				  AvroOptions options, Failure *failure)
{
	*given = (GivenSchema){format};
	if (format == SERIALIZER_AVRO)
	{
		given->avro = avro_parse(definition, options, failure);
		if (given->avro == NULL)
			return false;
		given->record_name = given->avro->name;
	}
	else if (format == SERIALIZER_PROTOBUF)
	{
		given->messages = protobuf_message_names(definition);
		if (given->messages == NIL)
			return fail(failure, ERRCODE_INVALID_PARAMETER_VALUE,
						"the Protobuf schema does not define a whole message");
		given->record_name = linitial(given->messages);
	}
	else
	{
		if (!json_schema_read(definition, &given->json, failure))
			return false;
		given->record_name = given->json.title;
	}
	return true;
}

static bool
fail_not_encoded(const TypedValue *value, Failure *failure)
{
	return fail(failure, ERRCODE_DATATYPE_MISMATCH,
				"a given Protobuf schema takes bytea that is already encoded, not %s",
				format_type_be(value->type));
}

static bool
has_one_field(const GivenSchema *given)
{
	return given->json.only_property != NULL ||
		   (given->avro != NULL && given->avro->kind == AVRO_RECORD && given->avro->count == 1);
}

/* Confluent's format says which message of the .proto file this is.  A lone zero is the first. */
static void
write_message_index(StringInfo out, int index)
{
	if (index > 0)
		buffer_put_zigzag(out, 1);
	buffer_put_zigzag(out, index);
}

bool
given_schema_write(StringInfo out, const GivenSchema *given, const TypedValue *value, bool is_key,
				   Failure *failure)
{
	if (sql_type(value->type)->kind == KIND_BYTEA &&
		(value->key_column == NULL || !has_one_field(given)))
	{
		Bytes encoded = bytes_of_varlena(value->datum);

		if (given->format == SERIALIZER_PROTOBUF)
			write_message_index(out, 0);
		buffer_put(out, encoded.data, encoded.len);
		return true;
	}
	if (given->format == SERIALIZER_PROTOBUF)
		return fail_not_encoded(value, failure);
	if (given->format == SERIALIZER_AVRO)
		return avro_write(out, given->avro, value, is_key, failure);
	return json_schema_write(out, &given->json, value, is_key, failure);
}

bool
choose_stored_form(SerializerKind format, const TypedValue *value, StoredForm *form,
				   Failure *failure)
{
	TypeKind kind = sql_type(value->type)->kind;

	*form = STORED_SQL;
	if (kind == KIND_JSON || kind == KIND_JSONB)
		*form = STORED_JSON;
	else if (kind == KIND_TEXT && value->key_column == NULL)
		*form = STORED_TEXT;
	else if (kind == KIND_BYTEA && (value->key_column == NULL || format == SERIALIZER_PROTOBUF))
		*form = STORED_BYTEA;
	return format != SERIALIZER_PROTOBUF || *form == STORED_BYTEA ||
		   fail_not_encoded(value, failure);
}

bool
write_stored_form(StringInfo out, StoredForm form, const TypedValue *value, Failure *failure)
{
	int start = out->len;

	host_assert(form != STORED_ENCODED);
	if (form == STORED_BYTEA)
	{
		Bytes bytes = bytes_of_varlena(value->datum);

		buffer_put(out, bytes.data, bytes.len);
		return true;
	}
	if (form == STORED_TEXT)
		write_text(out, sql_type(value->type), value->datum);
	else
		write_json(out, sql_type(value->type), value->datum);
	return try_to_utf8_since(out, start) || fail_to_convert(failure);
}

static bool
write_stored_protobuf_index(StringInfo out, const GivenSchema *given, const char *wanted,
							Failure *failure)
{
	for (int i = 0; i < list_length(given->messages); i++)
		if (wanted == NULL || strcmp(list_nth(given->messages, i), wanted) == 0)
		{
			write_message_index(out, i);
			return true;
		}
	return fail(failure, ERRCODE_UNDEFINED_OBJECT, "the registry's schema has no message %s",
				wanted);
}

static bool
write_stored_avro(StringInfo out, AvroType *avro, const Schema *stored, Datum text, bool is_key,
				  Failure *failure)
{
	int start = out->len;
	JsonbValue json;

	if (!parse_json_with_zeros(bytes_of_varlena(text), &json, failure) ||
		!avro_write_json(out, avro, &json, stored->record_name, is_key, failure))
		return false;

	/* A captured bytea key under the schema "bytes" has no length, as Confluent's readers expect.
	 */
	if (avro->kind == AVRO_BYTES && avro->logical == LOGICAL_NONE)
	{
		int prefix = 1;

		while (IS_HIGHBIT_SET(out->data[start + prefix - 1]))
			prefix++;
		out->len -= prefix;
		memmove(out->data + start, out->data + start + prefix, out->len - start);
	}
	return true;
}

bool
given_schema_write_stored(StringInfo out, const GivenSchema *given, const Schema *stored,
						  Bytes bytes, bool is_key, Failure *failure)
{
	StoredForm form = stored->stored_form;

	host_assert(form != STORED_ENCODED && given->format == stored->format);
	if (given->format == SERIALIZER_PROTOBUF &&
		!write_stored_protobuf_index(out, given, stored->record_name, failure))
		return false;
	if (form == STORED_BYTEA || given->format == SERIALIZER_PROTOBUF)
	{
		buffer_put(out, bytes.data, bytes.len);
		return true;
	}
	if (!try_convert_encoding(&bytes, PG_UTF8, GetDatabaseEncoding()))
		return fail(failure, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "it is not text in UTF-8");

	TypedValue value = {varlena_of_bytes(bytes), form == STORED_TEXT ? TEXTOID : JSONOID, -1};

	if (form == STORED_SQL && given->format == SERIALIZER_AVRO)
		return write_stored_avro(out, given->avro, stored, value.datum, is_key, failure);
	return given_schema_write(out, given, &value, is_key, failure);
}

static bool
is_listed(List *references, SchemaReference wanted)
{
	ListCell *cell;

	foreach (cell, references)
	{
		const SchemaReference *known = lfirst(cell);

		if (known->version == wanted.version && strcmp(known->subject, wanted.subject) == 0)
			return true;
	}
	return false;
}

static bool
is_minus_one(const JsonbValue *json)
{
	return json != NULL && json->type == jbvNumeric &&
		   strcmp(numeric_normalize(json->val.numeric), "-1") == 0;
}

bool
read_schema_references(const JsonbValue *json, List **references)
{
	if (!json_is_array(json) || JsonContainerSize(json->val.binary.data) > MAX_SCHEMA_REFERENCES)
		return false;
	for (uint32 i = 0; i < JsonContainerSize(json->val.binary.data); i++)
	{
		const JsonbValue *item = getIthJsonbValueFromContainer(json->val.binary.data, i);
		SchemaReference *reference = palloc(sizeof(SchemaReference));

		*reference = (SchemaReference){json_string_member(item, "subject"),
									   json_count_member(item, "version")};
		if (json_string_member(item, "name") == NULL || reference->subject == NULL ||
			(reference->version < 1 && !is_minus_one(json_member(item, "version"))))
			return false;
		if (!is_listed(*references, *reference))
			*references = lappend(*references, reference);
	}
	return true;
}

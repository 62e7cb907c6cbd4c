/* SQL values and the parts of a JSON document, seen alike by the Avro writer. */
#include "postgres.h"

#include "serialize/json_text.h"
#include "serialize/scalars.h"
#include "serialize/avro/value.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

AvroValue
avro_value_of_json(const JsonbValue *json)
{
	AvroValue value = {.is_json = true};

	switch (json->type)
	{
		case jbvString:
			value.type = sql_type(TEXTOID);
			value.datum = varlena_of_bytes((Bytes){json->val.string.val, json->val.string.len});
			break;
		case jbvNumeric:
			value.type = sql_type(NUMERICOID);
			value.datum = PointerGetDatum(json->val.numeric);
			break;
		case jbvBool:
			value.type = sql_type(BOOLOID);
			value.datum = BoolGetDatum(json->val.boolean);
			break;
		case jbvBinary:
			value.type = sql_type(JSONBOID);
			value.container = json->val.binary.data;
			break;
		default:
			break;
	}
	return value;
}

AvroValue
avro_value_of_json_text(JsonbContainer *container)
{
	StringInfoData text;

	initStringInfo(&text);
	write_jsonb(&text, container);
	return (AvroValue){sql_type(TEXTOID), varlena_of_bytes(buffer_since(&text, 0))};
}

/* A default for bytes is a string with a character for each byte. */
AvroValue
avro_value_of_default(const AvroMember *field)
{
	if (field->default_value == NULL)
		return (AvroValue){0};

	const AvroType *avro = field->type;
	AvroValue value = avro_value_of_json(field->default_value);

	if (avro->kind == AVRO_UNION && avro->count > 0)
		avro = avro->members[0].type;
	if (field->default_value->type == jbvString &&
		(avro->kind == AVRO_BYTES || avro->kind == AVRO_FIXED))
	{
		Bytes text = bytes_of_varlena(value.datum);
		int len = 0;

		if (!try_to_utf8(&text))
			return value;

		const unsigned char *utf8 = (const unsigned char *) text.data;
		char *bytes = palloc(text.len);

		for (int i = 0; i < text.len; i += pg_utf_mblen(utf8 + i))
			bytes[len++] = (char) utf8_to_unicode(utf8 + i);
		value = (AvroValue){sql_type(BYTEAOID), varlena_of_bytes((Bytes){bytes, len})};
	}
	return value;
}

const char *
avro_value_shown(const AvroValue *value)
{
	if (value->type == NULL)
		return "null";
	if (value->container != NULL)
		return JsonContainerIsObject(value->container) ? "an object" : "an array";
	return psprintf("%s \"%s\"", format_type_be(value->type->oid),
					shown_value(value->type, value->datum));
}

/* JSON has no NaN or Infinity, so to_json() writes them as strings. */
static bool
is_quoted_real(const AvroValue *value)
{
	if (!value->is_json || value->type->kind != KIND_TEXT)
		return false;

	const char *text = trimmed_text(value->type, value->datum);

	return strcmp(text, "NaN") == 0 || strcmp(text + (*text == '-'), "Infinity") == 0;
}

int
avro_fit(const AvroType *avro, const AvroValue *value)
{
	JsonbContainer *container = value->container;

	host_assert(avro->kind != AVRO_UNION);
	if (value->type == NULL)
		return avro->kind == AVRO_NULL ? AVRO_BEST_FIT : 0;
	if (avro->kind == AVRO_RECORD || avro->kind == AVRO_MAP)
		return (container ? JsonContainerIsObject(container) : value->type->kind == KIND_ROW)
				   ? AVRO_BEST_FIT
				   : 0;
	if (avro->kind == AVRO_ARRAY)
		return (container ? JsonContainerIsArray(container) : value->type->kind == KIND_ARRAY)
				   ? AVRO_BEST_FIT
				   : 0;
	if (value->is_json && avro->kind == AVRO_STRING && value->type->kind != KIND_TEXT)
		return avro->takes_any_json;
	if ((avro->kind == AVRO_FLOAT || avro->kind == AVRO_DOUBLE) && is_quoted_real(value))
		return 1;
	return avro_scalar_fit(avro, value->type);
}

static bool
wants_only_text(const AvroType *avro)
{
	if (avro->kind != AVRO_UNION)
		return avro->kind == AVRO_STRING || avro->kind == AVRO_NULL;
	for (int i = 0; i < avro->count; i++)
		if (!wants_only_text(avro->members[i].type))
			return false;
	return true;
}

bool
avro_open_document(const AvroType *avro, AvroValue *value, Failure *failure)
{
	JsonbValue root;

	if (wants_only_text(avro))
		return true;
	if (value->type->kind == KIND_JSONB)
		root = jsonb_root(DatumGetJsonbP(value->datum));
	else if (!parse_json_with_zeros(bytes_of_varlena(value->datum), &root, failure))
		return false;
	*value = avro_value_of_json(&root);
	return true;
}

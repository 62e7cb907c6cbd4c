/*
 * Kafka Connect's structs in Avro's binary encoding.  The common types are written directly.  The
 * rest are written as JSON first, and translated by their schema.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "capture/formats/debezium_avro.h"
#include "pg/parse_json.h"
#include "serialize/decimal.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

#define NO_UNION (-1)

typedef struct AvroField
{
	const Field *field;
	const JsonbValue *schema;
	int branch;		   /* of a value in its union with null */
	bool is_bytes;	   /* else binary values are strings */
	Bytes null_value;  /* null if the field is required */
	Bytes placeholder; /* null if there is none */
} AvroField;

struct AvroStruct
{
	int count;
	AvroField fields[FLEXIBLE_ARRAY_MEMBER];
};

static int
branch_of_value(const JsonbValue *schema)
{
	if (!connect_is_optional(schema))
		return NO_UNION;
	return json_member(schema, "default") != NULL ? 0 : 1;
}

static void
put_real(StringInfo out, double value, bool is_float)
{
	float single = (float) value;
	uint32 single_bits;
	uint64 bits;

	memcpy(&single_bits, &single, sizeof(single));
	memcpy(&bits, &value, sizeof(value));
	buffer_put_little_endian(out, is_float ? single_bits : bits,
							 is_float ? sizeof(single) : sizeof(value));
}

static bool
put_string(StringInfo out, Bytes text)
{
	if (!try_to_utf8(&text))
		return false;
	buffer_put_sized(out, text);
	return true;
}

static bool translate_value(StringInfo out, const JsonbValue *schema, const JsonbValue *value);

/* An array or a map, as one block. */
static bool
translate_items(StringInfo out, const JsonbValue *schema, const JsonbValue *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container->val.binary.data);
	JsonbIteratorToken token;
	JsonbValue item;
	bool fits = true;

	if (JsonContainerSize(container->val.binary.data) > 0)
		buffer_put_zigzag(out, JsonContainerSize(container->val.binary.data));
	while (fits && (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_KEY)
			fits = put_string(out, (Bytes){item.val.string.val, item.val.string.len});
		else if (token == WJB_VALUE || token == WJB_ELEM)
			fits = translate_value(out, schema, &item);
	}
	buffer_put_char(out, 0);
	return fits;
}

static bool
translate_scalar(StringInfo out, const JsonbValue *schema, const JsonbValue *value)
{
	bool is_float = connect_type_is(schema, "float");

	if (value->type == jbvBool)
		buffer_put_char(out, value->val.boolean ? 1 : 0);
	else if (is_float || connect_type_is(schema, "double"))
		put_real(out,
				 value->type == jbvString
					 ? strtod(pnstrdup(value->val.string.val, value->val.string.len), NULL)
					 : DatumGetFloat8(DirectFunctionCall1(numeric_float8,
														  NumericGetDatum(value->val.numeric))),
				 is_float);
	else if (value->type == jbvNumeric)
		buffer_put_zigzag(out, DatumGetInt64(DirectFunctionCall1(
								   numeric_int8, NumericGetDatum(value->val.numeric))));
	else if (connect_type_is(schema, "bytes"))
		buffer_put_sized(out, connect_bytes(value));
	else
		return put_string(out, (Bytes){value->val.string.val, value->val.string.len});
	return true;
}

static bool
translate_value(StringInfo out, const JsonbValue *schema, const JsonbValue *value)
{
	bool is_null = value == NULL || value->type == jbvNull;
	int branch = branch_of_value(schema);
	bool fits = true;

	if (branch != NO_UNION)
		buffer_put_zigzag(out, is_null ? 1 - branch : branch);
	if (is_null)
		return branch != NO_UNION;
	if (value->type != jbvBinary)
		return translate_scalar(out, schema, value);
	if (!connect_type_is(schema, "struct"))
		return translate_items(out, json_member(schema, json_is_array(value) ? "items" : "values"),
							   value);
	for (int i = 0; fits && i < connect_field_count(schema); i++)
	{
		const JsonbValue *field = connect_field(schema, i);

		fits = translate_value(out, field, json_member(value, json_string_member(field, "field")));
	}
	return fits;
}

static bool
translate_text(StringInfo out, const JsonbValue *schema, Bytes json)
{
	JsonbValue value;

	return try_parse_json(json, &value) && translate_value(out, schema, &value);
}

static Bytes
constant(const JsonbValue *schema, const char *json)
{
	StringInfo out = json != NULL ? makeStringInfo() : NULL;

	if (out == NULL || !translate_text(out, schema, bytes_of_string(json)))
		return NULL_BYTES;
	return (Bytes){repalloc(out->data, out->len + 1), out->len};
}

const AvroStruct *
avro_struct_prepare(const Struct *layout, const char *connect_schema)
{
	const JsonbValue *schema = parse_connect_schema(connect_schema);
	AvroStruct *avro = palloc(offsetof(AvroStruct, fields) + layout->count * sizeof(AvroField));

	host_assert(connect_field_count(schema) == layout->count);
	avro->count = layout->count;
	for (int i = 0; i < layout->count; i++)
	{
		const Field *field = &layout->fields[i];
		const JsonbValue *of_field = connect_field(schema, i);

		avro->fields[i] = (AvroField){field,
									  of_field,
									  branch_of_value(of_field),
									  connect_type_is(of_field, "bytes"),
									  constant(of_field, field->null_json),
									  constant(of_field, field->placeholder)};
	}
	return avro;
}

static bool
put_decimal(StringInfo out, const DebeziumType *type, Datum value)
{
	Decimal decimal;

	if (!decimal_of_numeric(DatumGetNumeric(value), &decimal) ||
		(type->encoding == AS_DECIMAL && decimal.scale > type->scale))
		return false;
	if (type->encoding == AS_VARIABLE_DECIMAL)
		buffer_put_zigzag(out, decimal.scale);
	buffer_put_sized(
		out, decimal_unscaled(decimal, type->encoding == AS_DECIMAL ? type->scale : decimal.scale));
	return true;
}

static bool
put_text(StringInfo out, const DebeziumType *type, Datum value)
{
	if (type->sql->kind == KIND_TEXT)
		return put_string(out, bytes_of_varlena(value));

	int start = buffer_open_prefix(out);

	if (type->encoding == AS_STRING || type->encoding == AS_NOTHING)
		write_text(out, type->sql, value);
	else
		write_debezium_time(out, type, value);
	if (!try_to_utf8_since(out, start))
		return false;
	buffer_close_prefix(out, start, zigzag(out->len - start));
	return true;
}

static bool
put_through_json(StringInfo out, int start, const AvroField *avro, Datum value)
{
	StringInfo json = makeStringInfo();

	out->len = start;
	return write_debezium_value(json, avro->field->type, value) &&
		   translate_text(out, avro->schema, buffer_since(json, 0));
}

static inline bool
put_value(StringInfo out, const AvroField *avro, Datum value)
{
	const DebeziumType *type = avro->field->type;
	TypeKind kind = type->sql->kind;
	int start = out->len;
	int64 count;

	if (avro->branch != NO_UNION)
		buffer_put_char(out, (char) zigzag(avro->branch));
	switch (type->encoding)
	{
		case AS_SQL_JSON:
			if (kind == KIND_BOOL)
				buffer_put_char(out, DatumGetBool(value) ? 1 : 0);
			else
				buffer_put_zigzag(out, kind == KIND_INT8   ? DatumGetInt64(value)
									   : kind == KIND_INT4 ? DatumGetInt32(value)
														   : DatumGetInt16(value));
			return true;
		case AS_FLOAT:
			put_real(out, kind == KIND_FLOAT4 ? DatumGetFloat4(value) : DatumGetFloat8(value),
					 kind == KIND_FLOAT4);
			return true;
		case AS_NOTHING:
		case AS_STRING:
		case AS_ZONED_TIME:
		case AS_ZONED_TIMESTAMP:
		case AS_INTERVAL_STRING:
			return put_text(out, type, value);
		case AS_DECIMAL:
		case AS_VARIABLE_DECIMAL:
			return kind == KIND_NUMERIC ? put_decimal(out, type, value)
										: put_through_json(out, start, avro, value);
		case AS_BINARY:
			if (!avro->is_bytes)
				return put_through_json(out, start, avro, value);
			buffer_put_sized(out, bytes_of_varlena(value));
			return true;
		case AS_DAYS:
		case AS_TIME_MILLIS:
		case AS_TIME_MICROS:
		case AS_TIMESTAMP_MILLIS:
		case AS_TIMESTAMP_MICROS:
			if (!debezium_count(type->encoding, value, &count))
				return false;
			buffer_put_zigzag(out, count);
			return true;
		default:
			return put_through_json(out, start, avro, value);
	}
}

void
write_avro_struct(StringInfo out, const AvroStruct *avro, const Image *row, bool is_before,
				  SendRequest *request)
{
	for (int i = 0; i < avro->count; i++)
	{
		const AvroField *field = &avro->fields[i];
		int index = field->field->column->index;
		bool is_constant = is_before && !bytes_is_null(field->placeholder);
		Bytes bytes = is_constant ? field->placeholder : field->null_value;
		int start = out->len;

		if (!is_constant && !row->nulls[index] && likely(put_value(out, field, row->values[index])))
			continue;

		/* In `before`, a value that does not fit gives way to null or to the type's zero. */
		if (is_before && bytes_is_null(bytes))
			bytes = constant(field->schema, field->field->type->zero);
		out->len = start;
		if (bytes_is_null(bytes) || (!is_before && !row->nulls[index]))
			hold_request(request, unfit_value_reason(field->field->column->name));
		else
			buffer_put(out, bytes.data, bytes.len);
	}
}

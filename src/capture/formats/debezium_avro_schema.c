/*
 * From a schema of Kafka Connect to Avro's.
 *
 * A key begins with the registry's id for its schema, so the text must be the very one that the
 * converter registers: the same properties in the same order.
 */
#include "postgres.h"

#include "common/base64.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "capture/formats/debezium_avro.h"
#include "pg/parse_json.h"
#include "serialize/buffer.h"
#include "serialize/text.h"

#define CONNECT_DATA "org.apache.kafka.connect.data."
#define DEFAULT_PRECISION "64"

typedef struct Translation
{
	StringInfoData out;
	List *records; /* the full names of those that have been written */
} Translation;

JsonbValue *
parse_connect_schema(const char *json)
{
	JsonbValue *schema = palloc(sizeof(JsonbValue));

	if (!try_parse_json(bytes_of_string(json), schema) || !json_is_object(schema))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a capture has an invalid schema"));
	return schema;
}

bool
connect_type_is(const JsonbValue *schema, const char *type)
{
	return same_string(json_string_member(schema, "type"), type);
}

bool
connect_is_optional(const JsonbValue *schema)
{
	const JsonbValue *optional = json_member(schema, "optional");

	return optional != NULL && optional->type == jbvBool && optional->val.boolean;
}

int
connect_field_count(const JsonbValue *schema)
{
	const JsonbValue *fields = json_member(schema, "fields");

	return fields != NULL && json_is_array(fields)
			   ? (int) JsonContainerSize(fields->val.binary.data)
			   : 0;
}

JsonbValue *
connect_field(const JsonbValue *schema, int position)
{
	host_assert(position < connect_field_count(schema));
	return getIthJsonbValueFromContainer(json_member(schema, "fields")->val.binary.data, position);
}

Bytes
connect_bytes(const JsonbValue *base64)
{
	int room = pg_b64_dec_len(base64->val.string.len);
	char *bytes = palloc(room);
	int len = pg_b64_decode(base64->val.string.val, base64->val.string.len, (void *) bytes, room);

	return (Bytes){bytes, Max(len, 0)};
}

/* Avro writes bytes as the characters U+0000 to U+00FF. */
static void
write_bytes_default(StringInfo out, Bytes bytes)
{
	buffer_put_char(out, '"');
	for (int i = 0; i < bytes.len; i++)
	{
		unsigned char byte = bytes.data[i];
		const char *letter = byte != 0 ? strchr("\"\"\\\\\bb\ff\nn\rr\tt", byte) : NULL;
		unsigned char utf8[4];

		if (letter != NULL && !isalpha(byte))
			appendStringInfo(out, "\\%c", letter[1]);
		else if (byte < ' ' || (IS_HIGHBIT_SET(byte) && GetDatabaseEncoding() != PG_UTF8))
			appendStringInfo(out, "\\u%04X", byte);
		else
			buffer_put(out, unicode_to_utf8(byte, utf8), IS_HIGHBIT_SET(byte) ? 2 : 1);
	}
	buffer_put_char(out, '"');
}

static void
write_default(StringInfo out, const JsonbValue *schema, const JsonbValue *value)
{
	if (connect_type_is(schema, "bytes") && value->type == jbvString)
		write_bytes_default(out, connect_bytes(value));
	else if (value->type == jbvNumeric &&
			 (connect_type_is(schema, "float") || connect_type_is(schema, "double")))
		write_java_double(out, DatumGetFloat8(DirectFunctionCall1(
								   numeric_float8, NumericGetDatum(value->val.numeric))));
	else
		write_jsonb_value(out, value);
}

static void
copy_property(StringInfo out, const JsonbValue *schema, const char *name)
{
	const JsonbValue *value = json_member(schema, name);

	if (value == NULL)
		return;
	appendStringInfo(out, ",\"connect.%s\":", name);
	if (strcmp(name, "default") == 0)
		write_default(out, schema, value);
	else if (!json_is_object(value))
		write_jsonb_value(out, value);
	else
	{
		JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);
		JsonbIteratorToken token;
		JsonbValue item;

		/* As jsonb orders them, which for Debezium's parameters is Connect's order too. */
		buffer_put_char(out, '{');
		while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
		{
			if (token == WJB_VALUE || (token == WJB_KEY && out->data[out->len - 1] != '{'))
				buffer_put_char(out, token == WJB_KEY ? ',' : ':');
			if (token == WJB_KEY || token == WJB_VALUE)
				write_jsonb_value(out, &item);
		}
		buffer_put_char(out, '}');
	}
}

static void
write_properties(StringInfo out, const JsonbValue *schema)
{
	static const Property logical_types[] = {{CONNECT_DATA "Decimal", "decimal"},
											 {CONNECT_DATA "Date", "date"},
											 {CONNECT_DATA "Time", "time-millis"},
											 {CONNECT_DATA "Timestamp", "timestamp-millis"}};
	const char *name = json_string_member(schema, "name");

	if (same_string(name, CONNECT_DATA "Decimal"))
	{
		const JsonbValue *parameters = json_member(schema, "parameters");
		const char *precision = json_string_member(parameters, "connect.decimal.precision");

		appendStringInfo(out, ",\"scale\":%s,\"precision\":%s",
						 json_string_member(parameters, "scale"),
						 precision != NULL ? precision : DEFAULT_PRECISION);
	}
	copy_property(out, schema, "doc");
	copy_property(out, schema, "version");
	copy_property(out, schema, "parameters");
	copy_property(out, schema, "default");
	if (name != NULL)
		appendStringInfo(out, ",\"connect.name\":\"%s\"", avro_name(name, true));
	if (connect_type_is(schema, "int16"))
		appendStringInfoString(out, ",\"connect.type\":\"int16\"");
	for (size_t i = 0; i < lengthof(logical_types); i++)
		if (same_string(name, logical_types[i].name))
			appendStringInfo(out, ",\"logicalType\":\"%s\"", logical_types[i].value);
}

static void write_schema(Translation *translation, const JsonbValue *schema, const char *namespace);

static void
write_fields(Translation *translation, const JsonbValue *schema, const char *namespace)
{
	StringInfo out = &translation->out;

	appendStringInfoString(out, ",\"fields\":[");
	for (int i = 0; i < connect_field_count(schema); i++)
	{
		const JsonbValue *field = connect_field(schema, i);
		const JsonbValue *value = json_member(field, "default");

		appendStringInfo(out, "%s{\"name\":\"%s\",\"type\":", i > 0 ? "," : "",
						 avro_name(json_string_member(field, "field"), false));
		write_schema(translation, field, namespace);
		if (value != NULL || connect_is_optional(field))
		{
			appendStringInfoString(out, ",\"default\":");
			write_default(out, field, value != NULL ? value : &(JsonbValue){jbvNull});
		}
		buffer_put_char(out, '}');
	}
	buffer_put_char(out, ']');
}

static void
write_record(Translation *translation, const JsonbValue *schema, const char *enclosing)
{
	StringInfo out = &translation->out;
	char *full = avro_name(json_string_member(schema, "name"), true);
	const char *name = strrchr(full, '.') + 1;
	char *namespace = pnstrdup(full, name - 1 - full);

	if (string_position(translation->records, full) >= 0)
	{
		appendStringInfo(out, "\"%s\"", same_string(namespace, enclosing) ? name : full);
		return;
	}
	translation->records = lappend(translation->records, full);
	appendStringInfo(out, "{\"type\":\"record\",\"name\":\"%s\"", name);
	if (!same_string(namespace, enclosing))
		appendStringInfo(out, ",\"namespace\":\"%s\"", namespace);
	write_fields(translation, schema, namespace);
	write_properties(out, schema);
	buffer_put_char(out, '}');
}

static void
write_unnamed(Translation *translation, const JsonbValue *schema, const char *namespace)
{
	StringInfo out = &translation->out;
	StringInfo properties = makeStringInfo();
	const char *type = json_string_member(schema, "type");
	const char *part = connect_type_is(schema, "array") ? "items"
					   : connect_type_is(schema, "map") ? "values"
														: NULL;

	if (strncmp(type, "int", strlen("int")) == 0)
		type = strcmp(type, "int64") == 0 ? "long" : "int";
	write_properties(properties, schema);
	if (part == NULL && properties->len == 0)
	{
		appendStringInfo(out, "\"%s\"", type);
		return;
	}
	appendStringInfo(out, "{\"type\":\"%s\"", type);
	if (part != NULL)
	{
		appendStringInfo(out, ",\"%s\":", part);
		write_schema(translation, json_member(schema, part), namespace);
	}
	buffer_put(out, properties->data, properties->len);
	buffer_put_char(out, '}');
}

/* A union's default must be of its first type. */
static void
write_schema(Translation *translation, const JsonbValue *schema, const char *namespace)
{
	bool optional = connect_is_optional(schema);
	bool has_default = json_member(schema, "default") != NULL;

	check_stack_depth();
	if (optional)
		appendStringInfoString(&translation->out, has_default ? "[" : "[\"null\",");
	if (connect_type_is(schema, "struct"))
		write_record(translation, schema, namespace);
	else
		write_unnamed(translation, schema, namespace);
	if (optional)
		appendStringInfoString(&translation->out, has_default ? ",\"null\"]" : "]");
}

Schema *
avro_schema_of(const char *connect_schema)
{
	Translation translation = {.records = NIL};
	Schema *schema = palloc(sizeof(Schema));

	initStringInfo(&translation.out);
	write_schema(&translation, parse_connect_schema(connect_schema), NULL);
	*schema = (Schema){.format = SERIALIZER_AVRO,
					   .record_name = linitial(translation.records),
					   .definition = pnstrdup(translation.out.data, translation.out.len)};
	return schema;
}

/* A message's headers, kept in the form that they have inside a Kafka record. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "serialize/buffer.h"
#include "serialize/headers.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

#define SHOWN_JSON_LEN 200

typedef struct Header
{
	JsonbValue name;
	JsonbValue value;
} Header;

void
add_header(Message *message, StringInfo buffer, Bytes name, Bytes value)
{
	buffer_put_sized(buffer, name);
	buffer_put_sized(buffer, value);
	message->headers = buffer_since(buffer, 0);
	message->header_count++;
	message->has_id_header |= bytes_equal(name, bytes_of_string("id"));
}

static Bytes
json_text(const JsonbValue *value)
{
	StringInfoData text;

	if (value->type == jbvNull)
		return NULL_BYTES;
	initStringInfo(&text);
	write_jsonb_value(&text, value);
	return buffer_since(&text, 0);
}

/* Reads the entries in place: an iterator would cost more than all the rest of a send. */
static void
add_object(Message *message, StringInfo buffer, JsonbContainer *object)
{
	int count = JsonContainerSize(object);
	const char *data = (const char *) &object->children[2 * count];
	uint32 name_end = 0;
	uint32 value_end = getJsonbOffset(object, count);

	for (int i = 0; i < count; i++)
	{
		uint32 name_start = name_end;
		uint32 value_start = value_end;
		JEntry entry = object->children[count + i];
		JsonbValue other;

		JBE_ADVANCE_OFFSET(name_end, object->children[i]);
		JBE_ADVANCE_OFFSET(value_end, entry);

		Bytes name = {data + name_start, (int32) (name_end - name_start)};
		Bytes value =
			JBE_ISSTRING(entry)
				? (Bytes){data + value_start, (int32) (value_end - value_start)}
				: json_text(getKeyJsonValueFromContainer(object, name.data, name.len, &other));

		add_header(message, buffer, to_utf8(name), to_utf8(value));
	}
}

static void
refuse_headers(const JsonbValue *offender)
{
	StringInfoData text;

	initStringInfo(&text);
	write_jsonb_value(&text, offender);
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("malformed headers: %.*s", pg_mbcliplen(text.data, text.len, SHOWN_JSON_LEN),
			   text.data),
		errhint("Give an object such as {\"a\": \"1\"}, or an array of objects with one key "
				"each, such as [{\"a\": \"1\"}, {\"a\": \"2\"}]. In an array, {\"name\": \"a\", "
				"\"bytes\": \"\\\\x01\"} is a header of raw bytes."));
}

/* Takes {"name": ..., "bytes": ...}, where the bytes are the text of a bytea. */
static bool
add_raw_header(Message *message, StringInfo buffer, JsonbContainer *object)
{
	const JsonbValue *name = getKeyJsonValueFromContainer(object, "name", strlen("name"), NULL);
	const JsonbValue *bytes = getKeyJsonValueFromContainer(object, "bytes", strlen("bytes"), NULL);
	Bytes value = NULL_BYTES;

	if (JsonContainerSize(object) != 2 || name == NULL || name->type != jbvString ||
		bytes == NULL || (bytes->type != jbvString && bytes->type != jbvNull))
		return false;
	if (bytes->type == jbvString)
		value = bytes_of_varlena(DirectFunctionCall1(
			byteain, CStringGetDatum(pnstrdup(bytes->val.string.val, bytes->val.string.len))));
	add_header(message, buffer, to_utf8((Bytes){name->val.string.val, name->val.string.len}),
			   value);
	return true;
}

void
add_jsonb_headers(Message *message, StringInfo buffer, Jsonb *headers)
{
	JsonbValue item;

	if (JB_ROOT_IS_OBJECT(headers))
	{
		add_object(message, buffer, &headers->root);
		return;
	}
	if (JsonbExtractScalar(&headers->root, &item))
	{
		if (item.type != jbvNull)
			refuse_headers(&item);
		return;
	}

	JsonbIterator *iterator = JsonbIteratorInit(&headers->root);
	JsonbIteratorToken token;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token != WJB_ELEM)
			continue;
		if (item.type != jbvBinary || !JsonContainerIsObject(item.val.binary.data))
			refuse_headers(&item);
		else if (JsonContainerSize(item.val.binary.data) == 1)
			add_object(message, buffer, item.val.binary.data);
		else if (!add_raw_header(message, buffer, item.val.binary.data))
			refuse_headers(&item);
	}
}

static void
check_intact(bool intact)
{
	if (!intact)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored message has corrupt headers"));
}

static Bytes
take_sized(Bytes *input)
{
	uint64 coded = 0;
	uint8 byte = 0x80;

	for (int shift = 0; byte & 0x80; shift += 7)
	{
		check_intact(input->len > 0 && shift < 35);
		byte = *input->data++;
		input->len--;
		coded |= (uint64) (byte & 0x7f) << shift;
	}
	if (coded == 1)
		return NULL_BYTES;
	check_intact(coded % 2 == 0 && coded / 2 <= (uint64) input->len);

	Bytes taken = {input->data, (int32) (coded / 2)};

	input->data += taken.len;
	input->len -= taken.len;
	return taken;
}

static Bytes
as_hex(Bytes bytes)
{
	char *hex = palloc(2 + 2 * (Size) bytes.len);

	hex[0] = '\\';
	hex[1] = 'x';
	return (Bytes){hex, 2 + (int32) hex_encode(bytes.data, bytes.len, hex + 2)};
}

static JsonbValue
jsonb_of_bytes(Bytes bytes)
{
	if (bytes_is_null(bytes))
		return (JsonbValue){.type = jbvNull};
	if (!try_convert_encoding(&bytes, PG_UTF8, GetDatabaseEncoding()))
		bytes = as_hex(bytes);
	return (JsonbValue){.type = jbvString, .val.string = {bytes.len, (char *) bytes.data}};
}

/* The value among the headers that jsonb_of_bytes() shows as this hex text, or else the text. */
static Bytes
find_raw_value(Bytes headers, Bytes name, Bytes shown)
{
	while (headers.len > 0 && shown.len > 2 && memcmp(shown.data, "\\x", 2) == 0)
	{
		bool has_name = bytes_equal(take_sized(&headers), name);
		Bytes raw = take_sized(&headers);

		CHECK_FOR_INTERRUPTS();
		if (has_name && raw.len == shown.len / 2 - 1 && bytes_equal(as_hex(raw), shown) &&
			!try_convert_encoding(&(Bytes){raw.data, raw.len}, PG_UTF8, GetDatabaseEncoding()))
			return raw;
	}
	return shown;
}

void
restore_raw_headers(Message *message, Bytes original)
{
	Bytes rest = message->headers;
	StringInfoData buffer;

	initStringInfo(&buffer);
	message->header_count = 0;
	while (rest.len > 0)
	{
		Bytes name = take_sized(&rest);

		add_header(message, &buffer, name, find_raw_value(original, name, take_sized(&rest)));
	}
}

/* jsonb sorts an object's keys by length, then by their bytes. */
static bool
sorts_before(const JsonbValue *a, const JsonbValue *b)
{
	if (a->val.string.len != b->val.string.len)
		return a->val.string.len < b->val.string.len;
	return memcmp(a->val.string.val, b->val.string.val, a->val.string.len) < 0;
}

static JsonbValue *
push_object(JsonbParseState **state, Header *headers, int count)
{
	pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < count; i++)
	{
		pushJsonbValue(state, WJB_KEY, &headers[i].name);
		pushJsonbValue(state, WJB_VALUE, &headers[i].value);
	}
	return pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

Jsonb *
headers_to_jsonb(Bytes headers, int32 count)
{
	check_intact(count >= 0 && count <= headers.len / 2);

	Header *parsed = palloc(count * sizeof(Header));
	JsonbParseState *state = NULL;
	bool fits_object = true;

	for (int i = 0; i < count; i++)
	{
		parsed[i].name = jsonb_of_bytes(take_sized(&headers));
		parsed[i].value = jsonb_of_bytes(take_sized(&headers));
		check_intact(parsed[i].name.type == jbvString);
		fits_object &= i == 0 || sorts_before(&parsed[i - 1].name, &parsed[i].name);
	}
	check_intact(headers.len == 0);
	if (fits_object)
		return JsonbValueToJsonb(push_object(&state, parsed, count));

	pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; i < count; i++)
		push_object(&state, &parsed[i], 1);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_ARRAY, NULL));
}

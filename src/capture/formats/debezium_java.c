/* The places where Debezium's bytes depend on how Java does something. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "capture/format.h"
#include "capture/formats/debezium_types.h"
#include "pg/parse_json.h"
#include "serialize/buffer.h"
#include "serialize/text.h"

#define JAVA_FIRST_BUCKETS 16
#define EACH_BYTE UINT64CONST(0x0101010101010101)

typedef struct Pair
{
	uint32 bucket;
	int position;
	JsonbValue key;
	JsonbValue value;
} Pair;

/* String.hashCode(), spread as java.util.HashMap does. */
static uint32
java_hash(const JsonbValue *string)
{
	Bytes utf8 = header_text((Bytes){string->val.string.val, string->val.string.len});
	uint32 hash = 0;

	for (int at = 0; at < utf8.len; at += pg_utf_mblen((const unsigned char *) utf8.data + at))
	{
		unsigned char bytes[4] = {0};

		memcpy(bytes, utf8.data + at, Min(utf8.len - at, 4));

		pg_wchar code = utf8_to_unicode(bytes);

		if (code > 0xffff)
			hash = 31 * hash + (0xd800 | (code - 0x10000) >> 10);
		hash = 31 * hash + (code > 0xffff ? 0xdc00 | (code & 0x3ff) : code);
	}
	return hash ^ hash >> 16;
}

static int
compare_pairs(const void *a, const void *b)
{
	const Pair *first = a;
	const Pair *second = b;

	if (first->bucket != second->bucket)
		return first->bucket < second->bucket ? -1 : 1;
	return first->position - second->position;
}

/* A string that holds a JSON object with no spaces, its keys in the order of Java's HashMap. */
void
write_debezium_hstore(StringInfo out, const SqlType *type, Datum value)
{
	StringInfo json = makeStringInfo();
	JsonbValue object;
	uint32 buckets = JAVA_FIRST_BUCKETS;

	write_json(json, type, value);
	if (!try_parse_json(buffer_since(json, 0), &object) || !json_is_object(&object))
		elog(ERROR, "an hstore gave no JSON object");

	int count = (int) JsonContainerSize(object.val.binary.data);
	Pair *pairs = palloc(count * sizeof(Pair));
	JsonbIterator *iterator = JsonbIteratorInit(object.val.binary.data);

	while (count > buckets / 4 * 3)
		buckets *= 2;
	JsonbIteratorNext(&iterator, &object, true);
	for (int i = 0; i < count; i++)
	{
		JsonbIteratorNext(&iterator, &pairs[i].key, true);
		JsonbIteratorNext(&iterator, &pairs[i].value, true);
		pairs[i].bucket = java_hash(&pairs[i].key) % buckets;
		pairs[i].position = i;
	}
	qsort(pairs, count, sizeof(Pair), compare_pairs);
	resetStringInfo(json);
	buffer_put_char(json, '{');
	for (int i = 0; i < count; i++)
	{
		if (i > 0)
			buffer_put_char(json, ',');
		write_jsonb_value(json, &pairs[i].key);
		buffer_put_char(json, ':');
		write_jsonb_value(json, &pairs[i].value);
	}
	buffer_put_char(json, '}');
	write_json_string(out, buffer_since(json, 0));
}

/* How many bytes come before the first backslash or character of four bytes. */
static inline int
plain_prefix(Bytes json)
{
	int len = 0;

	/* Eight at a time, while all are ASCII and none is a backslash. */
	for (uint64 word; len + (int) sizeof(word) <= json.len; len += sizeof(word))
	{
		memcpy(&word, json.data + len, sizeof(word));
		if (((((word ^ EACH_BYTE * '\\') - EACH_BYTE) | word) & EACH_BYTE * HIGHBIT) != 0)
			break;
	}
	while (len < json.len && json.data[len] != '\\' && (uint8) json.data[len] < 0xf0)
		len++;
	return len;
}

/* Jackson writes \u escapes in capitals, and writes characters above U+FFFF as two escapes. */
void
respell_like_jackson(StringInfo json, int start)
{
	bool utf8 = GetDatabaseEncoding() == PG_UTF8;
	int first = start + plain_prefix(buffer_since(json, start));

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

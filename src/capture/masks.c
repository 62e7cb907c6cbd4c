/*
 * Debezium's options that mask, hash, truncate or leave out columns.
 *
 * A row is masked as soon as its condition has been tested, so no format, interceptor or held
 * message ever has the real value.
 */
#include "postgres.h"

#include <openssl/evp.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/connector.h"
#include "capture/format.h"
#include "capture/masks.h"
#include "serialize/buffer.h"

#define SALT_MARK ".with.salt."
#define HASH_PREFIX "column.mask.hash."

/* From Java's Object Serialization Stream Protocol. */
#define JAVA_STREAM_HEADER 0xaced0005
#define JAVA_STRING 0x74
#define JAVA_LONG_STRING 0x7c

const char *
without_salt(const char *name)
{
	const char *salt = strstr(name, SALT_MARK);

	return salt != NULL ? psprintf("%.*s" SALT_MARK "********", (int) (salt - name), name) : name;
}

static bool
parse_hash_option(const char *name, Mask *mask)
{
	const char *algorithm = name + strlen(HASH_PREFIX);
	const char *salt = strstr(name, SALT_MARK);
	bool v2 = pg_strncasecmp(algorithm, "v2.", 3) == 0;

	algorithm += v2 ? 3 : 0;
	if (salt == NULL || salt < algorithm || salt[strlen(SALT_MARK)] == '\0')
		return false;
	*mask = (Mask){v2 ? MASK_HASH_V2 : MASK_HASH, 0, pnstrdup(algorithm, salt - algorithm),
				   salt + strlen(SALT_MARK)};
	return true;
}

static bool
parse_option(const char *name, Mask *mask)
{
	if (pg_strncasecmp(name, HASH_PREFIX, strlen(HASH_PREFIX)) == 0)
		return parse_hash_option(name, mask);
	if (matches_any("column\\.(mask\\.with|truncate\\.to)\\.[0-9]{1,7}\\.chars", name))
		*mask = (Mask){matches_any("column.mask.*", name) ? MASK_STARS : MASK_TRUNCATE,
					   (int) strtol(strpbrk(name, "0123456789"), NULL, 10)};
	else if (strcmp(name, OPTION_EXCLUDE_COLUMNS) == 0 || strcmp(name, OPTION_INCLUDE_COLUMNS) == 0)
		*mask = (Mask){MASK_EXCLUDE};
	else
		return false;
	return true;
}

bool
is_mask_option(const char *name)
{
	Mask mask;

	if (pg_strncasecmp(name, "column.", strlen("column.")) != 0 || !parse_option(name, &mask))
		return false;
	if (mask.algorithm != NULL && EVP_get_digestbyname(mask.algorithm) == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown hash algorithm in option \"%s\"", without_salt(name)),
				errhint("Use SHA-256, for example."));
	return true;
}

static bool
can_mask(const Mask *mask, Oid type)
{
	char category;
	bool preferred;

	get_type_category_preferred(type, &category, &preferred);
	return mask->kind == MASK_EXCLUDE || (mask->kind == MASK_TRUNCATE && type == BYTEAOID) ||
		   (category == TYPCATEGORY_STRING && get_typlen(type) == -1);
}

/* Of several options that match a column, the one that hides most wins. */
static const char *
option_for_column(const Definition *definition, List *properties, const char *column)
{
	static const int hides[] = {[MASK_TRUNCATE] = 1,
								[MASK_HASH] = 2,
								[MASK_HASH_V2] = 2,
								[MASK_STARS] = 3,
								[MASK_EXCLUDE] = 4};
	const char *best = NULL;
	int most = 0;
	Mask mask;
	ListCell *cell;

	foreach (cell, properties)
	{
		const Property *option = lfirst(cell);

		if (is_mask_option(option->name) && parse_option(option->name, &mask) &&
			hides[mask.kind] > most && *option->value != '\0' &&
			matches_column(definition, option->value, column) !=
				(strcmp(option->name, OPTION_INCLUDE_COLUMNS) == 0))
		{
			best = option->name;
			most = hides[mask.kind];
		}
	}
	return best;
}

static void
resolve(Definition *definition, const Definition *previous, TupleDesc desc)
{
	List *properties = properties_of(definition->options);
	List *columns = NIL;
	List *masks = NIL;

	for (int i = 0; i < desc->natts && properties != NIL; i++)
	{
		char *name = pstrdup(NameStr(TupleDescAttr(desc, i)->attname));
		const char *option = option_for_column(definition, properties, name);
		int before = previous != NULL ? string_position(previous->masked_columns, name) : -1;

		if (before >= 0 && same_option(definition, previous, list_nth(previous->masks, before)) &&
			(option == NULL || definition == previous))
			option = list_nth(previous->masks, before);
		if (option != NULL && is_stored_column(TupleDescAttr(desc, i)))
		{
			columns = lappend(columns, name);
			masks = lappend(masks, pstrdup(option));
		}
	}
	definition->masked_columns = columns;
	definition->masks = masks;
}

/* A mistyped name would publish the column.  A connector's patterns for other tables are fine. */
static void
check_patterns_match(const Definition *definition, const Property *option, TupleDesc desc)
{
	const char *ours = psprintf("%s.", plain_table_name(definition->table));
	List *patterns = split_patterns(option->value);
	ListCell *cell;

	foreach (cell, patterns)
	{
		const char *pattern = lfirst(cell);
		bool found = *pattern == '\0' || (strchr(pattern, '.') != NULL &&
										  pg_strncasecmp(pattern, ours, strlen(ours)) != 0);

		for (int i = 0; i < desc->natts && !found; i++)
			found = matches_column(definition, pattern, NameStr(TupleDescAttr(desc, i)->attname));
		if (!found && !definition->by_schema)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("\"%s\" in option \"%s\" matches no column of table %s", pattern,
						   without_salt(option->name), table_sql_name(definition->table)));
	}
}

void
masks_define(Definition *definition, const Definition *previous, Relation relation)
{
	List *properties = properties_of(definition->options);
	ListCell *cell;

	resolve(definition, previous, RelationGetDescr(relation));
	foreach (cell, properties)
	{
		const Property *option = lfirst(cell);

		if (is_mask_option(option->name) &&
			(previous == NULL || !same_option(definition, previous, option->name)))
			check_patterns_match(definition, option, RelationGetDescr(relation));
	}
	for (int i = 0; i < list_length(definition->masks); i++)
	{
		const char *name = list_nth(definition->masked_columns, i);
		Oid type = getBaseType(get_atttype(definition->table, get_attnum(definition->table, name)));
		bool in_key = string_position(definition->key_columns, name) >= 0;
		Mask mask;

		if (parse_option(list_nth(definition->masks, i), &mask) && mask.kind != MASK_EXCLUDE &&
			(in_key || (definition_publishes(definition, name) && !can_mask(&mask, type))))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" cannot hide column \"%s\" of table %s",
						   without_salt(list_nth(definition->masks, i)), name,
						   table_sql_name(definition->table)),
					in_key
						? errdetail("The column is part of the key.")
						: errdetail("Its type is %s, and not a string type.", format_type_be(type)),
					errhint("Exclude the column, choose another key, or change the option."));
	}
}

List *
masks_prepare(Definition *definition, Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	List *masks = NIL;

	/* A column may have been added while event triggers were off. */
	resolve(definition, definition, desc);
	for (int i = 0; i < list_length(definition->masks); i++)
	{
		const char *name = list_nth(definition->masked_columns, i);
		int index = get_attnum(RelationGetRelid(relation), name) - 1;
		int32 typmod = TupleDescAttr(desc, index)->atttypmod;
		Mask *mask = palloc(sizeof(Mask));

		if (!parse_option(list_nth(definition->masks, i), mask) ||
			!definition_publishes(definition, name))
			continue;
		mask->index = index;
		mask->type = getBaseTypeAndTypmod(TupleDescAttr(desc, index)->atttypid, &typmod);
		if (mask->algorithm != NULL && typmod >= VARHDRSZ)
			mask->length = typmod - VARHDRSZ;
		if (!can_mask(mask, mask->type))
			mask->kind = MASK_EXCLUDE;
		masks = lappend(masks, mask);
	}
	return masks;
}

/* One UTF-16 code unit in the "modified UTF-8" of Java, which has no sequence of four bytes. */
static void
put_code_unit(StringInfo out, pg_wchar unit)
{
	unsigned char bytes[4];

	unicode_to_utf8(unit, bytes);
	buffer_put(out, bytes, pg_utf_mblen(bytes));
}

static void
put_java_string(StringInfo out, Bytes utf8)
{
	StringInfo body = makeStringInfo();

	for (int at = 0, len; at < utf8.len; at += len)
	{
		const unsigned char *next = (const unsigned char *) utf8.data + at;

		len = Min(pg_utf_mblen(next), utf8.len - at);
		if (len < 4)
			buffer_put(body, next, len);
		else
		{
			put_code_unit(body, 0xd800 | (utf8_to_unicode(next) - 0x10000) >> 10);
			put_code_unit(body, 0xdc00 | (utf8_to_unicode(next) & 0x3ff));
		}
	}
	pq_sendint32(out, JAVA_STREAM_HEADER);
	pq_sendbyte(out, body->len > PG_UINT16_MAX ? JAVA_LONG_STRING : JAVA_STRING);
	if (body->len > PG_UINT16_MAX)
		pq_sendint64(out, body->len);
	else
		pq_sendint16(out, body->len);
	buffer_put(out, body->data, body->len);
}

static Bytes
hashed(const Mask *mask, Bytes text)
{
	StringInfo input = makeStringInfo();
	Bytes salt = header_text(bytes_of_string(mask->salt));
	unsigned char digest[EVP_MAX_MD_SIZE];
	char *hex = palloc(2 * (size_t) EVP_MAX_MD_SIZE);
	unsigned int size;

	text = header_text(text);
	buffer_put(input, salt.data, salt.len);
	if (mask->kind == MASK_HASH)
		put_java_string(input, text);
	else
		buffer_put(input, text.data, text.len);
	if (!EVP_Digest(input->data, input->len, digest, &size, EVP_get_digestbyname(mask->algorithm),
					NULL))
		return NULL_BYTES;

	int len = (int) hex_encode((const char *) digest, size, hex);

	return (Bytes){hex, mask->length > 0 ? Min(len, mask->length) : len};
}

/* Java counts a character above U+FFFF as two. */
static Bytes
truncated(const Mask *mask, Bytes text)
{
	int len = 0;

	if (mask->type == BYTEAOID)
		return (Bytes){text.data, Min(text.len, mask->length)};
	for (int left = mask->length; len < text.len;)
	{
		int width = pg_mblen(text.data + len);

		left -= width == 4 ? 2 : 1;
		if (left < 0)
			break;
		len += width;
	}
	return (Bytes){text.data, Min(len, text.len)};
}

void
mask_value(const Mask *mask, Datum *value, bool *isnull)
{
	Bytes result = NULL_BYTES;

	if (mask->kind == MASK_STARS)
		result = (Bytes){memset(palloc(mask->length), '*', mask->length), mask->length};
	else if (!*isnull && mask->kind == MASK_TRUNCATE)
		result = truncated(mask, bytes_of_varlena(*value));
	else if (!*isnull && mask->kind != MASK_EXCLUDE)
		result = hashed(mask, bytes_of_varlena(*value));
	*isnull = bytes_is_null(result);
	*value = *isnull ? (Datum) 0 : varlena_of_bytes(result);
}

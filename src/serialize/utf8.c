/* Between the database's encoding and UTF-8. */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "utils/memutils.h"

#include "serialize/utf8.h"

static bool
is_ascii(Bytes text)
{
	for (int i = 0; i < text.len; i++)
		if (IS_HIGHBIT_SET(text.data[i]) || text.data[i] == '\0')
			return false;
	return true;
}

bool
is_utf8(Bytes bytes)
{
	for (int done = 0; done < bytes.len; done++)
	{
		done += pg_encoding_verifymbstr(PG_UTF8, bytes.data + done, bytes.len - done);
		if (done < bytes.len && bytes.data[done] != '\0')
			return false;
	}
	return true;
}

/* FindDefaultConversionProc() would search the caller's search_path. */
static Oid
builtin_conversion(int from, int to)
{
	return FindDefaultConversion(PG_CATALOG_NAMESPACE, from, to);
}

bool
try_convert_encoding(Bytes *text, int from, int to)
{
	if (is_ascii(*text))
		return true;
	if (from == to || from == PG_SQL_ASCII || to == PG_SQL_ASCII)
		return pg_verify_mbstr(from == PG_SQL_ASCII ? to : from, text->data, text->len, true);

	Oid conversion = builtin_conversion(from, to);
	Size room = (Size) text->len * MAX_CONVERSION_GROWTH + 1;

	if (!OidIsValid(conversion) || !AllocSizeIsValid(room))
		return false;

	char *converted = palloc(room);

	if (pg_do_encoding_conversion_buf(conversion, from, to, (unsigned char *) text->data, text->len,
									  (unsigned char *) converted, (int) room, true) != text->len)
		return false;
	*text = bytes_of_string(converted);
	return true;
}

bool
try_convert_to_utf8(Bytes *text)
{
	StringInfoData out;

	if (text->len <= 0 || memchr(text->data, '\0', text->len) == NULL)
		return try_convert_encoding(text, GetDatabaseEncoding(), PG_UTF8);

	/* PostgreSQL's conversions refuse a zero byte, so they get the parts in between. */
	initStringInfo(&out);
	for (int done = 0; done <= text->len; done++)
	{
		Bytes part = {text->data + done, (int32) strnlen(text->data + done, text->len - done)};

		done += part.len;
		if (!try_convert_encoding(&part, GetDatabaseEncoding(), PG_UTF8))
			return false;
		buffer_put(&out, part.data, part.len);
		if (done < text->len)
			buffer_put_char(&out, '\0');
	}
	*text = buffer_since(&out, 0);
	return true;
}

static Bytes
convert_encoding(Bytes text, int from, int to)
{
	if (try_convert_encoding(&text, from, to))
		return text;

	Oid conversion = builtin_conversion(from, to);
	Size room = (Size) text.len * MAX_CONVERSION_GROWTH + 1;

	/* Convert again, this time letting PostgreSQL raise its error, which names the bytes. */
	pg_verify_mbstr(from == PG_SQL_ASCII ? to : from, text.data, text.len, false);
	if (OidIsValid(conversion))
		pg_do_encoding_conversion_buf(conversion, from, to, (unsigned char *) text.data, text.len,
									  palloc(room), (int) room, false);
	ereport(ERROR, errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
			errmsg("cannot convert text from encoding \"%s\" to \"%s\"", pg_encoding_to_char(from),
				   pg_encoding_to_char(to)));
}

Bytes
to_utf8(Bytes text)
{
	int encoding = GetDatabaseEncoding();

	return encoding == PG_UTF8 ? text : convert_encoding(text, encoding, PG_UTF8);
}

Bytes
from_utf8(Bytes text)
{
	return convert_encoding(text, PG_UTF8, GetDatabaseEncoding());
}

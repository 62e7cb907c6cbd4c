/* The character sets of serializer.encoding, by Java's names. */
#include "postgres.h"

#include <iconv.h>

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "serialize/buffer.h"
#include "serialize/charset.h"

#define NO_CONVERTER ((iconv_t) -1) /* NOLINT(performance-no-int-to-ptr) */

struct Charset
{
	const char *java_name;
	const char *iconv_name;
	const char *byte_order_mark;
	iconv_t converter;
	struct Charset *next;
};

/* Where iconv does not know Java's name, or takes it for the machine's own byte order. */
static const Charset renamed[] = {
	{"UTF-16", "UTF-16BE", "\xfe\xff"},
	{"UTF16", "UTF-16BE", "\xfe\xff"},
	{"UTF_16", "UTF-16BE", "\xfe\xff"},
	{"Unicode", "UTF-16BE", "\xfe\xff"},
	{"UnicodeBig", "UTF-16BE", "\xfe\xff"},
	{"UnicodeLittle", "UTF-16LE", "\xff\xfe"},
	{"UnicodeBigUnmarked", "UTF-16BE", ""},
	{"UnicodeLittleUnmarked", "UTF-16LE", ""},
	{"UTF_16BE", "UTF-16BE", ""},
	{"UTF_16LE", "UTF-16LE", ""},
	{"UTF-32", "UTF-32BE", ""},
	{"UTF32", "UTF-32BE", ""},
	{"UTF_32", "UTF-32BE", ""},
	{"ISO8859_1", "ISO-8859-1", ""},
};

static bool
is_utf8(const char *name)
{
	return pg_strcasecmp(name, "UTF-8") == 0 || pg_strcasecmp(name, "UTF8") == 0;
}

static const Charset *
find_charset(const char *name)
{
	static Charset *opened;
	Charset charset = {.iconv_name = name, .byte_order_mark = ""};

	for (Charset *known = opened; known != NULL; known = known->next)
		if (pg_strcasecmp(known->java_name, name) == 0)
			return known;
	for (size_t i = 0; i < lengthof(renamed); i++)
		if (pg_strcasecmp(renamed[i].java_name, name) == 0)
			charset = renamed[i];

	/* To iconv, no name means the locale's, and a slash starts options that lose characters. */
	if (!isalnum((unsigned char) name[0]) || strchr(name, '/') != NULL)
		return NULL;
	charset.converter = iconv_open(charset.iconv_name, "UTF-8");
	if (charset.converter == NO_CONVERTER)
		return NULL;
	charset.java_name = MemoryContextStrdup(TopMemoryContext, name);
	charset.iconv_name = NULL;
	charset.next = opened;
	opened = memcpy(MemoryContextAlloc(TopMemoryContext, sizeof(charset)), &charset,
					sizeof(charset));
	return opened;
}

bool
charset_is_known(const char *java_name)
{
	return is_utf8(java_name) || find_charset(java_name) != NULL;
}

const Charset *
charset_by_name(const char *java_name)
{
	if (!charset_is_known(java_name))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown character set \"%s\"", java_name),
				errhint("Set serializer.encoding to a name such as UTF-8, UTF-16 or ISO-8859-1."));
	return is_utf8(java_name) ? NULL : find_charset(java_name);
}

/* With no input, ends any shift state. */
static bool
convert(iconv_t converter, char **input, size_t *input_left, StringInfo out)
{
	for (;;)
	{
		char *next = buffer_room(out, input_left != NULL ? (int) *input_left + 16 : 16);
		size_t room = out->maxlen - out->len - 1;
		size_t result = iconv(converter, input, input_left, &next, &room);

		out->len = (int) (next - out->data);
		if (result != (size_t) -1)
			return true;
		if (errno != E2BIG)
			return false;
	}
}

bool
charset_encode(const Charset *charset, Bytes *text, Failure *failure)
{
	char *input = (char *) text->data;
	size_t left = text->len;
	StringInfoData out;

	if (left == 0)
		return true;
	initStringInfo(&out);
	appendStringInfoString(&out, charset->byte_order_mark);
	iconv(charset->converter, NULL, NULL, NULL, NULL);
	if (!convert(charset->converter, &input, &left, &out))
		return fail(failure, ERRCODE_UNTRANSLATABLE_CHARACTER,
					"character U+%04X has no equivalent in %s",
					utf8_to_unicode((unsigned char *) input), charset->java_name);
	convert(charset->converter, NULL, NULL, &out);
	*text = buffer_since(&out, 0);
	return true;
}

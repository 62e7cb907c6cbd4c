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
	const char *byte_order_mark;
	iconv_t converter;
	struct Charset *next;
};

const Charset *
charset_by_name(const char *java_name)
{
	static Charset *opened;

	if (strcmp(java_name, "UTF-8") == 0)
		return NULL;
	for (Charset *known = opened; known != NULL; known = known->next)
		if (strcmp(known->java_name, java_name) == 0)
			return known;

	/* Java writes these big-endian, where iconv would use the machine's own byte order. */
	bool is_utf16 = strcmp(java_name, "UTF-16") == 0;
	bool is_utf32 = strcmp(java_name, "UTF-32") == 0;
	iconv_t converter =
		iconv_open(is_utf16 || is_utf32 ? psprintf("%sBE", java_name) : java_name, "UTF-8");

	if (converter == NO_CONVERTER)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("could not load character set \"%s\": %m", java_name));

	Charset *charset = MemoryContextAlloc(TopMemoryContext, sizeof(Charset));

	*charset = (Charset){MemoryContextStrdup(TopMemoryContext, java_name),
						 is_utf16 ? "\xfe\xff" : "", converter, opened};
	opened = charset;
	return charset;
}

/* With NULL for the input, writes the bytes that end the text in a stateful character set. */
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

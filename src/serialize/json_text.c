/*
 * JSON text that other programs accept, and PostgreSQL's jsonb does not.
 *
 * jsonb's strings have a length, so they can hold a zero byte; only the parser refuses \u0000.  To
 * get one past it, \u0000 is rewritten as \u0001 followed by "0", and \u0001 as itself followed by
 * "1".  JSON has no other way to spell these two characters, so the change can be undone in the
 * parsed strings.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "serialize/buffer.h"
#include "serialize/json_text.h"

#define ESCAPE_LEN 6

static Bytes
hide_zeros(Bytes text)
{
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < text.len;)
	{
		const char *next = text.data + i;
		int len = *next == '\\' && i + 1 < text.len ? 2 : 1;

		if (text.len - i >= ESCAPE_LEN && memcmp(next, "\\u000", ESCAPE_LEN - 1) == 0 &&
			(next[ESCAPE_LEN - 1] == '0' || next[ESCAPE_LEN - 1] == '1'))
		{
			buffer_put_literal(&out, "\\u0001");
			buffer_put_char(&out, next[ESCAPE_LEN - 1]);
			len = ESCAPE_LEN;
		}
		else
			buffer_put(&out, next, len);
		i += len;
	}
	return buffer_since(&out, 0);
}

static void
restore_zeros(JsonbValue *string)
{
	const char *hidden = string->val.string.val;
	char *restored = palloc(string->val.string.len);
	int len = 0;

	for (int i = 0; i < string->val.string.len; i++)
		restored[len++] = (char) (hidden[i] == '\1' ? hidden[++i] - '0' : hidden[i]);
	string->val.string.val = restored;
	string->val.string.len = len;
}

static JsonbValue
with_zeros_restored(JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbParseState *state = NULL;
	JsonbValue *copy = NULL;
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
	{
		bool is_scalar = token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM;

		if (is_scalar && item.type == jbvString)
			restore_zeros(&item);
		copy = pushJsonbValue(&state, token, is_scalar ? &item : NULL);
	}
	return jsonb_root(JsonbValueToJsonb(copy));
}

static bool
fail_to_parse(Bytes text, int sqlstate, Failure *failure)
{
	if (ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		return fail(failure, sqlstate, "the JSON is too large, or nested too deeply");
	if (sqlstate == ERRCODE_UNTRANSLATABLE_CHARACTER || sqlstate == ERRCODE_FEATURE_NOT_SUPPORTED)
		return fail(failure, sqlstate, "the JSON has an escape that encoding \"%s\" cannot hold",
					GetDatabaseEncodingName());
	return fail(failure, sqlstate, "\"%s\" is not valid JSON", shown_text(text));
}

bool
parse_json_with_zeros(Bytes text, JsonbValue *result, Failure *failure)
{
	bool has_zeros = memmem(text.data, text.len, "\\u0000", ESCAPE_LEN) != NULL;
	int sqlstate = parse_json_or_sqlstate(has_zeros ? hide_zeros(text) : text, result);

	if (sqlstate != ERRCODE_SUCCESSFUL_COMPLETION)
		return fail_to_parse(text, sqlstate, failure);
	if (!has_zeros)
		return true;
	if (result->type == jbvString)
		restore_zeros(result);
	else if (result->type == jbvBinary)
		*result = with_zeros_restored(result->val.binary.data);
	return true;
}

/* Where the comment that starts here ends, or NULL if there is no whole one. */
static const char *
comment_end(const char *text)
{
	if (text[0] == '/' && text[1] == '/')
		return text + strcspn(text, "\r\n");

	const char *close = text[0] == '/' && text[1] == '*' ? strstr(text + 2, "*/") : NULL;

	return close != NULL ? close + 2 : NULL;
}

char *
without_json_comments(const char *text)
{
	char *result = palloc(strlen(text) + 1);
	char *out = result;
	bool in_string = false;

	while (*text != '\0')
	{
		const char *end = in_string ? NULL : comment_end(text);

		if (end != NULL)
		{
			*out++ = ' ';
			text = end;
			continue;
		}

		/* An open comment makes the text invalid, so the rest need not be looked at. */
		if (!in_string && *text == '/')
			break;
		if (*text == '"')
			in_string = !in_string;
		else if (in_string && text[0] == '\\' && text[1] != '\0')
			*out++ = *text++;
		*out++ = *text++;
	}
	memcpy(out, text, strlen(text) + 1);
	return result;
}

bool
starts_json_object(Bytes text)
{
	for (int i = 0; i < text.len; i++)
		if (!scanner_isspace(text.data[i]))
			return text.data[i] == '{';
	return false;
}

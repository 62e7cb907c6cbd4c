#include "postgres.h"

#include "parser/parser.h"
#include "parser/scansup.h"

#include "pg/sql_token.h"

static bool
is_word_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

int
sql_dollar_tag_length(const char *text)
{
	int length = 1;

	if (text[0] != '$' || isdigit((unsigned char) text[1]))
		return 0;
	while (is_word_character(text[length]))
		length++;
	return text[length] == '$' ? length + 1 : 0;
}

const char *
sql_quoted_end(const char *text, bool has_escapes)
{
	const char *p = text + 1;

	for (; *p != '\0'; p++)
	{
		if ((p[0] == '\\' && has_escapes && p[1] != '\0') || (p[0] == *text && p[1] == *text))
			p++;
		else if (*p == *text)
			return p + 1;
	}
	return p;
}

static const char *
skip_space_and_comments(const char *p)
{
	for (int depth = 0; *p != '\0'; p++)
	{
		if (strncmp(p, "/*", 2) == 0 || (depth > 0 && strncmp(p, "*/", 2) == 0))
			depth += *p++ == '/' ? 1 : -1;
		else if (depth == 0 && strncmp(p, "--", 2) == 0)
			p += strcspn(p, "\r\n") - 1;
		else if (depth == 0 && !scanner_isspace(*p))
			break;
	}
	return p;
}

SqlToken
sql_token_next(SqlToken previous)
{
	const char *start = skip_space_and_comments(previous.start + previous.length);
	const char *end = start + (*start != '\0');
	int tag_length = sql_dollar_tag_length(start);
	bool has_prefix = (*start == 'e' || *start == 'E') && start[1] == '\'';

	/* A string that goes on in the next line keeps the E of its first part. */
	bool is_escape_string = has_prefix || (*start == '\'' && previous.is_escape_string);

	if (has_prefix || *start == '\'')
		end = sql_quoted_end(start + has_prefix, is_escape_string || !standard_conforming_strings);
	else if (*start == '"')
		end = sql_quoted_end(start, false);
	else if (tag_length > 0)
	{
		end = strstr(start + tag_length, pnstrdup(start, tag_length));
		end = end != NULL ? end + tag_length : start + strlen(start);
	}
	else if (is_word_character(*start))
		while (is_word_character(*end) || (*end == '$' && !isdigit((unsigned char) *start)))
			end++;
	return (SqlToken){start, (int) (end - start), is_escape_string};
}

bool
sql_token_is(SqlToken token, const char *word)
{
	int length = (int) strlen(word);

	if (token.start[0] == '"' && is_word_character(word[0]))
		return token.length == length + 2 && strncmp(token.start + 1, word, length) == 0;
	return token.length == length && pg_strncasecmp(token.start, word, length) == 0;
}

char *
sql_token_name(SqlToken token)
{
	return token.start[0] == '"' && token.length > 1
			   ? pnstrdup(token.start + 1, token.length - 2)
			   : downcase_identifier(token.start, token.length, false, true);
}

/* The names of the messages in a .proto file.  Checking the rest is left to the registry. */
#include "postgres.h"

#include "parser/scansup.h"

#include "serialize/schema/protobuf.h"

static const char *
skip_past(const char *text, const char *end)
{
	const char *found = strstr(text, end);

	return found != NULL ? found + strlen(end) : text + strlen(text);
}

static const char *
skip_space_and_comments(const char *text)
{
	for (;;)
	{
		if (scanner_isspace(*text))
			text++;
		else if (strncmp(text, "//", 2) == 0)
			text = skip_past(text, "\n");
		else if (strncmp(text, "/*", 2) == 0)
			text = skip_past(text + 2, "*/");
		else
			return text;
	}
}

/* A dotted name, a quoted string or one other byte; empty at the end. */
static char *
next_token(const char **text)
{
	const char *start = skip_space_and_comments(*text);
	const char *end = start;

	while (isalnum((unsigned char) *end) || *end == '_' || *end == '.')
		end++;
	if (*start == '"' || *start == '\'')
		for (end++; *end != '\0' && *end != *start; end++)
			end += end[0] == '\\' && end[1] != '\0';
	if ((end == start || *start == '"' || *start == '\'') && *end != '\0')
		end++;
	*text = end;
	return pnstrdup(start, end - start);
}

List *
protobuf_message_names(const char *definition)
{
	const char *package = NULL;
	List *names = NIL;
	ListCell *cell;
	int depth = 0;

	for (const char *token; *(token = next_token(&definition)) != '\0';)
	{
		depth += (*token == '{') - (*token == '}');
		if (depth == 0 && strcmp(token, "package") == 0)
			package = next_token(&definition);
		else if (depth == 0 && strcmp(token, "message") == 0)
			names = lappend(names, next_token(&definition));
	}
	if (package != NULL)
		foreach (cell, names)
			lfirst(cell) = psprintf("%s.%s", package, (char *) lfirst(cell));
	return depth == 0 ? names : NIL;
}

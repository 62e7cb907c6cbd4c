/* The name of the first message in a .proto file.  Checking the rest is left to the registry. */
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

bool
protobuf_read_name(Schema *schema, Failure *failure)
{
	const char *text = schema->definition;
	const char *package = NULL;
	const char *message = NULL;
	int depth = 0;

	for (const char *token; *(token = next_token(&text)) != '\0';)
	{
		depth += (*token == '{') - (*token == '}');
		if (depth == 0 && strcmp(token, "package") == 0)
			package = next_token(&text);
		else if (depth == 0 && message == NULL && strcmp(token, "message") == 0)
			message = next_token(&text);
	}
	if (message == NULL || depth != 0)
		return fail(failure, ERRCODE_INVALID_PARAMETER_VALUE,
					"the Protobuf schema does not define a whole message");
	schema->record_name = package != NULL ? psprintf("%s.%s", package, message) : message;
	return true;
}

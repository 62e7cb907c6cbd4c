/*
 * Masks the arguments of calls of kproducer.configure, and leaves the rest of a statement as it is,
 * so that nobody can drop out of an audit log by mentioning the function.  A statement is logged
 * before it is analyzed, and also when it cannot be parsed, so calls are found by reading its
 * tokens.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/prepare.h"
#include "lib/stringinfo.h"
#include "parser/parser.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "pg/catalog.h"
#include "pg/sql_token.h"
#include "settings/redact.h"

#define MASK "'********'"
#define MAX_NESTING 8

typedef struct Masking
{
	bool has_syntax_error; /* so a stray quote may hide where the arguments end */
	bool is_report;		   /* another module's, which may have a statement in double quotes */
	bool knows_schema;	   /* configure may be called without its schema */
	bool found_call;
	Bitmapset *parameters; /* the numbers of those that are arguments */
	const char *prepared; /* the name that PREPARE, in this text, gives to a call with parameters */
	StringInfoData out;
} Masking;

static emit_log_hook_type previous_hook = NULL;

static void append_masked(Masking *masking, const char *text, int depth);

/* Takes the opening parenthesis, and returns the closing one or the end. */
static SqlToken
skip_arguments(Masking *masking, SqlToken token)
{
	for (int depth = 1; depth > 0 && token.length > 0;)
	{
		token = sql_token_next(token);
		if (token.start[0] == '$' && isdigit((unsigned char) token.start[1]))
			masking->parameters = bms_add_member(
				masking->parameters, (int) Min(strtol(token.start + 1, NULL, 10), PG_UINT16_MAX));
		if (!masking->has_syntax_error)
			depth += sql_token_is(token, "(") - sql_token_is(token, ")");
	}
	return token;
}

/* Whether EXECUTE of this name hands its arguments to configure. */
static bool
is_prepared_call(const Masking *masking, const char *name)
{
	const PreparedStatement *statement = FetchPreparedStatement(name, false);
	Masking source = {.knows_schema = masking->knows_schema, .prepared = masking->prepared};

	initStringInfo(&source.out);
	if (statement != NULL)
		append_masked(&source, statement->plansource->query_string, MAX_NESTING);
	return source.prepared != NULL && strcmp(source.prepared, name) == 0;
}

/* The options of a capture may be a connector's whole configuration, or have the salt of a hash. */
static bool
may_have_secret_option(const char *text)
{
	return strcasestr(text, ".password") != NULL || strstr(text, ".with.salt.") != NULL ||
		   strstr(text, "auth.user.info") != NULL || strstr(text, "jaas.config") != NULL;
}

static bool
is_capture_with_secret(SqlToken name)
{
	return (sql_token_is(name, "capture") || sql_token_is(name, "alter_capture") ||
			sql_token_is(name, "capture_schema")) &&
		   may_have_secret_option(name.start);
}

/* Takes the three tokens before an opening parenthesis, the nearest first. */
static bool
begins_arguments(const Masking *masking, const SqlToken *before, int depth)
{
	if (sql_token_is(before[1], "execute"))
		return depth == 0 && is_prepared_call(masking, sql_token_name(before[0]));
	return (sql_token_is(before[0], "configure") || is_capture_with_secret(before[0])) &&
		   (sql_token_is(before[1], ".") ? sql_token_is(before[2], EXTENSION_NAME)
										 : masking->knows_schema);
}

/* The length of the quotes around a token that holds code, such as the body of DO, or else 0. */
static int
quotes_around_code(const Masking *masking, SqlToken token, const SqlToken *before)
{
	if (token.start[0] == '"')
		return masking->is_report;
	if (sql_token_is(before[0], "do") || sql_token_is(before[0], "as") ||
		sql_token_is(before[0], "execute") || sql_token_is(before[1], "language"))
		return sql_dollar_tag_length(token.start);
	return 0;
}

static void
append_masked(Masking *masking, const char *text, int depth)
{
	SqlToken before[3] = {{text}, {text}, {text}};
	const char *preparing = NULL;
	const char *copied = text;

	for (SqlToken token = sql_token_next(before[0]); token.length > 0;
		 token = sql_token_next(token))
	{
		int quotes = depth < MAX_NESTING ? quotes_around_code(masking, token, before) : 0;

		if (quotes > 0 && token.length > 2 * quotes)
		{
			appendBinaryStringInfo(&masking->out, copied, (int) (token.start + quotes - copied));
			append_masked(masking, pnstrdup(token.start + quotes, token.length - 2 * quotes),
						  depth + 1);
			copied = token.start + token.length - quotes;
		}
		else if (sql_token_is(token, "(") && begins_arguments(masking, before, depth))
		{
			appendBinaryStringInfo(&masking->out, copied, (int) (token.start + 1 - copied));
			appendStringInfoString(&masking->out, MASK);
			token = skip_arguments(masking, token);
			copied = token.start;
			masking->found_call = true;
			if (masking->parameters != NULL && preparing != NULL)
				masking->prepared = preparing;
		}
		else if (sql_token_is(before[0], "prepare"))
			preparing = sql_token_name(token);
		else if (sql_token_is(token, ";"))
			preparing = NULL;
		else if (sql_token_is(token, EXTENSION_NAME) && !masking->knows_schema)
			masking->knows_schema = *sql_token_next(token).start != '.'; /* SET search_path */
		memmove(before + 1, before, 2 * sizeof(SqlToken));
		before[0] = token;
	}
	appendStringInfoString(&masking->out, copied);
}

/* Where the extension is not installed, anyone may have made a schema and a function of our names.
 */
static bool
has_namesake(void)
{
	static bool found = false;

	if (IsTransactionState() && InterruptHoldoffCount == 0)
		found = OidIsValid(get_namespace_oid(EXTENSION_NAME, true)) && !extension_is_installed();
	return found;
}

static char *
masked(Masking *masking, const char *text)
{
	masking->knows_schema = strstr(namespace_search_path, EXTENSION_NAME) != NULL;
	initStringInfo(&masking->out);
	append_masked(masking, text, 0);
	return masking->out.data;
}

/* A quick test, since this sees all that is logged. */
static bool
may_have_call(const char *text)
{
	return text != NULL &&
		   (strcasestr(text, "configure") != NULL || strcasestr(text, "execute") != NULL ||
			strcasestr(text, "capture") != NULL);
}

/* Takes a list such as "parameters: $1 = 'a', $2 = NULL". */
static char *
masked_parameters(const char *list, const Bitmapset *numbers)
{
	StringInfo out = makeStringInfo();
	const char *copied = list;
	bool is_argument = false;

	/* The server doubles the quotes in a value, and leaves its backslashes alone. */
	for (const char *p = list; (p = strpbrk(p, "$'")) != NULL; p++)
	{
		const char *start = p;

		if (*p == '$')
		{
			is_argument = bms_is_member((int) labs(strtol(p + 1, NULL, 10)), numbers);
			continue;
		}
		p = sql_quoted_end(p, false) - 1;
		if (is_argument)
		{
			appendStringInfo(out, "%.*s" MASK, (int) (start - copied), copied);
			copied = p + 1;
		}
	}
	appendStringInfoString(out, copied);
	return out->data;
}

/* The reports of log_statement, log_min_duration_statement, auto_explain and their like. */
static void
redact_report(ErrorData *report)
{
	const char *statement = debug_query_string != NULL ? debug_query_string : "";
	int prefix = (int) strlen(report->message) - (int) strlen(statement);

	/* What precedes the statement is no SQL, and has the name that the client gave its portal. */
	Masking masking = {.is_report = *statement == '\0' || prefix < 0 ||
									strcmp(report->message + prefix, statement) != 0};

	if (masking.is_report)
		prefix = 0;
	if (!may_have_call(report->message + prefix))
		return;

	const char *text = masked(&masking, report->message + prefix);

	if (!masking.found_call || has_namesake())
		return;
	if (masking.is_report)
		text = masked_parameters(text, masking.parameters);
	report->message = psprintf("%.*s%s", prefix, report->message, text);
	if (report->detail != NULL)
		report->detail = masked_parameters(report->detail, masking.parameters);
}

/* Errors of the parser and of casts quote the input, be it a string, a name or a stray piece. */
static void
redact_error(ErrorData *error)
{
	int code = error->sqlerrcode;
	const char *first = strchr(error->message, '"');
	const char *last = strrchr(error->message, '"');
	bool may_quote_all = code == ERRCODE_UNDEFINED_COLUMN || code == ERRCODE_NAME_TOO_LONG ||
						 code == ERRCODE_INVALID_TEXT_REPRESENTATION;

	if (first != last && (code == ERRCODE_SYNTAX_ERROR || (may_quote_all && strpbrk(first, "=:"))))
		error->message =
			psprintf("%.*s\"********%s", (int) (first - error->message), error->message, last);
	if (error->funcname != NULL && strncmp(error->funcname, "json", 4) == 0)
		error->detail_log = pstrdup("The input is left out, because it may hold secrets.");
	error->internalquery = NULL;
	error->internalpos = 0;

	/* It would quote the parameters, or the statement of a function. */
	error->hide_ctx = true;
}

/* Masks *text if it has a call, and returns whether it has. */
static bool
mask_field(const ErrorData *error, char **text, bool is_report)
{
	Masking masking = {error->sqlerrcode == ERRCODE_SYNTAX_ERROR, is_report};
	char *result = may_have_call(*text) ? masked(&masking, *text) : NULL;

	if (masking.found_call)
		*text = result;
	return masking.found_call;
}

static void
redact_log_entry(ErrorData *entry)
{
	static char *kept_statement = NULL;
	char *statement = unconstify(char *, debug_query_string);
	char *context = entry->context;
	char *query = entry->internalquery;

	if (entry->elevel < ERROR && entry->hide_stmt)
	{
		redact_report(entry);
		mask_field(entry, &entry->detail, false); /* may be the text of a prepared statement */
		entry->hide_ctx |= mask_field(entry, &context, true);
	}
	else if (mask_field(entry, &statement, false))
	{
		/* The log's STATEMENT line is made from this variable, after we have returned. */
		char *previous = kept_statement;

		debug_query_string = kept_statement = MemoryContextStrdup(TopMemoryContext, statement);
		if (previous != NULL)
			pfree(previous);
		redact_error(entry);
	}
	else if (mask_field(entry, &context, true) || mask_field(entry, &query, false))
		redact_error(entry);

	/* A deadlock's report quotes the statements of all its sessions. */
	mask_field(entry, &entry->detail_log, false);
	if (previous_hook != NULL)
		previous_hook(entry);
}

void
redact_init(void)
{
	previous_hook = emit_log_hook;
	emit_log_hook = redact_log_entry;
}

void
redact_activity(void)
{
	if (debug_query_string != NULL)
		pgstat_report_activity(STATE_RUNNING, masked(&(Masking){0}, debug_query_string));
}

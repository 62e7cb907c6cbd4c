/*
 * A statement is sensitive if it calls kproducer.configure or names a secret setting.  Where it is
 * logged as executed, its strings are masked and the rest stays, so that nobody can drop out of an
 * audit log by mentioning a password.  Where it failed it is left out, because a stray quote may be
 * the very reason, and then the strings are not where they were meant to be.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/parser.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"

#include "settings/import/names.h"
#include "settings/redact.h"

#define MASKED_STRING "'********'"
#define MAX_QUOTE_NESTING 8

static emit_log_hook_type previous_hook = NULL;

static bool
calls_configure(const char *text)
{
	for (const char *p = text; (p = strcasestr(p, "kproducer")) != NULL;)
	{
		p += strlen("kproducer");

		size_t gap = strspn(p, "\". \t\r\n");

		if (gap > 0 && pg_strncasecmp(p + gap, "configure", strlen("configure")) == 0)
			return true;
	}
	return false;
}

static bool
names_secret(const char *text)
{
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (setting_has(id, FLAG_SECRET) && strcasestr(text, setting_name(id)) != NULL)
			return true;
	for (const SettingAlias *alias = setting_aliases; alias->name != NULL; alias++)
		if (setting_has(alias->id, FLAG_SECRET) && strcasestr(text, alias->name) != NULL)
			return true;
	return false;
}

static bool
is_sensitive(const char *text)
{
	return text != NULL && (calls_configure(text) || names_secret(text));
}

static bool
is_word_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* Past the end of the string that opens at p. */
static const char *
skip_string(const char *p, bool has_escapes)
{
	for (p++; *p != '\0'; p++)
	{
		if ((p[0] == '\\' && has_escapes && p[1] != '\0') || (p[0] == '\'' && p[1] == '\''))
			p++;
		else if (*p == '\'')
			return p + 1;
	}
	return p;
}

/* The length of the $tag$ at p, or 0. */
static size_t
dollar_tag_length(const char *p)
{
	size_t length = 1;

	if (isdigit((unsigned char) p[1]))
		return 0;
	while (is_word_character(p[length]))
		length++;
	return p[length] == '$' ? length + 1 : 0;
}

/* The length of what is copied as it is: a comment or a quoted name, else a word or a character. */
static size_t
token_length(const char *p)
{
	const char *end = p + 1;

	if (strncmp(p, "--", 2) == 0)
		return strcspn(p, "\r\n");
	if (strncmp(p, "/*", 2) == 0 && (end = strstr(p + 2, "*/")) != NULL)
		return end + 2 - p;
	if (*p == '"' && (end = strchr(p + 1, '"')) != NULL)
		return end + 1 - p;
	if (end == NULL)
		return strlen(p);
	while (is_word_character(*p) && (is_word_character(*end) || *end == '$'))
		end++;
	return end - p;
}

static void append_masked(StringInfo out, const char *text, int depth);

/* A body that itself calls configure is code, as in DO; any other is a string. */
static const char *
append_dollar_quoted(StringInfo out, const char *p, size_t tag_length, int depth)
{
	char *tag = pnstrdup(p, tag_length);
	const char *start = p + tag_length;
	const char *end = strstr(start, tag);
	char *body = end != NULL ? pnstrdup(start, end - start) : pstrdup(start);

	if (depth < MAX_QUOTE_NESTING && calls_configure(body) && strcasestr(body, "begin") != NULL)
	{
		appendStringInfoString(out, tag);
		append_masked(out, body, depth + 1);
		appendStringInfoString(out, tag);
	}
	else
		appendStringInfoString(out, MASKED_STRING);
	return end != NULL ? end + tag_length : start + strlen(start);
}

static void
append_masked(StringInfo out, const char *text, int depth)
{
	for (const char *p = text; *p != '\0';)
	{
		bool is_escape_string = (*p == 'e' || *p == 'E') && p[1] == '\'';

		if (*p == '\'' || is_escape_string)
		{
			p = skip_string(p + is_escape_string, is_escape_string || !standard_conforming_strings);
			appendStringInfoString(out, MASKED_STRING);
		}
		else if (*p == '$' && dollar_tag_length(p) > 0)
			p = append_dollar_quoted(out, p, dollar_tag_length(p), depth);
		else
		{
			size_t length = token_length(p);
			char *token = pnstrdup(p, length);

			if (length > 1 && *p == '"' && strpbrk(token, "=:") != NULL)
				appendStringInfoString(out, "\"********\"");
			else if (length > 1 && (*p == '-' || *p == '/') && names_secret(token))
				appendStringInfoString(out, "/* ******** */");
			else
				appendStringInfoString(out, token);
			pfree(token);
			p += length;
		}
	}
}

static char *
masked(const char *text)
{
	StringInfoData out;

	initStringInfo(&out);
	append_masked(&out, text, 0);
	return out.data;
}

/* The reports of log_statement, log_min_duration_statement, auto_explain and their like. */
static void
redact_report(ErrorData *report, bool is_about_secrets)
{
	if (is_sensitive(report->message))
	{
		report->message = masked(report->message);
		is_about_secrets = true;
	}
	/* The detail has the parameters, or the text of a prepared statement. */
	if (report->detail != NULL && (is_about_secrets || is_sensitive(report->detail)))
		report->detail = masked(report->detail);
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
}

static void
redact_log_entry(ErrorData *entry)
{
	bool is_about_secrets = is_sensitive(debug_query_string) || is_sensitive(entry->context) ||
							is_sensitive(entry->internalquery);

	if (entry->elevel < ERROR && entry->hide_stmt)
		redact_report(entry, is_about_secrets);
	else if (entry->message != NULL && is_about_secrets)
		redact_error(entry);
	/* A deadlock's report quotes the statements of all its sessions. */
	if (is_sensitive(entry->detail_log))
		entry->detail_log = masked(entry->detail_log);
	if (is_about_secrets)
		entry->hide_stmt = entry->hide_ctx = true;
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
		pgstat_report_activity(STATE_RUNNING, masked(debug_query_string));
}

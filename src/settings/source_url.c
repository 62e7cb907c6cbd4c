#include "postgres.h"

#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "libpq-fe.h"
#include "nodes/makefuncs.h"

#include "settings/source_url.h"
#include "settings/value.h"

#define JDBC_PREFIX "jdbc:"
#define SQLALCHEMY_PREFIX "postgresql+"
#define UNKNOWN_PARAMETER "invalid URI query parameter: "

/* The others could read or write the server's files, or log in as the server. */
static const char unprivileged_options[] =
	" application_name channel_binding connect_timeout dbname host hostaddr keepalives"
	" keepalives_count keepalives_idle keepalives_interval options password port require_auth"
	" ssl_max_protocol_version ssl_min_protocol_version sslmode sslnegotiation sslrootcert sslsni"
	" target_session_attrs tcp_user_timeout user ";

static void
refuse_url(const char *detail)
{
	invalid_value(SETTING_SOURCE_URL, "", detail,
				  "Write it like postgresql://user:password@host:5432/database, with the special "
				  "characters of the password percent-encoded.");
}

char *
source_url_option(List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

static List *
parse_options(const char *url)
{
	char *error = NULL;
	PQconninfoOption *parsed = PQconninfoParse(url, &error);
	List *options = NIL;

	if (parsed == NULL)
	{
		/* libpq's other messages may quote the password. */
		bool is_safe = error && strncmp(error, UNKNOWN_PARAMETER, strlen(UNKNOWN_PARAMETER)) == 0;
		char *parameter = is_safe ? pchomp(error + strlen(UNKNOWN_PARAMETER)) : NULL;

		PQfreemem(error);
		if (parameter != NULL)
			invalid_value(
				SETTING_SOURCE_URL, "", NULL,
				psprintf("Remove the parameter %s, which libpq does not know.", parameter));
		refuse_url("It is not a connection string that libpq takes.");
	}
	for (PQconninfoOption *option = parsed; option && option->keyword; option++)
		if (option->val != NULL && option->val[0] != '\0')
			options = lappend(options, makeDefElem(pstrdup(option->keyword),
												   (Node *) makeString(pstrdup(option->val)), -1));
	PQconninfoFree(parsed);
	return options;
}

/* A "@" or "/" in a password moves the rest of it to where error messages would show it. */
static void
check_password_is_whole(List *options)
{
	const char *host = source_url_option(options, "host");
	const char *port = source_url_option(options, "port");
	const char *database = source_url_option(options, "dbname");

	if ((host && strchr(host + 1, '@')) || (port && port[strspn(port, "0123456789,")] != '\0') ||
		(database && strchr(database, '@') && !source_url_option(options, "user")))
		refuse_url("Its host, port or database is not valid.");
}

static void
check_is_unprivileged(List *options)
{
	ListCell *cell;

	foreach (cell, options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (strstr(unprivileged_options, psprintf(" %s ", name)) == NULL)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied to use option \"%s\" in source.url", name),
					errhint("A superuser must set this URL."));
	}
	if (source_url_option(options, "password") == NULL)
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("source.url must have a password"),
				errhint("Only a superuser may set a URL without one."));
}

/* To JDBC, a "+" among the parameters is a space, and ssl=true also checks the certificate. */
static char *
translate_jdbc_url(const char *url)
{
	const char *parameters = url + strcspn(url, "?");
	StringInfoData translated;

	initStringInfo(&translated);
	for (const char *p = url + strlen(JDBC_PREFIX); *p != '\0'; p++)
		if (*p == '+' && p > parameters)
			appendStringInfoString(&translated, "%20");
		else
			appendStringInfoChar(&translated, *p);
	if (strstr(parameters, "ssl=true") && !strstr(parameters, "sslmode="))
		appendStringInfoString(&translated, "&sslmode=verify-full");
	return translated.data;
}

static const char *
as_libpq_takes_it(const char *url)
{
	if (strncmp(url, JDBC_PREFIX, strlen(JDBC_PREFIX)) == 0)
		return translate_jdbc_url(url);
	if (strncmp(url, SQLALCHEMY_PREFIX, strlen(SQLALCHEMY_PREFIX)) == 0)
		return psprintf("postgresql%s", url + strcspn(url, ":"));
	return url;
}

List *
parse_source_url(const char *url, bool password_required)
{
	List *options = parse_options(as_libpq_takes_it(url));

	check_password_is_whole(options);
	if (password_required)
		check_is_unprivileged(options);
	return options;
}

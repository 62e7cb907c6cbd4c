#include "postgres.h"

#include "commands/defrem.h"
#include "libpq-fe.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "connect/source_link.h"
#include "net/dns.h"
#include "pg/compat.h"
#include "pg/datum.h"
#include "settings/source_url.h"

#define DEFAULT_CONNECT_TIMEOUT_SECONDS 5

struct SourceLink
{
	PGconn *connection;
	PGresult *result;
	char *copy_row;
	char *addresses;
	int64 timeout_us; /* of each wait */
	bool commit_is_in_doubt;
	bool has_descriptor;
	MemoryContextCallback at_end;
};

/* One entry of the URL's lists.  An empty string leaves the choice to libpq. */
typedef struct Target
{
	const char *host;
	const char *address;
	const char *port;
} Target;

static char *
remote_text(const char *message)
{
	return TextDatumGetCString(foreign_text_datum(pchomp(message ? message : "")));
}

static void
close_link(void *argument)
{
	SourceLink *link = argument;

	PQclear(link->result);
	PQfreemem(link->copy_row);
	PQfinish(link->connection);
	if (link->has_descriptor)
		ReleaseExternalFD();
}

/* A server that stops waiting for its synchronous standby says so only with a warning. */
static void
receive_notice(void *argument, const PGresult *notice)
{
	const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);

	if (function && strcmp(function, "SyncRepWaitForLSN") == 0)
		((SourceLink *) argument)->commit_is_in_doubt = true;
}

static bool
await_socket(SourceLink *link, int events, int64 deadline_us)
{
	for (int64 left_us; (left_us = deadline_us - loop_now_us()) > 0;)
	{
		int ready =
			WaitLatchOrSocket(MyLatch, events | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							  PQsocket(link->connection), left_us / US_PER_MS + 1,
							  extension_wait_event("KproducerSource"));

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ready & events)
			return true;
	}
	return false;
}

/* Returns why it failed, or NULL. */
static const char *
connect_to_address(SourceLink *link, List *options, Target target, bool password_required)
{
	/* Of two values for one keyword, libpq takes the later. */
	const char *const defaults[][2] = {{"fallback_application_name", "kproducer gateway"},
									   {"target_session_attrs", "read-write"},
									   {"keepalives_idle", "10"},
									   {"keepalives_interval", "5"},
									   {"keepalives_count", "3"}};
	const char *const overrides[][2] = {{"host", target.host},
										{"hostaddr", target.address},
										{"port", target.port},
										{"client_encoding", GetDatabaseEncodingName()},
										{"sslcert", password_required ? "/dev/null/none" : ""},
										{"gssencmode", password_required ? "disable" : ""}};
	Size size =
		(lengthof(defaults) + list_length(options) + lengthof(overrides) + 1) * sizeof(char *);
	const char **keywords = palloc0(size);
	const char **values = palloc0(size);
	int count = 0;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(defaults); i++, count++)
		keywords[count] = defaults[i][0], values[count] = defaults[i][1];
	foreach (cell, options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (strncmp(name, "host", strlen("host")) != 0 && strcmp(name, "port") != 0)
			keywords[count] = name, values[count++] = defGetString(lfirst(cell));
	}
	for (size_t i = 0; i < lengthof(overrides); i++, count++)
		keywords[count] = overrides[i][0], values[count] = overrides[i][1];

	int64 deadline = loop_now_us() + link->timeout_us;

	PQfinish(link->connection);
	link->connection = PQconnectStartParams(keywords, values, false);
	for (PostgresPollingStatusType status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;
		 status = PQconnectPoll(link->connection))
	{
		if (PQstatus(link->connection) == CONNECTION_BAD)
			return remote_text(PQerrorMessage(link->connection));
		if (!await_socket(
				link, status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE,
				deadline))
			return psprintf("connection to \"%s\", port %s timed out", PQhost(link->connection),
							PQport(link->connection));
	}
	return NULL;
}

/* libpq would block on DNS, and when it does not block it leaves no silent host for the next. */
static const char *
connect_to_host(SourceLink *link, List *options, Target target, bool password_required)
{
	if (target.address[0] || !target.host[0] || is_unixsock_path(target.host))
		return connect_to_address(link, options, target, password_required);

	Network network = {.memory = CurrentMemoryContext, .loop = loop_create()};
	DnsLookup *lookup = dns_lookup_start(&network, target.host, DEF_PGPORT);
	int64 deadline = loop_now_us() + link->timeout_us;
	int found;

	while ((found = dns_lookup_poll(lookup)) == NET_AGAIN && loop_now_us() < deadline)
	{
		loop_wait(network.loop, deadline, extension_wait_event("KproducerSource"));
		CHECK_FOR_INTERRUPTS();
	}

	const char *problem =
		psprintf("\"%s\": %s", target.host,
				 found == NET_AGAIN ? "the name servers do not answer" : dns_lookup_error(lookup));

	for (int i = 0; found == NET_DONE && problem && i < dns_lookup_addresses(lookup)->count; i++)
	{
		char text[ADDRESS_TEXT_SIZE];

		address_text(&dns_lookup_addresses(lookup)->items[i], text);
		target.address = pnstrdup(text + (text[0] == '['), strcspn(text + (text[0] == '['), "]"));
		problem = connect_to_address(link, options, target, password_required);
	}
	dns_lookup_free(lookup);
	return problem;
}

/* Takes the first item off a list.  As in libpq, a lone port serves all hosts. */
static const char *
take_item(const char **list)
{
	const char *item = *list ? *list : "";
	const char *comma = strchr(item, ',');

	*list = comma ? comma + 1 : NULL;
	return comma ? pnstrdup(item, comma - item) : item;
}

static List *
list_targets(List *options)
{
	const char *hosts = source_url_option(options, "host");
	const char *addresses = source_url_option(options, "hostaddr");
	const char *ports = source_url_option(options, "port");
	bool is_one_port = ports && strchr(ports, ',') == NULL;
	List *targets = NIL;

	do
	{
		Target *target = palloc(sizeof(Target));

		target->host = take_item(&hosts);
		target->address = take_item(&addresses);
		target->port = is_one_port ? ports : take_item(&ports);
		targets = lappend(targets, target);
	} while (hosts || addresses);
	return targets;
}

static char *
describe_addresses(PGconn *connection, List *targets)
{
	const char *literals = NULL;
	ListCell *cell;

	foreach (cell, targets)
	{
		const Target *target = lfirst(cell);
		const char *host = target->host[0]		? target->host
						   : target->address[0] ? target->address
												: PQhost(connection);
		char *address = psprintf("%s:%s/%s", asc_tolower(host, strlen(host)),
								 target->port[0] ? target->port : DEF_PGPORT_STR, PQdb(connection));

		literals = psprintf("%s%s%s", literals ? literals : "", literals ? ", " : "",
							quote_literal_cstr(remote_text(address)));
	}
	return psprintf("ARRAY[%s]", literals);
}

SourceLink *
source_link_open(const Settings *settings)
{
	bool password_required = setting_bool(settings, SETTING_SOURCE_PASSWORD_REQUIRED);
	char *problems = NULL;
	const char *url = setting_resolve(settings, SETTING_SOURCE_URL, &problems);

	if (url == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg_internal("%s", problems));

	List *options = parse_source_url(url, password_required);
	List *targets = list_targets(options);
	const char *timeout = source_url_option(options, "connect_timeout");
	long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
	SourceLink *link = palloc0(sizeof(SourceLink));
	const char *problem = NULL;
	ListCell *cell;

	link->timeout_us =
		(seconds > 0 ? Min(seconds, 3600) : DEFAULT_CONNECT_TIMEOUT_SECONDS) * US_PER_SECOND;
	link->at_end = (MemoryContextCallback){close_link, link};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->at_end);
	link->has_descriptor = AcquireExternalFD();
	foreach (cell, targets)
	{
		problem = connect_to_host(link, options, *(Target *) lfirst(cell), password_required);
		if (problem == NULL)
			break;
		problems = psprintf("%s%s%s", problems ? problems : "", problems ? "; " : "", problem);
	}
	if (problem)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to the source: %s", problems));
	if (password_required && !PQconnectionUsedPassword(link->connection))
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("the source did not ask for the password in source.url"),
				errhint("Make it ask for one, or have a superuser set the URL."));
	PQsetnonblocking(link->connection, true);
	PQsetNoticeReceiver(link->connection, receive_notice, link);
	link->addresses = describe_addresses(link->connection, targets);
	return link;
}

const char *
source_link_addresses(const SourceLink *link)
{
	return link->addresses;
}

static void
report_lost(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to the source: %s", remote_text(reason)));
}

static void
await_input(SourceLink *link, int events)
{
	if (!await_socket(link, events, loop_now_us() + link->timeout_us))
		report_lost("it does not answer");
	if (!PQconsumeInput(link->connection))
		report_lost(PQerrorMessage(link->connection));
}

void
source_link_send(SourceLink *link, const char *statements, int timeout_seconds)
{
	link->timeout_us = timeout_seconds * US_PER_SECOND;

	int unsent = PQsendQuery(link->connection, statements) ? PQflush(link->connection) : -1;

	for (; unsent > 0; unsent = PQflush(link->connection))
		await_input(link, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE);
	if (unsent < 0)
		report_lost(PQerrorMessage(link->connection));
}

/* False if there is none. */
static bool
next_result(SourceLink *link)
{
	while (PQisBusy(link->connection))
		await_input(link, WL_SOCKET_READABLE);
	PQclear(link->result);
	link->result = PQgetResult(link->connection);
	if (link->commit_is_in_doubt)
		report_lost("a commit was cancelled before the synchronous standbys had it");
	if (link->result == NULL || PQresultStatus(link->result) != PGRES_FATAL_ERROR)
		return link->result != NULL;

	const char *state = PQresultErrorField(link->result, PG_DIAG_SQLSTATE);

	if (state == NULL)
		report_lost(PQresultErrorMessage(link->result));
	ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
			errmsg("the source answered: %s",
				   remote_text(PQresultErrorField(link->result, PG_DIAG_MESSAGE_PRIMARY))));
}

static void
await_result(SourceLink *link, ExecStatusType status)
{
	while (next_result(link) && PQresultStatus(link->result) != status)
		if (PQresultStatus(link->result) != PGRES_COMMAND_OK &&
			PQresultStatus(link->result) != PGRES_TUPLES_OK)
			break;
	if (link->result == NULL || PQresultStatus(link->result) != status)
		report_lost("its answer is not the expected one");
}

void
source_link_read_row(SourceLink *link, int count, char **columns)
{
	await_result(link, PGRES_TUPLES_OK);
	if (PQntuples(link->result) != 1 || PQnfields(link->result) != count)
		report_lost("its answer is not the expected one");
	for (int i = 0; i < count; i++)
		columns[i] =
			PQgetisnull(link->result, 0, i) ? NULL : remote_text(PQgetvalue(link->result, 0, i));
}

void
source_link_await_copy(SourceLink *link)
{
	await_result(link, PGRES_COPY_OUT);
}

Bytes
source_link_read_copy(SourceLink *link)
{
	int length;

	PQfreemem(link->copy_row);
	while ((length = PQgetCopyData(link->connection, &link->copy_row, true)) == 0)
		await_input(link, WL_SOCKET_READABLE);
	if (length < -1)
		report_lost(PQerrorMessage(link->connection));
	return length < 0 ? NULL_BYTES : (Bytes){link->copy_row, length};
}

void
source_link_finish(SourceLink *link)
{
	while (next_result(link))
		if (PQresultStatus(link->result) != PGRES_COMMAND_OK &&
			PQresultStatus(link->result) != PGRES_TUPLES_OK)
			report_lost("its answer is not the expected one");
}

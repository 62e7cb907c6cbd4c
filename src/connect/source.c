#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "connect/source.h"

#define SQL_EDITION_VERSION 1

#define ANSWER_SECONDS 60
#define DELETE_SECONDS 3600 /* a batch can be one huge transaction */

/* A role or a pooled connection may come with any defaults. */
#define BEGIN_TRANSACTION "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; "

#define COPY_SIGNATURE "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"
#define COPY_SIGNATURE_SIZE 19

enum CopiedColumn
{
	COPIED_ID,
	COPIED_TOPIC,
	COPIED_KEY,
	COPIED_KEY_TYPE,
	COPIED_VALUE,
	COPIED_VALUE_TYPE,
	COPIED_HEADERS,
	COPIED_PARTITION,
	COPIED_EVENT_TIME,
	COPIED_COLUMNS
};

static char *
uuid_literal(const pg_uuid_t *uuid)
{
	return uuid ? psprintf("'%s'",
						   DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(uuid))))
				: "NULL";
}

static bool
read_uuid(char *text, pg_uuid_t *uuid)
{
	if (text)
		*uuid = *DatumGetUUIDP(DirectFunctionCall1(uuid_in, CStringGetDatum(text)));
	return text != NULL;
}

static bool
is_true(const char *text)
{
	return text && text[0] == 't';
}

static void
query(Source *source, const char *statement, int seconds, int count, char **columns)
{
	source_link_send(source->link, psprintf(BEGIN_TRANSACTION "%s; COMMIT", statement), seconds);
	source_link_read_row(source->link, count, columns);
	source_link_finish(source->link);
}

static void
check_edition(Source *source)
{
	char *found[3];

	query(
		source,
		"SELECT pg_catalog.count(*), pg_catalog.bool_and(pg_catalog.has_function_privilege(p.oid, "
		"'EXECUTE') AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')), "
		"pg_catalog.quote_literal(pg_catalog.quote_ident(current_user)) "
		"FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace WHERE "
		"nspname = 'kproducer' AND (proname = 'sql_edition_version' OR proname ^@ 'gateway_')",
		ANSWER_SECONDS, lengthof(found), found);
	if (found[1] == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the source does not have the SQL edition of kproducer"),
				errhint("Run kproducer.sql there, as the database's owner."));
	if (!is_true(found[1]))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the role of source.url lacks a grant at the source"),
				errhint("Run SELECT kproducer.grant_duty('gateway', %s) there, as the owner.",
						found[2] ? found[2] : "ROLE"));

	query(source, "SELECT kproducer.sql_edition_version()", ANSWER_SECONDS, 1, found);

	long version = found[0] ? strtol(found[0], NULL, 10) : 0;

	if (version != SQL_EDITION_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the source has version %ld of the SQL edition, and this gateway needs "
					   "version %d",
					   version, SQL_EDITION_VERSION),
				version > SQL_EDITION_VERSION ? errhint("Upgrade the gateway.")
											  : errhint("Run this release's kproducer.sql there."));
}

Source *
source_open(const Producer *producer)
{
	Source *source = palloc0(sizeof(Source));

	source->link = source_link_open(producer->settings);
	source->producer = quote_literal_cstr(producer->name);
	initStringInfo(&source->bookmark);
	appendStringInfoString(&source->bookmark, "NULL");
	check_edition(source);
	return source;
}

bool
source_identify(Source *source, bool is_moved, pg_uuid_t *identity)
{
	char *answer;

	query(source,
		  psprintf("SELECT kproducer.gateway_identify(%s, %s, %s)", source->producer,
				   source_link_addresses(source->link), is_moved ? "true" : "false"),
		  ANSWER_SECONDS, 1, &answer);
	return read_uuid(answer, identity);
}

bool
source_attach(Source *source, const pg_uuid_t *term, bool may_take_over, pg_uuid_t *new_term,
			  const char **batches)
{
	char *answer[3];

	query(source,
		  psprintf("SELECT term, connection, batches FROM kproducer.gateway_attach(%s, %s, %s)",
				   source->producer, uuid_literal(term), may_take_over ? "true" : "false"),
		  ANSWER_SECONDS, lengthof(answer), answer);
	*batches = answer[2] ? answer[2] : "{}";
	return read_uuid(answer[0], new_term) && read_uuid(answer[1], &source->connection);
}

/* The view yields each transaction's messages by its index, so that nothing has to be sorted. */
static char *
copy_statements(const pg_uuid_t *batch)
{
	return psprintf(
		BEGIN_TRANSACTION
		"SELECT kproducer.gateway_prepare_copy(); COPY (SELECT id, topic, key, key_type, "
		"value, value_type, headers, partition, event_time FROM "
		"kproducer.gateway_messages WHERE batch = %s) TO STDOUT (FORMAT binary); COMMIT",
		uuid_literal(batch));
}

/*
 * The copy is asked for along with the claim, to save a round trip.  It has a transaction of its
 * own, so a gateway that freezes meanwhile holds no lock that its successor needs.
 */
Claim
source_claim(Source *source, const pg_uuid_t *batch, bool *has_more)
{
	char *answer[4];

	source_link_send(source->link,
					 psprintf(BEGIN_TRANSACTION
							  "SELECT is_current, is_claimed, has_more, bookmark FROM "
							  "kproducer.gateway_claim(%s, %s, %s, %s); COMMIT; %s",
							  source->producer, uuid_literal(&source->connection),
							  uuid_literal(batch), source->bookmark.data, copy_statements(batch)),
					 ANSWER_SECONDS);
	source_link_read_row(source->link, lengthof(answer), answer);
	source_link_await_copy(source->link);
	*has_more = is_true(answer[2]);
	resetStringInfo(&source->bookmark);
	appendStringInfoString(&source->bookmark, answer[3] ? quote_literal_cstr(answer[3]) : "NULL");
	if (is_true(answer[1]))
		return CLAIM_MADE;
	while (!bytes_is_null(source_link_read_copy(source->link)))
		CHECK_FOR_INTERRUPTS();
	source_link_finish(source->link);
	return is_true(answer[0]) ? CLAIM_NOTHING : CLAIM_SUPERSEDED;
}

void
source_copy(Source *source, const pg_uuid_t *batch)
{
	source_link_send(source->link, copy_statements(batch), ANSWER_SECONDS);
	source_link_await_copy(source->link);
}

static void
check_row(bool is_right)
{
	if (!is_right)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the source sent a malformed message"),
				errhint("Its tables or views in schema kproducer may have been altered."));
}

/* Of a column that is not null. */
static uint64
big_endian(Bytes column, int size)
{
	uint64 number = 0;

	check_row(column.len == size);
	for (int i = 0; i < size; i++)
		number = number << BITS_PER_BYTE | (uint8) column.data[i];
	return number;
}

static NullableDatum
nullable_number(Bytes column, int size)
{
	return bytes_is_null(column) ? (NullableDatum){.isnull = true}
								 : (NullableDatum){Int64GetDatum((int64) big_endian(column, size))};
}

static void
take_columns(const Bytes *columns, PulledMessage *message)
{
	Bytes headers = columns[COPIED_HEADERS];

	check_row(columns[COPIED_ID].len == UUID_LEN && !bytes_is_null(columns[COPIED_TOPIC]) &&
			  (bytes_is_null(headers) || headers.len > 1));
	*message = (PulledMessage){
		.id = (const uint8 *) columns[COPIED_ID].data,
		.topic = columns[COPIED_TOPIC],
		.key = columns[COPIED_KEY],
		.key_type = nullable_number(columns[COPIED_KEY_TYPE], sizeof(Oid)).value,
		.value = columns[COPIED_VALUE],
		.value_type = nullable_number(columns[COPIED_VALUE_TYPE], sizeof(Oid)).value,
		/* A jsonb comes as a version byte and its text. */
		.headers = bytes_is_null(headers) ? headers : (Bytes){headers.data + 1, headers.len - 1},
		.partition = nullable_number(columns[COPIED_PARTITION], sizeof(int32)),
		.event_time = nullable_number(columns[COPIED_EVENT_TIME], sizeof(TimestampTz))};
}

bool
source_next_message(Source *source, PulledMessage *message)
{
	Bytes row = source_link_read_copy(source->link);
	StringInfoData input = {.data = (char *) row.data, .len = row.len};
	Bytes columns[COPIED_COLUMNS];

	/* The server ends a COPY that has failed with an error in place of the trailer. */
	if (bytes_is_null(row))
	{
		source_link_finish(source->link);
		check_row(false);
	}
	if (row.len > COPY_SIGNATURE_SIZE && memcmp(row.data, COPY_SIGNATURE, COPY_SIGNATURE_SIZE) == 0)
		input.cursor = COPY_SIGNATURE_SIZE;

	int16 count = (int16) pq_getmsgint(&input, sizeof(int16));

	if (count == -1)
	{
		check_row(bytes_is_null(source_link_read_copy(source->link)));
		source_link_finish(source->link);
		return false;
	}
	check_row(count == COPIED_COLUMNS);
	for (int i = 0; i < COPIED_COLUMNS; i++)
	{
		int32 length = (int32) pq_getmsgint(&input, sizeof(int32));

		columns[i] = length == -1 ? NULL_BYTES : (Bytes){pq_getmsgbytes(&input, length), length};
	}
	pq_getmsgend(&input);
	take_columns(columns, message);
	return true;
}

void
source_finish(Source *source, const char *batches, const char *held, const char *errors)
{
	char *nothing;

	query(source,
		  psprintf("SELECT kproducer.gateway_finish(%s, %s, %s, %s)", source->producer,
				   quote_literal_cstr(batches), quote_literal_cstr(held),
				   quote_literal_cstr(errors)),
		  DELETE_SECONDS, 1, &nothing);
}

/* A message as a row of kproducer.outbox. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "serialize/outbox_row.h"
#include "outbox/held/reason.h"
#include "pg/catalog.h"
#include "serialize/headers.h"
#include "pg/unix_time.h"

static const char *const state_names[] = {[MESSAGE_PENDING] = "pending",
										  [MESSAGE_DELIVERED] = "delivered",
										  [MESSAGE_HELD] = "held",
										  [MESSAGE_SCHEDULED] = "scheduled",
										  [MESSAGE_STAGED] = "staged"};

int
message_state_named(const char *name)
{
	for (int state = 0; state < (int) lengthof(state_names); state++)
		if (state_names[state] && strcmp(state_names[state], name) == 0)
			return state;
	return 0;
}

static bool
may_see_payloads(void)
{
	Oid outbox = extension_relation("outbox");

	return pg_class_aclcheck(outbox, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(outbox, OUTBOX_VALUE + 1, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

char *
visible_error(Datum error)
{
	char *summary = TextDatumGetCString(error);

	reason_drop_quotation(summary);

	char *mark = strstr(summary, QUOTES_PAYLOAD);

	if (mark == NULL)
		return summary;
	*mark = '\0';
	return may_see_payloads() ? psprintf("%s: %s", summary, mark + strlen(QUOTES_PAYLOAD))
							  : summary;
}

static void
describe_hold(const HistoryEntry *entry, Row *row)
{
	const char *reason = TextDatumGetCString(entry->error);
	const pg_uuid_t *blocker = reason_blocker(reason);

	row_set_text(row, OUTBOX_ERROR, visible_error(entry->error));
	row_set_text(row, HELD_ROWS_ERROR_CODE, reason_code(reason, entry->message, entry->lane));
	if (blocker != NULL)
		row_set(row, HELD_ROWS_BLOCKED_BY, PointerGetDatum(blocker));
}

void
outbox_row(const char *producer, const HistoryEntry *entry, bool with_payload, Row *row)
{
	const Message *message = entry->message;

	memset(row->nulls, true, sizeof(row->nulls));
	row_set(row, OUTBOX_ID, PointerGetDatum(message->id));
	row_set(row, OUTBOX_PRODUCER, CStringGetTextDatum(producer));
	row_set(row, OUTBOX_TOPIC, varlena_of_bytes(message->topic));
	row_set(row, OUTBOX_STATE, CStringGetTextDatum(state_names[entry->state]));
	if (message->timestamp_ms - UNIX_TO_POSTGRES_US / 1000 < END_TIMESTAMP / 1000)
		row_set(row, OUTBOX_EVENT_TIME,
				TimestampTzGetDatum((message->timestamp_ms - UNIX_TO_POSTGRES_US / 1000) * 1000));

	if (with_payload && !bytes_is_null(message->key))
		row_set(row, OUTBOX_KEY, varlena_of_bytes(message->key));
	if (with_payload && !bytes_is_null(message->value))
		row_set(row, OUTBOX_VALUE, varlena_of_bytes(message->value));
	if (with_payload && message->header_count > 0)
		row_set(row, OUTBOX_HEADERS,
				JsonbPGetDatum(headers_to_jsonb(message->headers, message->header_count)));

	if (entry->partition >= 0)
		row_set(row, OUTBOX_KAFKA_PARTITION, Int32GetDatum(entry->partition));
	if (entry->offset >= 0)
		row_set(row, OUTBOX_KAFKA_OFFSET, Int64GetDatum(entry->offset));
	if (entry->state == MESSAGE_DELIVERED && entry->outcome_at != 0)
		row_set(row, OUTBOX_DELIVERED_AT, TimestampTzGetDatum(entry->outcome_at));
	if (entry->state == MESSAGE_HELD)
		describe_hold(entry, row);
}

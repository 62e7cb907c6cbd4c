/* A message as a row of kproducer.outbox. */
#ifndef API_OUTBOX_ROW_H
#define API_OUTBOX_ROW_H

#include "outbox/read/history.h"

enum OutboxColumn
{
	OUTBOX_ID,
	OUTBOX_PRODUCER,
	OUTBOX_TOPIC,
	OUTBOX_KEY,
	OUTBOX_VALUE,
	OUTBOX_HEADERS,
	OUTBOX_EVENT_TIME,
	OUTBOX_STATE,
	OUTBOX_KAFKA_PARTITION,
	OUTBOX_KAFKA_OFFSET,
	OUTBOX_DELIVERED_AT,
	OUTBOX_ERROR,
	OUTBOX_COLUMNS,
	/* Only in kproducer.held: */
	HELD_ROWS_ERROR_CODE = OUTBOX_COLUMNS,
	HELD_ROWS_BLOCKED_BY,
	HELD_ROWS_COLUMNS
};

/* Without the payload, key, value and headers are null.  The row may point into the entry. */
extern void outbox_row(const char *producer, const HistoryEntry *entry, bool with_payload,
					   Row *row);

/* The reason for a hold, as far as the current user may see it. */
extern char *visible_error(Datum error);

/* 0 if no state has that name. */
extern int message_state_named(const char *name);

#endif

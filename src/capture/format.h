/* The ways in which a change can be put into messages. */
#ifndef CAPTURE_FORMAT_H
#define CAPTURE_FORMAT_H

#include "lib/stringinfo.h"

#include "send/send.h"
#include "capture/options.h"
#include "capture/table.h"

typedef struct Event
{
	Operation operation;
	const Image *before;	/* of a delete; of an update, if known */
	const Image *after;		/* NULL for a delete or a truncation */
	const Image *other_key; /* where a key changed: the row on the other side of the change */
} Event;

typedef struct Format
{
	const char *name;
	const Option *options;
	bool is_log;			 /* rows are events: only inserts are sent, and options give the key */
	bool has_truncate_event; /* else a truncation is a delete of each row */
	bool key_may_hold_nulls; /* so a unique index on nullable columns can give the key */

	/* Optional.  Checks and completes a definition, which may have been through it before. */
	void (*define)(Definition *definition, Relation relation);
	/* Optional.  Warns about a published column, new or not, whose type the format leaves out. */
	void (*check_column)(const Definition *definition, Form_pg_attribute column);
	/* Optional.  For options that name columns. */
	void (*rename_column)(Definition *definition, const char *from, const char *to);
	/* Optional.  Makes the table's format_state. */
	const void *(*prepare)(const CapturedTable *table, Relation relation);
	/* Leaves garbage in the current memory context. */
	void (*send)(const CapturedTable *table, const Event *event);
} Format;

extern const Format row_format;
extern const Format cloudevents_format;
extern const Format debezium_format;
extern const Format router_format;

extern const Format *format_by_name(const char *name);

/* Whether a key carries a schema, or a registry's id for one. */
extern bool key_has_schema(const Definition *definition);

/* Whether both give a row the same key. */
extern bool same_keys(const Definition *a, const Definition *b);
extern bool same_debezium_keys(const Definition *a, const Definition *b);
extern bool debezium_wants_schema(const Definition *definition, bool is_key);

/* The row that an event is about, or NULL. */
static inline const Image *
event_row(const Event *event)
{
	return event->after != NULL ? event->after : event->before;
}

/* Sends it in the table's format, whatever the capture's operations are. */
extern void send_event(const CapturedTable *table, Event event);

/* A request with a null key and value, which is held if the new row has a defect. */
extern SendRequest begin_request(const CapturedTable *table, const Event *event);

/* Has the message held, unless the reason is NULL.  Only the first reason is kept. */
extern void hold_request(SendRequest *request, const char *reason);

/* What is written to the buffer between these two becomes a value of a varlena type. */
extern void begin_value(StringInfo buffer);
extern TypedValue end_value(StringInfo buffer, Oid type);

/* Text in the database's encoding as UTF-8, as headers need it.  What will not convert is kept. */
extern Bytes header_text(Bytes text);

extern const char *current_database_name(void);

#endif

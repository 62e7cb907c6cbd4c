/*
 * The cursor says which messages have been dealt with: published, or moved to the held messages.
 *
 * Each committing transaction takes one position.  Positions become visible out of order, so the
 * cursor is a high-water mark plus the gaps below it that may still commit.
 */
#ifndef FORMAT_CURSOR_H
#define FORMAT_CURSOR_H

#include "base/bytes.h"

#define CURSOR_MAX_GAPS 1024
/* Below Kafka's default offset.metadata.max.bytes. */
#define CURSOR_TEXT_SIZE 4096

#define MAX_POSITION (INT64_MAX / 2)

typedef struct MessageAddress
{
	int64_t position;
	int64_t ordinal; /* within the transaction, from 0 */
	int32_t chunk;	 /* a chunk at or before the message's start, to seek to */
} MessageAddress;

typedef struct Cursor
{
	uint64_t incarnation;	/* of the server that wrote this cursor */
	int64_t first_position; /* that the incarnation handed out */
	int64_t round;			/* no incarnation attempts a round's number twice */
	int64_t holds;			/* messages ever held, */
	int64_t releases;		/* and released; rows numbered above these are provisional */
	int64_t hold_round;		/* the last round that changed either */
	int64_t high_water;
	MessageAddress partial; /* a gap that is done up to this message; position 0 if none */
	int64_t stable_round;	/* records of later rounds may still lack their markers */
	int gap_count;
	int64_t gaps[CURSOR_MAX_GAPS]; /* ascending */
} Cursor;

/* Consecutive positions, all of whose committed messages from start onwards are meant. */
typedef struct Span
{
	MessageAddress start;
	int64_t last_position;
	int64_t end_ordinal; /* exclusive; INT64_MAX unless the span is part of one position */
} Span;

extern const Cursor cursor_of_nothing;
extern const Cursor cursor_of_everything;

extern void cursor_copy(Cursor *to, const Cursor *from);
extern bool cursor_covers_position(const Cursor *cursor, int64_t position);
extern bool cursor_covers(const Cursor *cursor, MessageAddress address);

/* False if there is no room.  Room for the gap of cursor_cut() is always kept. */
extern bool cursor_add_gap(Cursor *cursor, int64_t position);
extern void cursor_remove_gap(Cursor *cursor, int64_t position);

/* Makes a covered position the partial one, with nothing done.  There must be none so far. */
extern void cursor_reopen(Cursor *cursor, int64_t position);

/* Forgets every position above the given one. */
extern void cursor_clip(Cursor *cursor, int64_t last_position);

/* The first span above position `after` that `to` covers and `from` does not. */
extern bool cursor_next_span(const Cursor *from, const Cursor *to, int64_t after, Span *span);

/* Shortens the step from `from` to `to` so that `next` is the first message left out. */
extern void cursor_cut(const Cursor *from, Cursor *to, MessageAddress next);

extern void cursor_encode(const Cursor *cursor, char text[CURSOR_TEXT_SIZE]);
extern bool cursor_decode(Bytes text, Cursor *cursor);

#endif

/*
 * The cursor says which messages have been dealt with: published, or moved to the held messages.
 *
 * Each committing transaction takes one position.  Positions become visible out of order, so the
 * cursor is a high-water mark plus the gaps below it that may still commit.  It *covers* every
 * position up to the mark that is not a gap.  For example, with the mark at 7 and a gap at 5, the
 * next round looks at position 5 and at those from 8 on.
 *
 * A transaction that is split over rounds is a gap too, and `partial` says how far it has got.
 */
#ifndef FORMAT_CURSOR_H
#define FORMAT_CURSOR_H

#include "base/bytes.h"

#define CURSOR_MAX_GAPS 1024
/* Below Kafka's default offset.metadata.max.bytes. */
#define CURSOR_TEXT_SIZE 4096
/* This still has room for a few dozen gaps. */
#define CURSOR_LEAST_TEXT_SIZE 256

#define MAX_POSITION (INT64_MAX / 2)

typedef struct MessageAddress
{
	int64_t position;
	int64_t ordinal; /* within the transaction, from 0 */
	int32_t chunk;	 /* a chunk at or before the message's start, to seek to */
} MessageAddress;

typedef struct Cursor
{
	uint64_t incarnation;	/* the run of the server that wrote this cursor */
	int64_t first_position; /* the first that it handed out */
	int64_t round;			/* rises by one with each round, even a failed one */
	int64_t holds;			/* how many messages were ever held */
	int64_t releases;		/* likewise; recovery undoes rows with higher numbers */
	int64_t hold_round;		/* the last round that changed either */
	int64_t high_water;
	MessageAddress partial; /* the next message of a split transaction; position 0 if none */
	int64_t stable_round;	/* records of later rounds may still lack their markers */
	int gap_count;
	int64_t gaps[CURSOR_MAX_GAPS]; /* ascending */
} Cursor;

/* The committed messages from `start` up to the end of `last_position`. */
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

/*
 * False if the cursor has no room for it, or its text might then need more than text_size bytes.
 * One place is always left free for cursor_cut().
 */
extern bool cursor_add_gap(Cursor *cursor, int64_t position, int text_size);
extern void cursor_remove_gap(Cursor *cursor, int64_t position);

/* Uncovers a position and makes it the partial one, so that it is sent first.  Needs no partial. */
extern void cursor_reopen(Cursor *cursor, int64_t position);

/* Forgets every position above the given one. */
extern void cursor_clip(Cursor *cursor, int64_t last_position);

/* The first span above position `after` that `to` covers and `from` does not. */
extern bool cursor_next_span(const Cursor *from, const Cursor *to, int64_t after, Span *span);

/* For a round that ends early: moves `to` back, so that `next` is the first message left out. */
extern void cursor_cut(const Cursor *from, Cursor *to, MessageAddress next);

extern void cursor_encode(const Cursor *cursor, char text[CURSOR_TEXT_SIZE]);
extern bool cursor_decode(Bytes text, Cursor *cursor);

#endif

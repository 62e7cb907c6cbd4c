/* One call that decides about held messages, for this folder's use. */
#ifndef OUTBOX_HELD_DECIDING_H
#define OUTBOX_HELD_DECIDING_H

#include "outbox/held/decisions.h"
#include "outbox/held/held.h"

typedef struct Deciding
{
	int producer;
	Decision decision;
	Relation table;
	int64 last_number;	/* the relay may still roll back the holds above, */
	int64 last_release; /* and likewise the releases */
	int64 count;
} Deciding;

/* The latest snapshot is the active one between these two.  The second returns the count. */
extern Deciding deciding_begin(int producer, Decision decision);
extern int64 deciding_finish(Deciding *deciding);

extern bool deciding_find(Deciding *deciding, RowScan *scan, const uint8 *id);
extern void deciding_seek_topic(Deciding *deciding, RowScan *scan, Bytes topic);

/* Makes those behind a former refusal pending again, unless an earlier one still holds them. */
extern void clear_errors_behind(Deciding *deciding, const HeldEntry *refused);

#endif

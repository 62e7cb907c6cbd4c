/* Finding the chunk of a message id, without an index entry for every transaction. */
#ifndef OUTBOX_LANDMARK_H
#define OUTBOX_LANDMARK_H

#include "outbox/ring.h"

/* A backend's transaction whose chunks are in the index of serials.  Zeroes for none. */
typedef struct Landmark
{
	int64 position;
	Oid table;
	Oid file; /* a truncation changes it */
} Landmark;

/* True if the transaction at this position has to be a landmark; `last` then names it. */
extern bool landmark_advance(Landmark *last, Relation chunks, int64 position, bool is_one_chunk);

/* The only chunk of the table that the message can start in; false if there is none. */
extern bool landmark_locate(Relation chunks, Snapshot snapshot, int64 serial,
							MessageAddress *start);

#endif

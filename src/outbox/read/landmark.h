/* Finding the chunk of a message id, without an index entry for every chunk. */
#ifndef OUTBOX_READ_LANDMARK_H
#define OUTBOX_READ_LANDMARK_H

#include "outbox/ring.h"

/* A chunk that is in the index of serials.  Zeroes for none. */
typedef struct Landmark
{
	MessageAddress address;
	Oid table;
	Oid file; /* a truncation changes it */
} Landmark;

/* True if the backend's next chunk has to be a landmark; `last` then names it. */
extern bool landmark_advance(Landmark *last, Relation chunks, MessageAddress address,
							 bool ends_transaction);

/* The only chunk of the table that the message can start in; false if there is none. */
extern bool landmark_locate(Relation chunks, Snapshot snapshot, int64 serial,
							MessageAddress *start);

#endif

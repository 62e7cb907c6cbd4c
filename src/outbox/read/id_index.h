/* Finding the chunk of a message id, without an index entry for every chunk. */
#ifndef OUTBOX_READ_ID_INDEX_H
#define OUTBOX_READ_ID_INDEX_H

#include "outbox/ring.h"

/* A chunk that is in the index of serials.  Zeroes for none. */
typedef struct IndexedChunk
{
	MessageAddress address;
	Oid table;
	Oid file; /* a truncation changes it */
} IndexedChunk;

/* True if the backend's next chunk needs an entry; `last` is then set to that chunk. */
extern bool id_index_needs_entry(IndexedChunk *last, Relation chunks, MessageAddress address,
								 bool ends_transaction);

/* The only chunk of the table that the message can start in; false if there is none. */
extern bool id_index_find(Relation chunks, Snapshot snapshot, int64 serial, MessageAddress *start);

#endif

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

/* Messages with consecutive serials that start in one chunk. */
typedef struct IdRun
{
	int64 first_serial;
	int32 length;
	int32 chunk;
} IdRun;

/* For a transaction of messages that were scheduled, whose serials are in no order. */
extern void id_index_add_runs(int producer, int segment, int64 position, const IdRun *runs,
							  int count);
extern bool id_index_find_run(Relation chunks, Snapshot snapshot, int64 serial,
							  MessageAddress *start);

#endif

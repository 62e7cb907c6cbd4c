/* One transaction's messages for one producer, until it commits. */
#ifndef OUTBOX_WRITE_SPOOL_H
#define OUTBOX_WRITE_SPOOL_H

#include "format/chunk.h"
#include "outbox/write/chunk_writer.h"

typedef struct Spool Spool;

typedef struct SpoolSize
{
	int64 bytes;
	int64 messages;
} SpoolSize;

/* Lives in TopTransactionContext, and spills to a temporary file. */
extern Spool *spool_create(void);

/* Of all the transaction's spools, before it commits.  An abort closes them by itself. */
extern void spools_close_files(void);

/* Gives the message an id, and copies it. */
extern void spool_append(Spool *spool, Message *message);

/* The copy keeps the id of the original. */
extern void spool_append_copy(Spool *spool, const Message *message);

/* NULL counts as empty. */
extern SpoolSize spool_size(const Spool *spool);

/* Goes back to an earlier size.  Cannot fail, so it is safe while a subtransaction aborts. */
extern void spool_truncate(Spool *spool, SpoolSize size);

/* Valid until the spool changes.  A chunk that is in the temporary file is read into `spare`. */
extern const StagedChunk *spool_chunk(Spool *spool, int32 number, StagedChunk *spare);

/*
 * Inserts the chunks, given the header of the first.  `last_indexed` is this backend's latest entry
 * in the index of ids, and is updated.  If it is NULL, the messages cannot be found by id.
 */
extern void spool_store(Spool *spool, int producer, int segment, int64 position, ChunkHeader header,
						IndexedChunk *last_indexed);

/* The serial that this backend's next message id will have. */
extern int64 spool_next_serial(void);

#endif

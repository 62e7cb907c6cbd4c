/* Reads stored messages straight from the heap pages. */
#ifndef OUTBOX_READ_READER_H
#define OUTBOX_READ_READER_H

#include "outbox/discard/ranges.h"

typedef struct Reader
{
	Ring *ring;
	Snapshot snapshot;
	Span span;
	bool is_in_first_position;
	ChunkScan chunks;
	RangeScan discarded; /* begins at the first message that is read */
	ChunkDecoder decoder;
	MemoryContextCallback cleanup;
} Reader;

/* Lives as long as the current memory context. */
extern Reader *reader_create(void);

extern void reader_seek(Reader *reader, Ring *ring, Snapshot snapshot, const Span *span);

/* NULL at the end of the span.  Skips discarded messages.  One is valid until the next call. */
extern const StoredMessage *reader_next(Reader *reader);

/* Seeks to the message with this id and returns it, or NULL. */
extern const StoredMessage *reader_find(Reader *reader, Ring *ring, Snapshot snapshot,
										const uint8 *id);

/* The reader may seek again afterwards. */
extern void reader_end(Reader *reader);

#endif

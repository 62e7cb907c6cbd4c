/* Stores one transaction's chunks as rows. */
#ifndef OUTBOX_WRITE_CHUNK_WRITER_H
#define OUTBOX_WRITE_CHUNK_WRITER_H

#include "outbox/read/id_index.h"

/* A chunk's row fills one heap page, and is never toasted. */
#define CHUNK_ROW_OVERHEAD (MAXALIGN(SizeofHeapTupleHeader + 1) + 8 + 8 + 4 + 4 + VARHDRSZ)
#define PAYLOAD_SIZE ((int) (MaxHeapTupleSize - CHUNK_ROW_OVERHEAD - CHUNK_HEADER_MAX_SIZE))

typedef struct StagedChunk
{
	int64 first_ordinal; /* how many messages start in earlier chunks */
	int64 first_serial;	 /* no message that starts here has a lower one */
	int32 carried;		 /* leading bytes that belong to one of the earlier messages */
	char payload[PAYLOAD_SIZE];
} StagedChunk;

typedef struct ChunkWriter
{
	Relation table;
	int64 position;
	ChunkHeader header;			/* as the first chunk has it, with the transaction's size */
	IndexedChunk *last_indexed; /* NULL if the messages need not be found by id */
} ChunkWriter;

/* Every chunk but the last is full. */
static inline int32
chunks_for(int64 bytes)
{
	return (int32) ((bytes + PAYLOAD_SIZE - 1) / PAYLOAD_SIZE);
}

/* Turns the transaction's header into this chunk's, and returns the payload. */
extern Bytes chunk_describe(ChunkHeader *header, int32 number, const StagedChunk *chunk);

extern void chunk_write(ChunkWriter *writer, int32 number, const StagedChunk *chunk);

#endif

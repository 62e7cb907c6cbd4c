/* Encodes staged chunks as if for storing, so that the one decoder can read them. */
#include "postgres.h"

#include "format/message_id.h"
#include "outbox/read/staged.h"
#include "outbox/write/stage.h"

struct StagedReader
{
	Spool *spool;
	ChunkHeader header;
	int32 next_chunk;
	ChunkDecoder decoder;
	MemoryContextCallback cleanup;
	StagedChunk spare;
	PGAlignedBlock encoded;
};

static void
free_decoder(void *decoder)
{
	chunk_decoder_free(decoder);
}

StagedReader *
staged_open(int producer)
{
	Spool *spool = stage_spool(producer);

	if (spool == NULL || spool_size(spool).messages == 0)
		return NULL;

	StagedReader *reader = palloc0(sizeof(StagedReader));

	reader->spool = spool;
	reader->header.bytes = spool_size(spool).bytes;
	reader->cleanup = (MemoryContextCallback){.func = free_decoder, .arg = &reader->decoder};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &reader->cleanup);
	return reader;
}

void
staged_rewind(StagedReader *reader)
{
	chunk_decoder_reset(&reader->decoder);
	reader->next_chunk = 0;
}

static bool
feed_decoder(StagedReader *reader)
{
	int32 number = reader->next_chunk++;
	Bytes payload =
		chunk_describe(&reader->header, number, spool_chunk(reader->spool, number, &reader->spare));
	int32 size = (int32) chunk_encode(&reader->header, payload, reader->encoded.data);

	return chunk_decoder_feed(&reader->decoder, FIRST_WRITER_POSITION, number,
							  (Bytes){reader->encoded.data, size});
}

const Message *
staged_next(StagedReader *reader)
{
	ChunkResult result;

	while ((result = chunk_decoder_next(&reader->decoder)) != CHUNK_MESSAGE)
	{
		if (result == CHUNK_EXHAUSTED && reader->next_chunk == chunks_for(reader->header.bytes))
			return NULL;
		if (result == CHUNK_CORRUPT || !feed_decoder(reader))
			elog(ERROR, "staged messages are corrupt");
	}
	return &reader->decoder.current.message;
}

/* Serials rise, so the message starts in the last chunk whose first serial is not above its own. */
const Message *
staged_find(StagedReader *reader, const uint8 *id)
{
	int64 serial = message_id_serial(id);
	int32 end = chunks_for(reader->header.bytes);
	const Message *message;

	if (!stage_contains(id))
		return NULL;
	staged_rewind(reader);
	while (end - reader->next_chunk > 1)
	{
		int32 middle = reader->next_chunk + (end - reader->next_chunk) / 2;

		if (spool_chunk(reader->spool, middle, &reader->spare)->first_serial <= serial)
			reader->next_chunk = middle;
		else
			end = middle;
	}
	while ((message = staged_next(reader)) && message_id_serial(message->id) < serial)
		continue;
	return message && memcmp(message->id, id, MESSAGE_ID_SIZE) == 0 ? message : NULL;
}

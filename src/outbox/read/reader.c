/* Reads stored messages straight from the heap pages. */
#include "postgres.h"

#include "base/host.h"
#include "outbox/read/id_index.h"
#include "format/message_id.h"
#include "outbox/gateway.h"
#include "outbox/read/reader.h"

static void
free_decoder(void *decoder)
{
	chunk_decoder_free(decoder);
}

Reader *
reader_create(void)
{
	Reader *reader = palloc0(sizeof(Reader));

	reader->cleanup = (MemoryContextCallback){.func = free_decoder, .arg = &reader->decoder};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &reader->cleanup);
	return reader;
}

void
reader_seek(Reader *reader, Ring *ring, Snapshot snapshot, const Span *span)
{
	host_assert(span->start.chunk >= 0 && span->start.position <= span->last_position);
	reader->ring = ring;
	reader->snapshot = snapshot;
	reader->span = *span;
	reader->is_in_first_position = span->start.chunk > 0;
	chunk_decoder_reset(&reader->decoder);
	rows_end(&reader->discarded.rows);
	reader->discarded.range.position = 0;
	chunk_scan_begin(&reader->chunks, ring, snapshot, span->start.position,
					 reader->is_in_first_position ? span->start.position : span->last_position,
					 span->start.chunk);
}

/* A span that starts inside a transaction needs one scan for that, and one for the rest. */
static bool
next_chunk(Reader *reader)
{
	if (chunk_scan_next(&reader->chunks))
		return true;
	if (!reader->is_in_first_position || reader->span.start.position == reader->span.last_position)
		return false;
	reader->is_in_first_position = false;
	chunk_scan_begin(&reader->chunks, reader->ring, reader->snapshot,
					 reader->span.start.position + 1, reader->span.last_position, 0);
	return chunk_scan_next(&reader->chunks);
}

/* False at the end of the span.  Raises an error if a chunk is missing or corrupt. */
static bool
feed_decoder(Reader *reader)
{
	ChunkDecoder *decoder = &reader->decoder;
	const ChunkScan *chunks = &reader->chunks;
	bool has_chunk = next_chunk(reader);

	if (decoder->expects_chunk && (!has_chunk || chunks->position != decoder->next.position))
		report_corrupt_chunk(decoder->next.position, decoder->next.chunk + 1);
	if (!has_chunk)
		return false;

	int32 expected = decoder->expects_chunk							   ? decoder->next.chunk + 1
					 : chunks->position == reader->span.start.position ? reader->span.start.chunk
																	   : 0;

	if (chunks->number != expected ||
		!chunk_decoder_feed(decoder, chunks->position, chunks->number, chunks->data))
		report_corrupt_chunk(chunks->position, expected);
	return true;
}

static inline bool
is_discarded(Reader *reader, MessageAddress address)
{
	if (likely(address.position < reader->discarded.range.position))
		return false;
	if (reader->discarded.range.position == 0)
		ranges_begin(&reader->discarded, reader->ring, reader->snapshot, address);
	return ranges_contain(&reader->discarded, address);
}

const StoredMessage *
reader_next(Reader *reader)
{
	const StoredMessage *stored = &reader->decoder.current;

	for (;;)
	{
		ChunkResult result = chunk_decoder_next(&reader->decoder);

		if (result == CHUNK_CORRUPT)
			report_corrupt_chunk(reader->chunks.position, reader->chunks.number);
		else if (result == CHUNK_EXHAUSTED)
		{
			if (!feed_decoder(reader))
				return NULL;
		}
		else if (stored->address.ordinal >= reader->span.end_ordinal)
			return NULL;
		else if ((stored->address.position > reader->span.start.position ||
				  stored->address.ordinal >= reader->span.start.ordinal) &&
				 !is_discarded(reader, stored->address))
			return stored;
	}
}

static const StoredMessage *
find_in_chunk(Reader *reader, Ring *ring, Snapshot snapshot, MessageAddress start, const uint8 *id)
{
	const StoredMessage *stored;

	reader_seek(reader, ring, snapshot, &(Span){start, start.position, INT64_MAX});
	while ((stored = reader_next(reader)) && stored->address.chunk == start.chunk)
		if (memcmp(stored->message.id, id, MESSAGE_ID_SIZE) == 0)
			return stored;
	return NULL;
}

const StoredMessage *
reader_find(Reader *reader, Ring *ring, Snapshot snapshot, const uint8 *id)
{
	int64 serial = message_id_serial(id);
	const StoredMessage *stored = NULL;
	MessageAddress start;

	for (int segment = 0; segment < RING_SIZE && stored == NULL; segment++)
		if (id_index_find(ring->chunks[segment], snapshot, serial, &start))
			stored = find_in_chunk(reader, ring, snapshot, start, id);
	for (int segment = 0; segment < RING_SIZE && stored == NULL; segment++)
		if (id_index_find_run(ring->chunks[segment], snapshot, serial, &start))
			stored = find_in_chunk(reader, ring, snapshot, start, id);
	if (stored || !stored_source_read(ring->producer, &(StoredSource){0}))
		return stored;

	/* The ids that a gateway pulls are random, so the index is of no help. */
	reader_seek(reader, ring, snapshot, &(Span){{FIRST_WRITER_POSITION}, MAX_POSITION, INT64_MAX});
	do
		stored = reader_next(reader);
	while (stored && memcmp(stored->message.id, id, MESSAGE_ID_SIZE) != 0);
	return stored;
}

void
reader_end(Reader *reader)
{
	chunk_scan_end(&reader->chunks);
	rows_end(&reader->discarded.rows);
}

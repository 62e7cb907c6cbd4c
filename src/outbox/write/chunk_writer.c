/* Stores one transaction's chunks as rows, compressed where that pays. */
#include "postgres.h"

#include "base/host.h"
#include "pg/compat.h"
#include "outbox/write/chunk_writer.h"
#include "outbox/write/pages.h"

StaticAssertDecl(PAYLOAD_SIZE <= CHUNK_PAYLOAD_MAX_SIZE, "a decoder has room for any payload");

/*
 * Compression pays only if it halves a chunk.  A try that fails is wasted time, so after one the
 * next chunks are stored without trying.
 */
#define MIN_PAYLOAD_TO_COMPRESS 2048
#define CHUNKS_TO_SKIP_AFTER_FAILURE 64

static void
encode(ChunkHeader *header, Bytes payload, bytea *data)
{
	static int until_next_try;
	bool tries = payload.len >= MIN_PAYLOAD_TO_COMPRESS && until_next_try-- == 0;

	header->is_compressed = tries;
	SET_VARSIZE(data, VARHDRSZ + chunk_encode(header, payload, VARDATA(data)));
	if (tries)
		until_next_try = header->is_compressed ? 0 : CHUNKS_TO_SKIP_AFTER_FAILURE;
}

Bytes
chunk_describe(ChunkHeader *header, int32 number, const StagedChunk *chunk)
{
	int64 left = header->bytes - (int64) number * PAYLOAD_SIZE;

	host_assert(left > 0);
	header->is_first = number == 0;
	header->is_last = left <= PAYLOAD_SIZE;
	header->first_ordinal = chunk->first_ordinal;
	header->carried = chunk->carried;
	return (Bytes){chunk->payload, (int32) Min(left, PAYLOAD_SIZE)};
}

void
chunk_write(ChunkWriter *writer, int32 number, const StagedChunk *chunk)
{
	ChunkHeader *header = &writer->header;
	MessageAddress address = {.position = writer->position, .chunk = number};
	Bytes payload = chunk_describe(header, number, chunk);
	PGAlignedBlock data;

	host_assert(chunk->carried <= payload.len && (number > 0 || chunk->carried == 0));
	encode(header, payload, (bytea *) data.data);

	/* A chunk that only continues a long message has no serial to be found by. */
	bool has_serial = writer->last_indexed && chunk->carried < payload.len;
	bool is_indexed = has_serial && id_index_needs_entry(writer->last_indexed, writer->table,
														 address, header->is_last);

	pages_make_room(writer->table, CHUNK_ROW_OVERHEAD + VARSIZE_ANY_EXHDR(data.data),
					chunks_for(header->bytes) - number);
	rows_append(writer->table,
				&(Row){.values = {Int64GetDatum(address.position),
								  Int64GetDatum(chunk->first_serial), Int32GetDatum(number),
								  BoolGetDatum(is_indexed), PointerGetDatum(data.data)},
					   .nulls = {[CHUNK_FIRST_SERIAL] = !has_serial}},
				is_indexed);
}

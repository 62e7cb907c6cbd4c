/* Encodes staged chunks as if for storing, so that the one decoder can read them. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "format/message_id.h"
#include "outbox/read/staged.h"
#include "outbox/write/stage.h"

enum
{
	IMMEDIATE,
	SCHEDULED,
	SPOOLS
};

struct StagedReader
{
	Spool *spools[SPOOLS];
	int64 bytes[SPOOLS];
	int current;
	int32 next_chunk;
	Message scheduled;
	int64 deliver_us;
	ChunkDecoder decoder;
	MemoryContextCallback cleanup;
	StagedChunk spare;
	PGAlignedBlock encoded;
};

typedef struct Cancellation
{
	int64 serial;
	TransactionId by; /* stops being current if that subtransaction rolls back */
} Cancellation;

static HTAB *cancellations; /* in TopTransactionContext */

static void
free_decoder(void *decoder)
{
	chunk_decoder_free(decoder);
}

static StagedReader *
open_spools(Spool *immediate, Spool *scheduled)
{
	if (spool_size(immediate).bytes + spool_size(scheduled).bytes == 0)
		return NULL;

	StagedReader *reader = palloc0(sizeof(StagedReader));

	reader->spools[IMMEDIATE] = immediate;
	reader->spools[SCHEDULED] = scheduled;
	for (int i = 0; i < SPOOLS; i++)
		reader->bytes[i] = spool_size(reader->spools[i]).bytes;
	reader->cleanup = (MemoryContextCallback){.func = free_decoder, .arg = &reader->decoder};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &reader->cleanup);
	return reader;
}

StagedReader *
staged_open(int producer)
{
	return open_spools(stage_spool(producer), stage_scheduled_spool(producer));
}

StagedReader *
staged_open_scheduled(int producer)
{
	return open_spools(NULL, stage_scheduled_spool(producer));
}

static void
start_spool(StagedReader *reader, int spool)
{
	chunk_decoder_reset(&reader->decoder);
	reader->current = spool;
	reader->next_chunk = 0;
}

void
staged_rewind(StagedReader *reader)
{
	start_spool(reader, IMMEDIATE);
}

static const StagedChunk *
chunk_at(StagedReader *reader, int32 number)
{
	return spool_chunk(reader->spools[reader->current], number, &reader->spare);
}

static bool
feed_decoder(StagedReader *reader)
{
	ChunkHeader header = {.bytes = reader->bytes[reader->current]};
	int32 number = reader->next_chunk++;
	Bytes payload = chunk_describe(&header, number, chunk_at(reader, number));
	int32 size = (int32) chunk_encode(&header, payload, reader->encoded.data);

	return chunk_decoder_feed(&reader->decoder, FIRST_WRITER_POSITION, number,
							  (Bytes){reader->encoded.data, size});
}

static const Message *
next_in_spool(StagedReader *reader)
{
	ChunkResult result;

	while ((result = chunk_decoder_next(&reader->decoder)) != CHUNK_MESSAGE)
	{
		if (result == CHUNK_EXHAUSTED &&
			reader->next_chunk == chunks_for(reader->bytes[reader->current]))
			return NULL;
		if (result == CHUNK_CORRUPT || !feed_decoder(reader))
			elog(ERROR, "staged messages are corrupt");
	}
	if (reader->current == IMMEDIATE)
		return &reader->decoder.current.message;

	/* stage_scheduled() has put the time there. */
	reader->scheduled = reader->decoder.current.message;
	host_assert(reader->scheduled.defect.len == sizeof(int64));
	memcpy(&reader->deliver_us, reader->scheduled.defect.data, sizeof(int64));
	reader->scheduled.defect = NULL_BYTES;
	return &reader->scheduled;
}

static bool
is_cancelled(const Message *message)
{
	int64 serial = message_id_serial(message->id);
	const Cancellation *entry =
		cancellations ? hash_search(cancellations, &serial, HASH_FIND, NULL) : NULL;

	return entry && TransactionIdIsCurrentTransactionId(entry->by);
}

const Message *
staged_next(StagedReader *reader)
{
	for (;;)
	{
		const Message *message = next_in_spool(reader);

		if (message == NULL && reader->current == IMMEDIATE)
			start_spool(reader, SCHEDULED);
		else if (message == NULL || !is_cancelled(message))
			return message;
	}
}

int64
staged_deliver_us(const StagedReader *reader)
{
	return reader->deliver_us;
}

/* Serials rise, so the message starts in the last chunk whose first serial is not above its own. */
static const Message *
find_in_spool(StagedReader *reader, int spool, const uint8 *id)
{
	int64 serial = message_id_serial(id);
	int32 end = chunks_for(reader->bytes[spool]);
	const Message *message;

	start_spool(reader, spool);
	while (end - reader->next_chunk > 1)
	{
		int32 middle = reader->next_chunk + (end - reader->next_chunk) / 2;

		if (chunk_at(reader, middle)->first_serial <= serial)
			reader->next_chunk = middle;
		else
			end = middle;
	}
	while ((message = next_in_spool(reader)) && message_id_serial(message->id) < serial)
		continue;
	return message && memcmp(message->id, id, MESSAGE_ID_SIZE) == 0 ? message : NULL;
}

const Message *
staged_find(StagedReader *reader, const uint8 *id)
{
	const Message *message = NULL;

	for (int spool = 0; spool < SPOOLS && message == NULL && stage_contains(id); spool++)
		message = find_in_spool(reader, spool, id);
	return message && !is_cancelled(message) ? message : NULL;
}

static void
forget_cancellations(void *argument)
{
	cancellations = NULL;
}

bool
staged_cancel(int producer, const uint8 *id)
{
	static MemoryContextCallback at_end = {.func = forget_cancellations};
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(Cancellation), .hcxt = TopTransactionContext};
	StagedReader *reader = stage_contains(id) ? staged_open_scheduled(producer) : NULL;
	int64 serial = message_id_serial(id);

	if (reader == NULL || staged_find(reader, id) == NULL)
		return false;
	if (cancellations == NULL)
	{
		cancellations = hash_create("kproducer cancellations", 16, &control,
									HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	}

	TransactionId xid = GetCurrentTransactionId();

	((Cancellation *) hash_search(cancellations, &serial, HASH_ENTER, NULL))->by = xid;
	return true;
}

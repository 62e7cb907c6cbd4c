/*
 * A spool holds one transaction's messages for one producer, already cut into the chunks that will
 * be stored.  The newest chunks are in memory, and any older ones in a temporary file.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "base/host.h"
#include "outbox/write/spool.h"
#include "format/message_id.h"
#include "pg/unix_time.h"

/* 32 MB, or 4 MB in test builds, so that tests reach the temporary file sooner. */
#ifdef KPRODUCER_TESTING
#define MAX_CHUNKS_IN_MEMORY 512
#else
#define MAX_CHUNKS_IN_MEMORY 4096
#endif

/* Memory for this many chunks is kept from one transaction to the next, which saves page faults. */
#define REUSED_CHUNKS 128

struct Spool
{
	SpoolSize end;
	char *write_at; /* the free part of the last chunk; both NULL after a truncation */
	char *write_limit;
	Predecessor last; /* the previous message, if it began in the last chunk */
	File file;		  /* holds the chunks before first_chunk; -1 until there are any */
	int64 first_chunk;
	MemoryContextCallback at_end;
	List *chunks; /* from first_chunk on */
};

static StagedChunk *reused_chunks[REUSED_CHUNKS];
static int reused_chunks_in_use;
static List *open_files;
static uint64 random_bits;
static int64 next_serial;

int64
spool_next_serial(void)
{
	if (unlikely(next_serial == 0))
	{
		uint64 random[2];

		if (!pg_strong_random(random, sizeof(random)))
			elog(ERROR, "could not generate a random number");
		random_bits = random[0] & 0xfff;
		next_serial = (int64) (random[1] >> 3) + 1; /* 61 bits, so it never outgrows 62 */
	}
	return next_serial;
}

/* A backend's ids rise, even if the clock steps back a little. */
static void
assign_id(uint8 *id)
{
	static int64 time_us;
	uint64 serial = spool_next_serial();

	time_us = steady_time_us(time_us, unix_now_us());
	next_serial++;
	message_id_set_half(id, (uint64) (time_us / 1000) << 16 | 0x7000 | random_bits);
	message_id_set_half(id + 8, UINT64CONST(1) << 63 | serial);
}

static StagedChunk *
allocate_chunk(void)
{
	if (reused_chunks_in_use == REUSED_CHUNKS)
		return MemoryContextAlloc(TopTransactionContext, sizeof(StagedChunk));
	if (reused_chunks[reused_chunks_in_use] == NULL)
		reused_chunks[reused_chunks_in_use] =
			MemoryContextAlloc(TopMemoryContext, sizeof(StagedChunk));
	return reused_chunks[reused_chunks_in_use++];
}

static void
add_chunk(Spool *spool)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	spool->chunks = lappend(spool->chunks, allocate_chunk());
	MemoryContextSwitchTo(caller);
}

static StagedChunk *
chunk_in_memory(const Spool *spool, int64 number)
{
	host_assert(number >= spool->first_chunk);
	host_assert(number - spool->first_chunk < list_length(spool->chunks));
	return list_nth(spool->chunks, (int) (number - spool->first_chunk));
}

static void
at_transaction_end(void *argument)
{
	reused_chunks_in_use = 0;
	open_files = NIL;
}

Spool *
spool_create(void)
{
	Spool *spool = MemoryContextAllocZero(TopTransactionContext, sizeof(Spool));

	spool->file = -1;
	spool->at_end.func = at_transaction_end;
	MemoryContextRegisterResetCallback(TopTransactionContext, &spool->at_end);
	return spool;
}

void
spools_close_files(void)
{
	for (; open_files != NIL; open_files = list_delete_last(open_files))
		FileClose(llast_int(open_files));
}

static void
transfer_chunk(Spool *spool, StagedChunk *chunk, int64 number, bool write)
{
	off_t offset = (off_t) number * (off_t) sizeof(StagedChunk);

	host_assert(spool->file >= 0);
	errno = 0;
	if ((write ? FileWrite(spool->file, (char *) chunk, sizeof(StagedChunk), offset,
						   WAIT_EVENT_BUFFILE_WRITE)
			   : FileRead(spool->file, (char *) chunk, sizeof(StagedChunk), offset,
						  WAIT_EVENT_BUFFILE_READ)) != sizeof(StagedChunk))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not stage messages in temporary file \"%s\": %m",
					   FilePathName(spool->file)));
}

static void
spill(Spool *spool)
{
	if (spool->file < 0)
	{
		ResourceOwner owner = CurrentResourceOwner;

		/* The file must outlive the statement.  After an error, PostgreSQL restores the owner. */
		PrepareTempTablespaces();
		CurrentResourceOwner = TopTransactionResourceOwner;
		spool->file = OpenTemporaryFile(false);
		CurrentResourceOwner = owner;

		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		open_files = lappend_int(open_files, spool->file);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < MAX_CHUNKS_IN_MEMORY; i++)
		transfer_chunk(spool, list_nth(spool->chunks, i), spool->first_chunk + i, true);
	spool->first_chunk += MAX_CHUNKS_IN_MEMORY;
}

/*
 * Points write_at to the end of the spool, starting a chunk or reading one back if need be.  If a
 * message is partly written, `carried` is the size of its rest.  `serial` is that of the next one.
 */
static void
open_last_chunk(Spool *spool, int64 carried, int64 serial)
{
	int64 number = spool->end.bytes / PAYLOAD_SIZE;
	int used = (int) (spool->end.bytes % PAYLOAD_SIZE);

	CHECK_FOR_INTERRUPTS();
	if (number < spool->first_chunk)
	{
		transfer_chunk(spool, linitial(spool->chunks), number, false);
		spool->first_chunk = number;
	}
	else if (number == spool->first_chunk + MAX_CHUNKS_IN_MEMORY)
		spill(spool);
	if (number - spool->first_chunk == list_length(spool->chunks))
		add_chunk(spool);

	StagedChunk *chunk = chunk_in_memory(spool, number);

	host_assert(used == 0 || carried == 0);
	if (used == 0)
	{
		chunk->first_ordinal = spool->end.messages;
		chunk->first_serial = serial;
		chunk->carried = (int32) Min(carried, PAYLOAD_SIZE);
	}
	spool->write_at = chunk->payload + used;
	spool->write_limit = chunk->payload + PAYLOAD_SIZE;
	spool->last.topic_len = 0;
}

static void
write_parts(Spool *spool, const Bytes *parts, int count)
{
	int64 remaining = 0;

	for (int i = 0; i < count; i++)
		remaining += Max(parts[i].len, 0);

	for (int i = 0; i < count; i++)
	{
		for (Bytes rest = parts[i]; rest.len > 0;)
		{
			if (spool->write_at == spool->write_limit)
				open_last_chunk(spool, remaining, next_serial);

			int32 len = (int32) Min(rest.len, spool->write_limit - spool->write_at);

			memcpy(spool->write_at, rest.data, len);
			spool->write_at += len;
			spool->end.bytes += len;
			remaining -= len;
			rest = (Bytes){rest.data + len, rest.len - len};
		}
	}
}

void
spool_append_copy(Spool *spool, const Message *message)
{
	char prefix[MESSAGE_PREFIX_MAX_SIZE];

	if (spool->write_at == spool->write_limit)
		open_last_chunk(spool, 0, message_id_serial(message->id));

	Bytes parts[] = {{prefix, (int32) message_encode_prefix(message, &spool->last, prefix)},
					 message->key,
					 message->value,
					 message->headers,
					 message->defect};

	spool->end.messages++;
	write_parts(spool, parts, lengthof(parts));
}

void
spool_append(Spool *spool, Message *message)
{
	assign_id(message->id);
	spool_append_copy(spool, message);
}

SpoolSize
spool_size(const Spool *spool)
{
	return spool ? spool->end : (SpoolSize){0};
}

void
spool_truncate(Spool *spool, SpoolSize size)
{
	host_assert(size.bytes <= spool->end.bytes && size.messages <= spool->end.messages);
	spool->end = size;
	spool->write_at = spool->write_limit = NULL;
}

const StagedChunk *
spool_chunk(Spool *spool, int32 number, StagedChunk *spare)
{
	CHECK_FOR_INTERRUPTS();
	if (number >= spool->first_chunk)
		return chunk_in_memory(spool, number);
	transfer_chunk(spool, spare, number, false);
	return spare;
}

void
spool_store(Spool *spool, int producer, int segment, int64 position, ChunkHeader header,
			IndexedChunk *last_indexed)
{
	ChunkWriter writer = {ring_open_table(RING_CHUNKS, producer, segment, RowExclusiveLock),
						  position, header, last_indexed};
	StagedChunk spare;

	for (int32 number = 0; number < chunks_for(spool->end.bytes); number++)
		chunk_write(&writer, number, spool_chunk(spool, number, &spare));
	table_close(writer.table, NoLock);
}

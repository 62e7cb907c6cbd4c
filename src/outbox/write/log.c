/* One transaction's messages for one producer, laid out as the chunks that they will be. */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "outbox/write/log.h"
#include "format/message_id.h"
#include "pg/unix_time.h"

/* 32 MB.  Tests reach a lower limit sooner. */
#ifdef KPRODUCER_TESTING
#define MAX_PAGES_IN_MEMORY 512
#else
#define MAX_PAGES_IN_MEMORY 4096
#endif

/* Memory that goes back to the kernel after each transaction costs page faults in the next. */
#define KEPT_PAGES 128

struct MessageLog
{
	LogMark end;
	char *write_at; /* both NULL if the last page has to be looked for */
	char *write_limit;
	Predecessor last; /* none, unless the last message began in the last page */
	File file;		  /* holds the pages before first_page; -1 until there are any */
	int64 first_page;
	MemoryContextCallback at_end;
	List *pages; /* from first_page on */
};

static StagedChunk *kept_pages[KEPT_PAGES];
static int kept_pages_in_use;
static List *open_files;
static uint64 random_bits;
static int64 next_serial;

int64
log_next_serial(void)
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
	uint64 serial = log_next_serial();

	time_us = steady_time_us(time_us, unix_now_us());
	next_serial++;
	message_id_set_half(id, (uint64) (time_us / 1000) << 16 | 0x7000 | random_bits);
	message_id_set_half(id + 8, UINT64CONST(1) << 63 | serial);
}

static StagedChunk *
allocate_page(void)
{
	if (kept_pages_in_use == KEPT_PAGES)
		return MemoryContextAlloc(TopTransactionContext, sizeof(StagedChunk));
	if (kept_pages[kept_pages_in_use] == NULL)
		kept_pages[kept_pages_in_use] = MemoryContextAlloc(TopMemoryContext, sizeof(StagedChunk));
	return kept_pages[kept_pages_in_use++];
}

static void
add_page(MessageLog *log)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	log->pages = lappend(log->pages, allocate_page());
	MemoryContextSwitchTo(caller);
}

static StagedChunk *
page_in_memory(const MessageLog *log, int64 number)
{
	return list_nth(log->pages, (int) (number - log->first_page));
}

static void
release_pages(void *argument)
{
	kept_pages_in_use = 0;
	open_files = NIL;
}

MessageLog *
log_create(void)
{
	MessageLog *log = MemoryContextAllocZero(TopTransactionContext, sizeof(MessageLog));

	log->file = -1;
	log->at_end.func = release_pages;
	MemoryContextRegisterResetCallback(TopTransactionContext, &log->at_end);
	return log;
}

void
logs_close_files(void)
{
	for (; open_files != NIL; open_files = list_delete_last(open_files))
		FileClose(llast_int(open_files));
}

static void
transfer_page(MessageLog *log, StagedChunk *page, int64 number, bool write)
{
	off_t offset = (off_t) number * (off_t) sizeof(StagedChunk);

	errno = 0;
	if ((write ? FileWrite(log->file, (char *) page, sizeof(StagedChunk), offset,
						   WAIT_EVENT_BUFFILE_WRITE)
			   : FileRead(log->file, (char *) page, sizeof(StagedChunk), offset,
						  WAIT_EVENT_BUFFILE_READ)) != sizeof(StagedChunk))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not stage messages in temporary file \"%s\": %m",
					   FilePathName(log->file)));
}

static void
spill(MessageLog *log)
{
	if (log->file < 0)
	{
		ResourceOwner owner = CurrentResourceOwner;

		/* The file must outlive the statement.  An error resets the owner by itself. */
		PrepareTempTablespaces();
		CurrentResourceOwner = TopTransactionResourceOwner;
		log->file = OpenTemporaryFile(false);
		CurrentResourceOwner = owner;

		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		open_files = lappend_int(open_files, log->file);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < MAX_PAGES_IN_MEMORY; i++)
		transfer_page(log, list_nth(log->pages, i), log->first_page + i, true);
	log->first_page += MAX_PAGES_IN_MEMORY;
}

/* Makes room at the end, for a message of which `carried` bytes are still to come. */
static void
find_room(MessageLog *log, int64 carried, int64 serial)
{
	int64 number = log->end.bytes / PAYLOAD_SIZE;
	int used = (int) (log->end.bytes % PAYLOAD_SIZE);

	CHECK_FOR_INTERRUPTS();
	if (number < log->first_page)
	{
		transfer_page(log, linitial(log->pages), number, false);
		log->first_page = number;
	}
	else if (number == log->first_page + MAX_PAGES_IN_MEMORY)
		spill(log);
	if (number - log->first_page == list_length(log->pages))
		add_page(log);

	StagedChunk *page = page_in_memory(log, number);

	if (used == 0)
	{
		page->first_ordinal = log->end.messages;
		page->first_serial = serial;
		page->carried = (int32) Min(carried, PAYLOAD_SIZE);
	}
	log->write_at = page->payload + used;
	log->write_limit = page->payload + PAYLOAD_SIZE;
	log->last.topic_len = 0;
}

static void
write_parts(MessageLog *log, const Bytes *parts, int count)
{
	int64 remaining = 0;

	for (int i = 0; i < count; i++)
		remaining += Max(parts[i].len, 0);

	for (int i = 0; i < count; i++)
	{
		for (Bytes rest = parts[i]; rest.len > 0;)
		{
			if (log->write_at == log->write_limit)
				find_room(log, remaining, next_serial);

			int32 len = (int32) Min(rest.len, log->write_limit - log->write_at);

			memcpy(log->write_at, rest.data, len);
			log->write_at += len;
			log->end.bytes += len;
			remaining -= len;
			rest = (Bytes){rest.data + len, rest.len - len};
		}
	}
}

void
log_append_copy(MessageLog *log, const Message *message)
{
	char prefix[MESSAGE_PREFIX_MAX_SIZE];

	if (log->write_at == log->write_limit)
		find_room(log, 0, message_id_serial(message->id));

	Bytes parts[] = {{prefix, (int32) message_encode_prefix(message, &log->last, prefix)},
					 message->key,
					 message->value,
					 message->headers,
					 message->defect};

	log->end.messages++;
	write_parts(log, parts, lengthof(parts));
}

void
log_append(MessageLog *log, Message *message)
{
	assign_id(message->id);
	log_append_copy(log, message);
}

LogMark
log_mark(const MessageLog *log)
{
	return log->end;
}

void
log_cut_back(MessageLog *log, LogMark mark)
{
	log->end = mark;
	log->write_at = log->write_limit = NULL;
}

const StagedChunk *
log_chunk(MessageLog *log, int32 number, StagedChunk *spare)
{
	CHECK_FOR_INTERRUPTS();
	if (number >= log->first_page)
		return page_in_memory(log, number);
	transfer_page(log, spare, number, false);
	return spare;
}

void
log_store(MessageLog *log, int producer, int segment, int64 position, ChunkHeader header,
		  Landmark *landmark)
{
	ChunkWriter writer = {ring_open_table(RING_CHUNKS, producer, segment, RowExclusiveLock),
						  position, header, landmark};
	StagedChunk spare;

	for (int32 number = 0; number < chunks_for(log->end.bytes); number++)
		chunk_write(&writer, number, log_chunk(log, number, &spare));
	table_close(writer.table, NoLock);
}

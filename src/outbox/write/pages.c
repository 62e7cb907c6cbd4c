/*
 * heap_insert() grows a table by writing one page of zeroes to its file, which is a third of the
 * cost of storing a chunk.  Reserving the space for many pages costs about as much as writing a
 * few.
 */
#include "postgres.h"

#include <fcntl.h>

#include "access/htup_details.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"

#include "pg/compat.h"
#include "outbox/write/pages.h"

#define FEWEST_AT_ONCE 4
#define MOST_AT_ONCE 64

/* A backend that has filled pages will likely fill more, but leaves them empty if it does not. */
#define USED_PER_PAGE_ON_TRUST 4
#define MOST_ON_TRUST 16

/* Some file systems cannot reserve space, and a try costs more than a page. */
#define TURNS_BETWEEN_VAIN_TRIES 64

#define PAGE_ROOM (BLCKSZ - SizeOfPageHeaderData)

/* The pages that this backend has added to the table that it wrote last. */
typedef struct Supply
{
	Oid table;
	Oid file;
	BlockNumber next;
	BlockNumber end;
	Size room; /* in the one before next */
	int64 bytes_used;
	int turns_to_skip;
} Supply;

static Supply supply;

#ifdef HAVE_BULK_EXTENSION

/* Returns how many pages were added, with their buffers pinned. */
static uint32
extend(Relation table, uint32 count, Buffer *buffers)
{
	ExtendBufferedRelBy(BMR_REL(table), MAIN_FORKNUM, NULL, 0, count, buffers, &count);
	return count;
}

#else

/* Needs no sync: recovery adds any page that a WAL record refers to. */
static bool
reserve_in_file(Relation table, BlockNumber first, uint32 count)
{
	char *base = relpathperm(table->rd_node, MAIN_FORKNUM);
	char *path = first < RELSEG_SIZE ? pstrdup(base) : psprintf("%s.%u", base, first / RELSEG_SIZE);
	int file = OpenTransientFile(path, O_WRONLY | PG_BINARY);

	pfree(base);
	pfree(path);
	if (file < 0)
		return false;

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_EXTEND);

	int result = fallocate(file, 0, (off_t) (first % RELSEG_SIZE) * BLCKSZ, (off_t) count * BLCKSZ);

	pgstat_report_wait_end();
	CloseTransientFile(file);
	return result == 0;
}

/*
 * The steps that ExtendBufferedRelBy() takes from PostgreSQL 16 on.  Others may use a page as soon
 * as the file has it, so its buffer is zeroed and pinned before that.  Starting another file, and
 * reporting a full disk, are left to heap_insert().
 */
static uint32
extend(Relation table, uint32 count, Buffer *buffers)
{
	LockRelationForExtension(table, ExclusiveLock);

	BlockNumber first = RelationGetNumberOfBlocks(table);
	bool are_new = true;

	count = Min(count, Min(NBuffers / MaxBackends, RELSEG_SIZE - 1 - first % RELSEG_SIZE));
	for (uint32 i = 0; i < count; i++)
	{
		buffers[i] = ReadBufferExtended(table, MAIN_FORKNUM, first + i, RBM_ZERO_AND_LOCK, NULL);
		are_new &= PageIsNew(BufferGetPage(buffers[i]));
		LockBuffer(buffers[i], BUFFER_LOCK_UNLOCK);
	}
	if (count == 0 || !are_new || !reserve_in_file(table, first, count))
		while (count > 0)
			ReleaseBuffer(buffers[--count]);
	UnlockRelationForExtension(table, ExclusiveLock);
	return count;
}

#endif

static void
add_pages(Relation table, uint32 wanted)
{
	Buffer buffers[MOST_AT_ONCE];
	uint32 count = extend(table, wanted, buffers);

	if (count == 0)
	{
		supply.turns_to_skip = TURNS_BETWEEN_VAIN_TRIES;
		return;
	}
	supply.next = BufferGetBlockNumber(buffers[0]);
	supply.end = supply.next + count;
	for (uint32 i = 0; i < count; i++)
		ReleaseBuffer(buffers[i]);
}

static void
turn_page(Relation table, int64 pages_to_come)
{
	int64 on_trust = Min(supply.bytes_used / BLCKSZ / USED_PER_PAGE_ON_TRUST, MOST_ON_TRUST);
	int64 wanted = Min(Max(pages_to_come, on_trust), MOST_AT_ONCE);

	/* VACUUM may have cut off the empty pages since the last transaction. */
	if (supply.next < supply.end && supply.next >= RelationGetNumberOfBlocks(table))
		supply.end = supply.next;
	if (supply.turns_to_skip > 0)
		supply.turns_to_skip--;
	else if (supply.next == supply.end && wanted >= FEWEST_AT_ONCE)
		add_pages(table, (uint32) wanted);
	if (supply.next == supply.end)
		return;
	RelationSetTargetBlock(table, supply.next);
	supply.next++;
	supply.room = PAGE_ROOM;
}

void
pages_make_room(Relation table, Size row_size, int64 rows)
{
	Size needed = MAXALIGN(row_size) + sizeof(ItemIdData);

	if (supply.table != RelationGetRelid(table) || supply.file != table->rd_rel->relfilenode)
		supply = (Supply){RelationGetRelid(table), table->rd_rel->relfilenode};
	if (needed > supply.room)
		turn_page(table, rows / (int64) (PAGE_ROOM / needed));
	supply.room -= Min(needed, supply.room);
	supply.bytes_used += (int64) needed;
}

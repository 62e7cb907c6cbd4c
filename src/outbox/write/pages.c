/*
 * heap_insert() grows a table by writing one page of zeroes to its file, which is a third of the
 * cost of storing a chunk.  From PostgreSQL 16 on, many pages can be added for the cost of a few.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"

#include "base/host.h"
#include "pg/compat.h"
#include "outbox/write/pages.h"

#ifdef HAVE_BULK_EXTENSION

#define MIN_PAGES_TO_ADD 4
#define MAX_PAGES_TO_ADD 64

/*
 * A backend that sends many small transactions also adds pages ahead of need: one for every four
 * that it has filled, up to a limit.  They stay empty if it stops sending.
 */
#define FILLED_PAGES_PER_SPARE_PAGE 4
#define MAX_SPARE_PAGES 16

#define PAGE_ROOM (BLCKSZ - SizeOfPageHeaderData)

/* The pages that this backend has added to the table that it wrote last. */
static struct AddedPages
{
	Oid table;
	Oid file;
	BlockNumber next; /* the unused ones are from here to before `end` */
	BlockNumber end;
	Size room; /* left in the page that is being filled */
	int64 bytes_written;
} added;

static void
add_pages(Relation table, uint32 count)
{
	Buffer buffers[MAX_PAGES_TO_ADD];

	added.next = ExtendBufferedRelBy(BMR_REL(table), MAIN_FORKNUM, NULL, 0, count, buffers, &count);
	added.end = added.next + count;
	for (uint32 i = 0; i < count; i++)
		ReleaseBuffer(buffers[i]);
}

static void
start_next_page(Relation table, int64 pages_needed)
{
	int64 spare = Min(added.bytes_written / BLCKSZ / FILLED_PAGES_PER_SPARE_PAGE, MAX_SPARE_PAGES);
	int64 wanted = Min(Max(pages_needed, spare), MAX_PAGES_TO_ADD);

	/* VACUUM may have cut off the empty pages since the last transaction. */
	if (added.next < added.end && added.next >= RelationGetNumberOfBlocks(table))
		added.end = added.next;
	if (added.next == added.end && wanted >= MIN_PAGES_TO_ADD)
		add_pages(table, (uint32) wanted);
	if (added.next == added.end)
		return;
	RelationSetTargetBlock(table, added.next);
	added.next++;
	added.room = PAGE_ROOM;
}

void
pages_make_room(Relation table, Size row_size, int64 rows)
{
	Size needed = MAXALIGN(row_size) + sizeof(ItemIdData);

	host_assert(needed <= PAGE_ROOM);
	if (added.table != RelationGetRelid(table) || added.file != table->rd_rel->relfilenode)
		added = (struct AddedPages){RelationGetRelid(table), table->rd_rel->relfilenode};
	if (needed > added.room)
		start_next_page(table, rows / (int64) (PAGE_ROOM / needed));
	added.room -= Min(needed, added.room);
	added.bytes_written += (int64) needed;
}

#else

void
pages_make_room(Relation table, Size row_size, int64 rows)
{
}

#endif

/*
 * Draining a backlog frees space, but first takes a little: for receipts, and for the empty indexes
 * that TRUNCATE makes.  So the table kproducer.reserve holds empty pages.  They are given back a
 * few at a time and at the last moment, because other sessions take whatever is free.
 */
#include "postgres.h"

#include <sys/statvfs.h>

#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "outbox/disk.h"
#include "pg/catalog.h"
#include "pg/rows.h"

#define TABLE "reserve"
#define RESERVE_PAGES (2 * 1024 * 1024 / BLCKSZ)
#define LOW_PAGES (32 * 1024 * 1024 / BLCKSZ)

/* As of the last disk_is_low().  While there is ample space, a round makes no system call here. */
static bool is_ample;

static int64
free_pages(void)
{
	Oid tablespace = get_rel_tablespace(extension_relation(TABLE));
	struct statvfs stats;

	if (statvfs(GetDatabasePath(MyDatabaseId, tablespace ? tablespace : MyDatabaseTableSpace),
				&stats) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not measure the free space for the outbox: %m"));

	/* A file system without a size reports zeroes. */
	return stats.f_blocks == 0 ? PG_INT64_MAX : (int64) (stats.f_bavail * stats.f_frsize / BLCKSZ);
}

/* Adds or removes pages, unless another session has the table locked. */
static void
resize_reserve(int64 change)
{
	Oid oid = extension_relation(TABLE);

	if (!ConditionalLockRelationOid(oid, AccessShareLock))
		return;

	Relation table = rows_open_by_oid(oid, NoLock);
	int64 pages = RelationGetNumberOfBlocks(table);
	int64 wanted = Min(Max(pages + change, 0), RESERVE_PAGES);

	if (wanted != pages && ConditionalLockRelation(table, AccessExclusiveLock))
	{
		if (wanted < RelationGetNumberOfBlocks(table))
			RelationTruncate(table, (BlockNumber) wanted);
		while (RelationGetNumberOfBlocks(table) < wanted)
			ReleaseBuffer(ReadBuffer(table, P_NEW));
	}
	table_close(table, NoLock);
}

bool
disk_is_low(void)
{
	static bool has_warned;
	int64 pages = free_pages();

	is_ample = pages >= LOW_PAGES;
	if (pages / 2 > RESERVE_PAGES)
		resize_reserve(RESERVE_PAGES);
	if (!is_ample && !has_warned)
		ereport(WARNING, errcode(ERRCODE_DISK_FULL),
				errmsg("the file system of kproducer's outbox is nearly full"),
				errdetail("Delivered messages are not retained until there is space again."));
	has_warned |= !is_ample;
	return !is_ample;
}

bool
disk_is_full(void)
{
	return !is_ample && free_pages() < RESERVE_PAGES;
}

void
disk_make_room(int pages)
{
	int64 missing = is_ample ? 0 : pages - free_pages();

	if (missing > 0)
		resize_reserve(-missing);
}

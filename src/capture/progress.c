/* How far the backfill of a table has come. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "capture/progress.h"
#include "pg/catalog.h"
#include "pg/rows.h"

#define BACKFILLS "capture_backfill"

/* The columns of kproducer.capture_backfill. */
enum
{
	TABLE,
	LEAF,
	INDEX,
	LAST_KEY,
	STEPS,
	SENT,
	STARTED_AT,
	FINISHED_AT,
	FAULTS
};

/* Held until the end of a transaction that changes the progress. */
static LOCKTAG
progress_lock(Oid table)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, extension_relation(BACKFILLS), table, 0);
	return tag;
}

void
progress_wait(Oid table)
{
	LOCKTAG tag = progress_lock(table);

	LockAcquire(&tag, ShareLock, false, false);
	LockRelease(&tag, ShareLock, false);
}

bool
progress_load(Oid table, Progress *progress)
{
	RowScan scan;
	const Row *row = &scan.row;

	if (!rows_fetch(&scan, BACKFILLS, ObjectIdGetDatum(table)))
		return false;
	*progress = (Progress){
		.table = table,
		.leaf = DatumGetObjectId(row->values[LEAF]),
		.index = DatumGetObjectId(row->values[INDEX]),
		.last_key = row_strings(row, LAST_KEY),
		.steps = DatumGetInt64(row->values[STEPS]),
		.sent = DatumGetInt64(row->values[SENT]),
		.started_at = DatumGetTimestampTz(row->values[STARTED_AT]),
		.finished_at = row->nulls[FINISHED_AT] ? 0 : DatumGetTimestampTz(row->values[FINISHED_AT]),
		.faults = row->nulls[FAULTS] ? 0 : DatumGetInt64(row->values[FAULTS]),
	};
	return true;
}

static void
store_progress(const Progress *progress)
{
	Row row = {{
		[TABLE] = ObjectIdGetDatum(progress->table),
		[LEAF] = ObjectIdGetDatum(progress->leaf),
		[INDEX] = ObjectIdGetDatum(progress->index),
		[STEPS] = Int64GetDatum(progress->steps),
		[SENT] = Int64GetDatum(progress->sent),
		[STARTED_AT] = TimestampTzGetDatum(progress->started_at),
		[FINISHED_AT] = TimestampTzGetDatum(progress->finished_at),
		[FAULTS] = Int64GetDatum(progress->faults),
	}};

	row.nulls[FINISHED_AT] = progress->finished_at == 0;
	row_set_strings(&row, LAST_KEY, progress->last_key);
	rows_replace(BACKFILLS, row.values[TABLE], &row);
}

bool
progress_advance(const Progress *loaded, const Progress *next)
{
	LOCKTAG tag = progress_lock(next->table);
	Progress stored;

	host_assert(loaded == NULL || next->steps == loaded->steps + 1);
	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	if (loaded != NULL &&
		!(progress_load(next->table, &stored) && stored.started_at == loaded->started_at &&
		  stored.steps == loaded->steps))
		return false;
	store_progress(next);
	return true;
}

void
progress_forget(Oid table)
{
	LOCKTAG tag = progress_lock(table);

	LockAcquire(&tag, ExclusiveLock, false, false);
	rows_replace(BACKFILLS, ObjectIdGetDatum(table), NULL);
}

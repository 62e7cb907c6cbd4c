/* How far the backfill of a table has come. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "capture/progress.h"
#include "capture/store.h"
#include "pg/catalog.h"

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
	WIDTH
};

/* Held until the end of a transaction that changes the progress. */
static LOCKTAG
progress_lock(Oid table)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, extension_relation("capture_backfill"), table, 0);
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
	Datum values[WIDTH];
	bool nulls[WIDTH];

	if (!store_fetch(STORE_BACKFILLS, table, values, nulls))
		return false;
	*progress = (Progress){
		.table = table,
		.leaf = DatumGetObjectId(values[LEAF]),
		.index = DatumGetObjectId(values[INDEX]),
		.last_key = strings_of_array(values[LAST_KEY], nulls[LAST_KEY]),
		.steps = DatumGetInt64(values[STEPS]),
		.sent = DatumGetInt64(values[SENT]),
		.started_at = DatumGetTimestampTz(values[STARTED_AT]),
		.finished_at = nulls[FINISHED_AT] ? 0 : DatumGetTimestampTz(values[FINISHED_AT]),
	};
	return true;
}

static void
store_progress(const Progress *progress)
{
	bool nulls[WIDTH] = {[FINISHED_AT] = progress->finished_at == 0};
	Datum values[WIDTH] = {
		[TABLE] = ObjectIdGetDatum(progress->table),
		[LEAF] = ObjectIdGetDatum(progress->leaf),
		[INDEX] = ObjectIdGetDatum(progress->index),
		[LAST_KEY] = array_of_strings(progress->last_key, &nulls[LAST_KEY]),
		[STEPS] = Int64GetDatum(progress->steps),
		[SENT] = Int64GetDatum(progress->sent),
		[STARTED_AT] = TimestampTzGetDatum(progress->started_at),
		[FINISHED_AT] = TimestampTzGetDatum(progress->finished_at),
	};

	store_put(STORE_BACKFILLS, values, nulls);
}

bool
progress_advance(const Progress *loaded, const Progress *next)
{
	LOCKTAG tag = progress_lock(next->table);
	Progress stored;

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
	store_delete(STORE_BACKFILLS, table);
}

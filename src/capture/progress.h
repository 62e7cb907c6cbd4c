/* How far the backfill of a table has come. */
#ifndef CAPTURE_PROGRESS_H
#define CAPTURE_PROGRESS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct Progress
{
	Oid table; /* the captured table, or the one partition that is being backfilled */
	Oid leaf;  /* those with lower OIDs are done */
	Oid index;
	List *last_key; /* text for each column of the index; NIL at the start of the leaf */
	int64 steps;
	int64 sent;
	TimestampTz started_at;
	TimestampTz finished_at; /* 0 until then */
	int64 faults;			 /* the sum of the ids of the faults that it will mend */
} Progress;

/* Waits for any transaction that is changing the progress, and keeps no lock. */
extern void progress_wait(Oid table);

/* False if none is stored. */
extern bool progress_load(Oid table, Progress *progress);

/*
 * Stores `next`, unless another transaction has changed the progress since `loaded` was read, or is
 * changing it.  With `loaded` NULL, whatever is stored is replaced.  Never waits.
 */
extern bool progress_advance(const Progress *loaded, const Progress *next);

/* Makes a running or interrupted backfill start again, as what it has sent is out of date. */
extern void progress_forget(Oid table);

#endif

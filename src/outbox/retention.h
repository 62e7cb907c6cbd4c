/* Gives space back by truncating whole segments. */
#ifndef OUTBOX_RETENTION_H
#define OUTBOX_RETENTION_H

#include "outbox/ring.h"

typedef struct Retention
{
	int64 ms; /* either may be -1, for no limit */
	int64 bytes;
} Retention;

/*
 * Takes at most one step for the ring, in the caller's transaction, and never waits for a lock.
 * Returns the segment that writers are to use once that has committed.  The ring may be closed
 * and opened anew.
 */
extern int retention_step(Ring **ring, const Retention *retention);

#endif

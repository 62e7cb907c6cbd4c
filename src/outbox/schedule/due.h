/* The relay's part in scheduling: it moves the messages that are due into the outbox. */
#ifndef OUTBOX_SCHEDULE_DUE_H
#define OUTBOX_SCHEDULE_DUE_H

#include "format/store.h"

/* Forgets how far it has got, so that the next call looks at the whole table. */
extern void due_start_over(void);

/*
 * Moves one batch, if any message is due.  Returns the microseconds until it should be called
 * again, unless a commit comes first.  A failure must not stop publishing, so it only sets
 * *problem, which is valid until the next call.  The store must be committed.
 */
extern int64 due_move(Store *store, const char **problem);

#endif

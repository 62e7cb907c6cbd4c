/* Deleting messages ahead of retention, in the caller's transaction. */
#ifndef OUTBOX_PURGE_H
#define OUTBOX_PURGE_H

/* Returns how many undelivered messages it deleted.  The name is for the log. */
extern int64 purge(int producer, const char *name, bool undelivered);

#endif

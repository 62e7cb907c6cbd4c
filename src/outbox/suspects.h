/* What purge needs of the suspect partitions.  The relay's side is in format/suspects.h. */
#ifndef OUTBOX_SUSPECTS_H
#define OUTBOX_SUSPECTS_H

/*
 * Deletes and logs the kept copies, and returns how many.  The partitions stay suspect, so that the
 * relay still ends the transaction that is open there.
 */
extern int64 suspects_give_up_messages(int producer, const char *name);

#endif

/* The messages that the current transaction has sent.  They reach the outbox when it commits. */
#ifndef OUTBOX_WRITE_STAGE_H
#define OUTBOX_WRITE_STAGE_H

#include "outbox/write/spool.h"

/*
 * Gives the message an id and copies it.  Raises an error if the library is not preloaded, or the
 * transaction is read-only or already committing.
 */
extern void stage_message(int producer_number, Message *message);

/* The same, for a message that is to wait until then. */
extern void stage_scheduled(int producer_number, Message *message, int64 deliver_us);

/* For a message that has its id.  The transaction's chunks then stay out of the index of ids. */
extern void stage_copy(int producer_number, const Message *message);

/* Does ahead of time what the commit would.  Returns the position, or 0 if nothing was staged. */
extern int64 stage_write_now(int producer);

/* Whether the id is one that the current transaction has staged. */
extern bool stage_contains(const uint8 *id);

/* NULL if nothing has been staged for that producer. */
extern Spool *stage_spool(int producer);
extern Spool *stage_scheduled_spool(int producer);

extern bool stage_is_empty(int producer);

/* Drops the staged messages, unless the subtransaction rolls back.  Returns how many. */
extern int64 stage_discard(int producer);

extern void stage_init(void);

#endif

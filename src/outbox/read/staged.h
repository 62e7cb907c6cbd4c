/* Reads the messages that the current transaction has staged. */
#ifndef OUTBOX_READ_STAGED_H
#define OUTBOX_READ_STAGED_H

#include "format/message.h"

typedef struct StagedReader StagedReader;

/*
 * Reads what is staged now, and nothing later.  NULL if that is nothing.  It lives in the current
 * memory context, and must not outlast the current subtransaction.
 */
extern StagedReader *staged_open(int producer);
extern StagedReader *staged_open_scheduled(int producer);
extern void staged_rewind(StagedReader *reader);

/* NULL at the end, or if there is none.  A message is valid until the next call. */
extern const Message *staged_next(StagedReader *reader);
extern const Message *staged_find(StagedReader *reader, const uint8 *id);

/* Withdraws a scheduled message, unless the subtransaction rolls back.  False if it is not staged.
 */
extern bool staged_cancel(int producer, const uint8 *id);

/* Of the scheduled message that was last returned. */
extern int64 staged_deliver_us(const StagedReader *reader);

#endif

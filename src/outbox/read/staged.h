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
extern void staged_rewind(StagedReader *reader);

/* NULL at the end, or if there is none.  A message is valid until the next call. */
extern const Message *staged_next(StagedReader *reader);
extern const Message *staged_find(StagedReader *reader, const uint8 *id);

#endif

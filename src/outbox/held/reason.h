/*
 * What the stored reason for a hold says.  The reason is the only record of it, so the rows of
 * every release, and of its dumps, are read alike.
 */
#ifndef OUTBOX_HELD_REASON_H
#define OUTBOX_HELD_REASON_H

#include "utils/uuid.h"

#include "format/store.h"

/* Kafka's name for the error, or ours.  NULL if the message only waits behind others. */
extern const char *reason_code(const char *reason, const Message *message, int32 lane);

/* The refused message that this one waits behind, or NULL. */
extern pg_uuid_t *reason_blocker(const char *reason);

/* Cuts off the other message's error, which version 0.1.0 added after its id. */
extern void reason_drop_quotation(char *reason);

#endif

/* Discarding messages that are committed and not yet sent. */
#ifndef OUTBOX_DISCARD_PENDING_H
#define OUTBOX_DISCARD_PENDING_H

#include "format/message.h"

/* Whether the producer is paused.  If so, it stays paused until the transaction ends. */
extern bool pending_lock_if_paused(int producer);

/*
 * These need that lock.  They wait a little for the relay to stop, and raise an error if it is then
 * unknown whether Kafka has a message that they would discard.
 */

/* Returns the message's topic, or NULL if it is not pending. */
extern char *pending_discard_message(int producer, const uint8 *id);
extern int64 pending_discard_topic(int producer, Bytes topic);

#endif

/* The server log says who gave up undelivered messages, of which topic, and how many. */
#ifndef OUTBOX_DISCARD_LOG_H
#define OUTBOX_DISCARD_LOG_H

#include "base/bytes.h"

/*
 * Adds to a count that is logged when the transaction commits.  Returns whether these are the
 * subtransaction's first of that topic.
 */
extern bool log_given_up(const char *verb, const char *producer, Bytes topic, int64 count);

/* Called by that too, so that the captures of the topic learn of it. */
extern void (*given_up_hook)(const char *producer, Bytes topic);

#endif

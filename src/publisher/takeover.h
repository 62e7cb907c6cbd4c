/* The rule that keeps a restored backup or a clone from publishing in place of its original. */
#ifndef PUBLISHER_TAKEOVER_H
#define PUBLISHER_TAKEOVER_H

#include "format/store.h"

/*
 * Whether the store has everything that Kafka's cursor, given as text or NULL, says was published.
 * That is always so after a crash, since nothing is published before it is durable.
 */
extern bool takeover_lacks_nothing(Store *store, const char *kafka_cursor);

#define SHORT_CURSOR_SIZE 128

/*
 * Reduces a cursor to the high-water mark and its incarnation, which serve for the check above if
 * the cursor itself is lost.  Leaves `shortened` alone if the cursor is NULL or not readable.
 */
extern void takeover_shorten_cursor(const char *kafka_cursor, char shortened[SHORT_CURSOR_SIZE]);

#endif

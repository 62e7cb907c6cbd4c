/* The two ways in which the cursor moves: by a round's plan, and by adopting Kafka's copy. */
#ifndef PUBLISHER_PLAN_H
#define PUBLISHER_PLAN_H

#include "format/store.h"

typedef struct RoundPlan
{
	Cursor end; /* the round sends what this covers and the last receipt does not */
	int64_t messages;
	int64_t bytes;
	bool is_full; /* more is waiting, so the next round need not linger */
} RoundPlan;

/*
 * Plans the round after `from`: whole transactions, up to about max_bytes, and only as far as the
 * cursor's text fits in cursor_size.  False if empty.
 */
extern bool plan_round(Store *store, const Cursor *from, int64_t max_bytes, int cursor_size,
					   RoundPlan *plan);

/* adopt.c */

typedef enum Adoption
{
	ADOPTION_DONE,
	ADOPTION_NOT_NEEDED, /* the receipt is as new, or from another history */
	ADOPTION_UNSAFE,	 /* it depends on rows that this database lacks: send again instead */
	ADOPTION_NOT_NOW	 /* the settings have changed: ask again */
} Adoption;

/* Advances *receipt to Kafka's cursor, but not over positions that were reused here. */
extern Adoption adopt_cursor(Store *store, Cursor *receipt, const Cursor *kafka);

/* Whether the store has the last transaction that Kafka's cursor covers. */
extern bool has_last_published(Store *store, const Cursor *receipt, const Cursor *kafka);

#endif

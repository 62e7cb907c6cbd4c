/* Moving the cursor: over newly committed transactions, and up to the copy that Kafka kept. */
#ifndef PUBLISHER_EXTENT_H
#define PUBLISHER_EXTENT_H

#include "format/store.h"

typedef struct Extent
{
	Cursor end;
	int64_t messages;
	int64_t bytes;
	bool is_full; /* more was ready */
} Extent;

/* Fixes what the round after `from` will send: whole transactions, until max_bytes is reached. */
extern bool extent_plan(Store *store, const Cursor *from, int64_t max_bytes, Extent *extent);

typedef enum Adoption
{
	ADOPTION_DONE,
	ADOPTION_NOT_NEEDED, /* the receipt is as new, or from another history */
	ADOPTION_UNSAFE,	 /* it vouches for what this database never had: resend instead */
	ADOPTION_NOT_NOW
} Adoption;

/* Advances *receipt to Kafka's cursor, as far as that speaks of this database's own messages. */
extern Adoption extent_adopt(Store *store, Cursor *receipt, const Cursor *kafka);

/* Whether the store has the last transaction that Kafka's cursor covers. */
extern bool extent_reaches(Store *store, const Cursor *receipt, const Cursor *kafka);

#endif

/* What users decide about held messages.  Each call keeps releases out until its transaction ends.
 */
#ifndef OUTBOX_HELD_DECISIONS_H
#define OUTBOX_HELD_DECISIONS_H

#include "format/store.h"

typedef enum Decision
{
	DECISION_RETRY, /* of a message, covers its whole chain, once in a transaction */
	DECISION_DISCARD,
	DECISION_MEND /* only through mend.h */
} Decision;

/* These return how many messages they apply to. */
extern int64 decide_message(int producer, Decision decision, const uint8 *id);
extern int64 decide_topic(int producer, Decision decision, Bytes topic);

/* Includes the current transaction's. */
extern DecisionTotals decision_totals(int producer);

#endif

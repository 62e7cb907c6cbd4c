/* What users decide about held messages.  Each call keeps releases out until its transaction ends.
 */
#ifndef OUTBOX_HELD_DECISIONS_H
#define OUTBOX_HELD_DECISIONS_H

#include "base/bytes.h"

typedef enum Decision
{
	DECISION_RETRY, /* of a message, covers its whole chain */
	DECISION_DISCARD
} Decision;

/* These return how many messages they apply to. */
extern int64 decide_message(int producer, Decision decision, const uint8 *id);
extern int64 decide_topic(int producer, Decision decision, Bytes topic);

typedef struct DecisionTotals
{
	int64 calls;
	int64 discarded;
} DecisionTotals;

extern DecisionTotals decision_totals(int producer);

#endif

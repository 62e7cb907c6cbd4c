/*
 * How a gateway's relay and puller agree that this gateway is the one to publish.
 *
 * A new producer epoch fences every other gateway.  After getting one, the relay asks for a check,
 * and sends nothing until the puller has confirmed the term at the source or has taken over there.
 * So a gateway that was replaced cannot publish what it still has: it would need an epoch, and then
 * a check.
 */
#ifndef OUTBOX_WORKERS_TERM_CHECK_H
#define OUTBOX_WORKERS_TERM_CHECK_H

#include "outbox/shared.h"

typedef enum TermCheckState
{
	TERM_CHECK_NEEDLESS,  /* the producer is no gateway */
	TERM_CHECK_WITHDRAWN, /* the relay has no epoch */
	TERM_CHECK_RIVALLED,  /* nor will it get one while another gateway renews the lease */
	TERM_CHECK_ASKED,
	TERM_CHECK_PASSED,
	TERM_CHECK_FAILED /* the relay must start over */
} TermCheckState;

typedef struct TermCheck
{
	TermCheckState state;
	uint64 number;
	bool pulls_anew; /* the puller is to take over even from this gateway itself */
} TermCheck;

extern TermCheck term_check_read(const Slot *slot);

/* For the relay. */
extern void term_check_set(const Slot *slot, TermCheckState state, bool pulls_anew);

/* For the puller.  It does nothing if the relay has moved on from that check. */
extern void term_check_answer(const Slot *slot, uint64 number, TermCheckState answer);

#endif

/*
 * Stopping, for a shutdown, a pause or a change of settings.
 *
 * An open Kafka transaction hides other producers' messages until it times out, so none may be
 * left. A round that is still reading is aborted, by getting a new epoch as recovery does.  One
 * that has read everything is finished, since that is just as quick.  Without transactions there is
 * no abort, so the round is cut short and finished, or its messages would be repeated.
 *
 * All this needs Kafka to answer.  The caller gives up after a while, which is as safe as a crash.
 */
#include "publisher/internal.h"

#define STABLE_ROUND_WAIT MILLISECONDS(500)

/* Retention and purge() spare the rounds after the stable one, so it should not stay behind. */
static void
stop_once_stable(Publisher *publisher)
{
	int64_t deadline = publisher->stopping_since + STABLE_ROUND_WAIT;

	advance_stable_round(publisher);
	if (publisher->cursor.stable_round == publisher->cursor.round || publisher->now >= deadline)
		go_to(publisher, STEP_STOPPED);
	else
	{
		kafka_markers_hurry(publisher->producer);
		wake_by(publisher, deadline);
	}
}

bool
stop_take_step(Publisher *publisher)
{
	PublisherStep step = publisher->step;
	bool is_aborting = kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_STARTING;
	bool is_reading = step == STEP_READ;

	if (is_reading && publisher->config.guarantee == KAFKA_EXACTLY_ONCE)
		recovery_restart(publisher);
	else if (step == STEP_AWAIT_PRODUCER && is_aborting)
		go_to(publisher, STEP_AWAIT_ABORT);
	else if (step == STEP_BETWEEN_ROUNDS ||
			 (step == STEP_AWAIT_DURABLE_MESSAGES && publisher->round.settlement == SETTLE_NOTHING))
		stop_once_stable(publisher);
	else if ((step_is_recovery(step) && !publisher->must_abort) ||
			 step == STEP_AWAIT_DURABLE_MESSAGES || (is_reading && publisher->acks.added == 0))
		go_to(publisher, STEP_STOPPED);
	else
		return false;
	return true;
}

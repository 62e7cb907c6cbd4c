/*
 * There is one way to recover, whether from a crash, a lost response or a refusal: make sure of the
 * lease, get a new epoch so that the last Kafka transaction has ended, ask Kafka how far that got,
 * and undo in the store whatever lies beyond.
 */
#include "publisher/internal.h"

#include <stdio.h>

#define LEAST_BACKOFF MILLISECONDS(1)
#define MOST_BACKOFF MILLISECONDS(1000)
#define LEAST_ROUND_BYTES ((int64_t) 64 * 1024)
#define UNSTABLE_CURSOR_LIMIT MILLISECONDS(2000)
#define ADOPTION_RETRY MILLISECONDS(10)

void
recovery_cancel(Publisher *publisher)
{
	kafka_call_free(publisher->cursor_call);
	publisher->cursor_call = NULL;
}

void
round_abandon(Publisher *publisher)
{
	/* If the commit went through after all, these are the offsets that it has. */
	if (publisher->step == STEP_AWAIT_COMMIT)
		acks_finish(&publisher->acks, publisher->store, publisher->round.plan.end.round);
	recovery_cancel(publisher);
	holds_round_abandoned(publisher);
	publisher->is_idle = false;
}

void
recovery_begin(Publisher *publisher, KafkaFailureKind kind, const char *message)
{
	if (step_is_in_transaction(publisher->step))
	{
		int64_t elapsed = publisher->now - publisher->round.started_at;

		publisher->must_abort = publisher->config.guarantee == KAFKA_EXACTLY_ONCE;
		publisher->has_aborted = publisher->must_abort;
		/* The round may have failed for its size, and a smaller one loses less work. */
		if (publisher->round_bytes > LEAST_ROUND_BYTES)
			publisher->round_bytes /= 4;
		if (elapsed >= MILLISECONDS(publisher->config.transaction_timeout_ms))
			publisher->splits_transactions = true;
	}
	round_abandon(publisher);

	/* A refusal is progress: what was refused will be held. */
	if (kind == KAFKA_FAILURE_REFUSED)
		publisher->backoff_us = 0;
	else
	{
		snprintf(publisher->problem, sizeof(publisher->problem), "%s", message);
		publisher->backoff_us = kind == KAFKA_FAILURE_FATAL ? MOST_BACKOFF
															: doubled(publisher->backoff_us * 2,
																	  LEAST_BACKOFF, MOST_BACKOFF);
	}
	go_to(publisher, STEP_BACK_OFF);
}

/* Recovers without a failure, to abort the open transaction or await the markers of the last. */
void
recovery_restart(Publisher *publisher)
{
	publisher->must_abort = step_is_in_transaction(publisher->step);
	round_abandon(publisher);
	go_to(publisher, STEP_AWAIT_LEASE);
}

/* Whether Kafka's cursor is still ahead, once all that may be has been adopted from it. */
static bool
has_lost_history(const Cursor *receipt, const Cursor *kafka)
{
	if (kafka->incarnation != receipt->incarnation)
		return kafka->first_position > receipt->first_position;
	return kafka->round > receipt->round || kafka->high_water > receipt->high_water;
}

/* False if it has to be tried again. */
static bool
adopt_kafka_cursor(Publisher *publisher, const KafkaCallResult *result)
{
	Cursor *kafka = &publisher->round.plan.end;
	const char *warning = NULL;

	if (result->offset < 0)
	{
		if (publisher->cursor.high_water > 0)
			warning = "Kafka has no cursor for this producer, so publishing goes on from the last "
					  "receipt; a round whose commit was in doubt is sent again";
	}
	else if (!result->metadata || !cursor_decode(bytes_of_string(result->metadata), kafka))
		warning = "Kafka's cursor for this producer is not readable, so publishing goes on from "
				  "the last receipt";
	else
	{
		Adoption adoption = adopt_cursor(publisher->store, &publisher->cursor, kafka);

		if (adoption == ADOPTION_NOT_NOW)
			return false;
		if (has_lost_history(&publisher->cursor, kafka))
			suspects_assume_aborted(publisher);
		if (adoption == ADOPTION_UNSAFE)
			warning = "Kafka's cursor depends on changes that this database has lost, so messages "
					  "since the last receipt are sent again";
	}
	if (warning)
		publisher->host.warn(publisher->host.context, warning);
	return true;
}

static void
recover(Publisher *publisher, const KafkaCallResult *kafka_cursor)
{
	Cursor *cursor = &publisher->cursor;

	host_assert(kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_READY);
	store_last_receipt(publisher->store, cursor);

	int64_t receipt_round = cursor->round;
	int64_t stable_round = cursor->stable_round;

	if (kafka_cursor && !adopt_kafka_cursor(publisher, kafka_cursor))
	{
		wake_by(publisher, publisher->now + ADOPTION_RETRY);
		return;
	}
	host_assert(cursor->round >= receipt_round);
	recovery_cancel(publisher);
	store_roll_back(publisher->store, cursor);
	suspects_resolve_attempts(publisher);

	bool has_adopted = cursor->round > receipt_round;

	/*
	 * This receipt takes the number of the round that may have failed, so no later round has it
	 * too. The next round waits until it is durable.  A crash then cannot bring back what was just
	 * rolled back, and an old primary that has lost its synchronous standby cannot publish.
	 */
	cursor->round++;
	cursor->incarnation = store_incarnation(publisher->store, &cursor->first_position);
	cursor->stable_round =
		has_adopted ? stable_round : suspects_stable_round(publisher, cursor->round);
	store_write_receipt(publisher->store, cursor);
	if (has_adopted)
		suspects_watch_rounds(publisher, receipt_round);
	if (publisher->has_unknown_offsets || publisher->has_aborted)
		kafka_markers_hurry(publisher->producer);
	store_commit_durably(publisher->store);

	holds_rolled_back(publisher);
	publisher->next_round_at = publisher->now;
	go_to(publisher, STEP_BETWEEN_ROUNDS);
}

void
recovery_await_cursor(Publisher *publisher)
{
	const KafkaProducerConfig *config = &publisher->config;

	if (config->guarantee != KAFKA_EXACTLY_ONCE)
	{
		recover(publisher, NULL);
		return;
	}
	if (publisher->cursor_call == NULL)
		publisher->cursor_call =
			kafka_fetch_offset(publisher->client, config->offset_group, config->offset_topic, true);

	const KafkaCallResult *result = kafka_call_result(publisher->cursor_call);

	if (result && result->error != 0)
	{
		char message[sizeof(publisher->problem)];

		snprintf(message, sizeof(message), "could not read the cursor of group \"%s\": %s",
				 config->offset_group, result->message);
		recovery_begin(publisher, KAFKA_FAILURE_FATAL, message);
	}
	else if (result)
		recover(publisher, result);
	else if (kafka_call_is_unstable(publisher->cursor_call) &&
			 publisher->now - publisher->step_since > UNSTABLE_CURSOR_LIMIT)
		settle_cursor(publisher);
}

/* Streams a round's new messages out of the store, into batches or into the held messages. */
#include "publisher/internal.h"

/* After this much, a step ends, so that the client is polled and the snapshot released. */
#define STEP_BYTES ((int64_t) 1024 * 1024)
#define RECORD_OVERHEAD 64
#define HOLD_COST_IN_BYTES 1024

/* Half of what one round releases, so that a lane drains even while new messages join it. */
#define MAX_HOLDS_PER_ROUND (MAX_PENDING_ACKS / 32)

/* On a slow link, commit what there is so that consumers see progress. */
#define SLOW_ROUND MILLISECONDS(1000)

#define LOOK_AHEAD_BYTES (4 * STEP_BYTES)

#define RECHECK_INTERVAL MILLISECONDS(50)

/* Leaves part of the timeout for the last batches.  A quota can delay those by ten seconds. */
static int64_t
longest_reading_us(const Publisher *publisher)
{
	int64_t timeout_us = MILLISECONDS(publisher->config.transaction_timeout_ms);

	return kafka_client_quota(publisher->client) ? timeout_us / 2 : timeout_us / 4 * 3;
}

static bool
has_held_enough(const Publisher *publisher)
{
	return publisher->round.plan.end.holds - publisher->cursor.holds >= MAX_HOLDS_PER_ROUND;
}

static bool
must_end_before(const Publisher *publisher, MessageAddress address)
{
	const Round *round = &publisher->round;
	int64_t elapsed = publisher->now - round->started_at;
	bool is_transactional = publisher->config.guarantee == KAFKA_EXACTLY_ONCE;

	if (publisher->acks.added == 0 || (round->is_overtaking && address.ordinal > 0))
		return false;
	if (publisher->is_stopping || publisher->topic_count >= MAX_OPEN_TOPICS ||
		(is_transactional && elapsed > MILLISECONDS(publisher->config.transaction_timeout_ms) / 2 &&
		 elapsed > longest_reading_us(publisher)))
		return true;

	bool is_long = round->bytes >= publisher->round_bytes || has_held_enough(publisher);

	if (address.ordinal == 0)
		return is_long || elapsed > SLOW_ROUND ||
			   kafka_client_throttled_until(publisher->client) > publisher->now;

	/* A transaction is split only if it cannot arrive whole anyway. */
	return is_long && (!is_transactional || publisher->splits_transactions ||
					   address.position == round->last_held_position ||
					   address.position == publisher->cursor.partial.position);
}

static int64_t
size_of(const Message *message)
{
	return (int64_t) RECORD_OVERHEAD + message->key.len + message->value.len + message->headers.len;
}

/* While we wait for one new topic, ask about those that follow, to save their round trips. */
static void
look_ahead_for_topics(Publisher *publisher, const StoredMessage *waiting)
{
	Topic *topic = topic_named(publisher, waiting->message.topic);
	int64_t bytes = 0;

	if (topic->is_requested)
		return;
	for (const StoredMessage *stored = waiting;
		 stored && bytes < LOOK_AHEAD_BYTES && publisher->topic_count < MAX_OPEN_TOPICS / 2;
		 stored = store_next_message(publisher->store))
	{
		topic = topic_named(publisher, stored->message.topic);
		if (!topic->is_requested && bytes_is_null(stored->message.defect))
			kafka_topic_unavailable(topic_handle(publisher, topic), LANE_TOPIC);
		topic->is_requested = true;
		bytes += size_of(&stored->message);
	}
}

/* Returns the work done, in bytes; 0 if the message must wait. */
static int64_t
take_message(Publisher *publisher, const StoredMessage *stored)
{
	const Message *message = &stored->message;
	int64_t size = size_of(message);

	if (acks_is_full(&publisher->acks))
	{
		kafka_producer_flush(publisher->producer);
		return 0;
	}

	Dispatch result = holds_send_or_hold(publisher, topic_named(publisher, message->topic), stored);

	if (result == DISPATCH_WAIT)
		return 0;
	acks_add(&publisher->acks, stored->address, 0,
			 result == DISPATCH_SENT ? NOT_ACKNOWLEDGED : PLACEMENT_HELD);
	publisher->round.bytes += size;
	publisher->has_progressed = true;
	if (result == DISPATCH_SENT)
	{
		commit_times_add(&publisher->round.commit_times, stored->committed_us);
		return size;
	}
	publisher->round.last_held_position = stored->address.position;
	return size + HOLD_COST_IN_BYTES;
}

static void
end_before(Publisher *publisher, MessageAddress next)
{
	Round *round = &publisher->round;

	cursor_cut(&publisher->cursor, &round->plan.end, next);
	round->plan.is_full = true;
	if (!round->is_overtaking && has_held_enough(publisher))
	{
		holds_note_long_run(publisher->holds);
		/* The next round will probably end as soon, so planning a long one would be wasted. */
		if (round->bytes < publisher->round_bytes)
			publisher->round_bytes = round->bytes;
	}
	round_end(publisher);
}

void
read_messages(Publisher *publisher)
{
	Round *round = &publisher->round;
	int64_t step_bytes = 0;

	if (publisher->acks.added == 0)
		holds_round_planned(publisher);
	acks_write_pages(&publisher->acks, publisher->store, round->plan.end.round);
	do
	{
		const StoredMessage *stored;

		store_seek_messages(publisher->store, &round->span);
		while ((stored = store_next_message(publisher->store)))
		{
			if (must_end_before(publisher, stored->address))
			{
				end_before(publisher, stored->address);
				return;
			}

			int64_t work = step_bytes < STEP_BYTES ? take_message(publisher, stored) : 0;

			if (work == 0)
			{
				round->span.start = stored->address;
				look_ahead_for_topics(publisher, stored);
				wake_by(publisher, publisher->now + RECHECK_INTERVAL);
				return;
			}
			step_bytes += work;
		}
		publisher->acks.at_span_start = true;
	} while (cursor_next_span(&publisher->cursor, &round->plan.end, round->span.last_position,
							  &round->span));
	round_end(publisher);
}

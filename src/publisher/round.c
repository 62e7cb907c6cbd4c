/*
 * The steps of a round: fix its extent, wait until that is durable, send it with the cursor that
 * covers it, commit, and store the receipt.
 */
#include "publisher/internal.h"

/* The cursor is the offset's metadata.  The offset is the end of its empty topic, so lag is 0. */
#define CURSOR_OFFSET 0

#define LEAST_DURABILITY_POLL MILLISECONDS(1)
#define MOST_DURABILITY_POLL MILLISECONDS(100)

void
round_prepare(Publisher *publisher)
{
	Round *round = &publisher->round;

	round->is_begun = false;
	round->started_at = publisher->now;
	round->bytes = 0;
	round->last_held_position = 0;
	round->released_lane = NO_LANE;
	commit_times_reset(&round->commit_times);
	ledger_reset(&publisher->ledger);
}

void
round_begin(Publisher *publisher)
{
	Round *round = &publisher->round;
	char text[CURSOR_TEXT_SIZE];

	cursor_encode(&round->extent.end, text);
	kafka_producer_begin(publisher->producer, CURSOR_OFFSET, text);
	kafka_markers_number_round(publisher->producer, round->extent.end.round);
	round->is_begun = true;
}

static void
commit(Publisher *publisher)
{
	const Cursor *end = &publisher->round.extent.end;
	char text[CURSOR_TEXT_SIZE];

	cursor_encode(end, text);
	kafka_producer_commit(publisher->producer, CURSOR_OFFSET, text);
	go_to(publisher, STEP_AWAIT_COMMIT);
}

void
round_end(Publisher *publisher)
{
	Cursor *end = &publisher->round.extent.end;

	if (!publisher->round.is_begun)
		round_begin(publisher);
	if (end->holds == publisher->cursor.holds && end->releases == publisher->cursor.releases)
	{
		/* Even a release that came to nothing may not commit a cursor that a crash could undo. */
		if (publisher->round.released_lane != NO_LANE)
			go_to(publisher, STEP_AWAIT_DURABLE_SEAL);
		else
			commit(publisher);
		return;
	}
	end->hold_round = end->round;
	kafka_producer_flush(publisher->producer);
	go_to(publisher, STEP_AWAIT_ACKS);
}

/* A standby's progress wakes nobody but waiting commits, so this polls. */
bool
await_durability(Publisher *publisher)
{
	if (store_is_durable(publisher->store))
		return true;
	wake_by(publisher, publisher->now + doubled((publisher->now - publisher->step_since) / 8,
												LEAST_DURABILITY_POLL, MOST_DURABILITY_POLL));
	return false;
}

/* The copies become the cursor's partial position, which puts them before every pending message. */
static bool
start_replay(Publisher *publisher)
{
	Cursor *next = &publisher->round.extent.end;
	int64_t position = publisher->cursor.round + 1;

	if (publisher->cursor.partial.position != 0 ||
		!store_copy_replay(publisher->store, &publisher->cursor, position))
		return false;

	cursor_copy(next, &publisher->cursor);
	next->round++;
	cursor_reopen(next, position);
	store_write_receipt(publisher->store, next);
	cursor_copy(&publisher->cursor, next);
	store_commit_durably(publisher->store);
	go_to(publisher, STEP_BETWEEN_ROUNDS);
	return true;
}

/* With no round to carry it, a receipt of its own says that the last markers have arrived. */
void
advance_stable_round(Publisher *publisher)
{
	Cursor *cursor = &publisher->cursor;

	if (cursor->stable_round == cursor->round ||
		suspects_stable_round(publisher, cursor->round) < cursor->round)
		return;
	cursor->stable_round = ++cursor->round;
	store_write_receipt(publisher->store, cursor);
}

static bool
plan_if_due(Publisher *publisher)
{
	Round *round = &publisher->round;

	if (publisher->now < publisher->next_round_at)
	{
		wake_by(publisher, publisher->next_round_at);
		return false;
	}
	if (start_replay(publisher))
		return true;
	round->is_overtaking = holds_plan_overtaking(publisher);
	if (round->is_overtaking)
	{
		go_to(publisher, STEP_AWAIT_DURABLE_MESSAGES);
		return true;
	}

	publisher->is_idle =
		!extent_plan(publisher->store, &publisher->cursor, publisher->round_bytes, &round->extent);
	if (publisher->is_idle)
	{
		publisher->problem[0] = '\0';
		advance_stable_round(publisher);
		holds_note_idle(publisher);
		return false;
	}
	publisher->next_round_at =
		pace_round(&publisher->pace, round->extent.messages, round->extent.bytes,
				   publisher->host.machine_load(publisher->now), publisher->now);
	go_to(publisher, STEP_AWAIT_DURABLE_MESSAGES);
	return true;
}

/* Releases and new messages take turns, so that neither starves the other. */
static void
choose_round(Publisher *publisher)
{
	int64_t throttled_until = kafka_client_throttled_until(publisher->client);

	/* A quota's pause is better spent with no transaction open. */
	if (publisher->now < throttled_until)
	{
		wake_by(publisher, throttled_until);
		return;
	}
	if (publisher->topics_are_stale)
		topics_close_handles(publisher);
	publisher->topics_are_stale = false;
	if (publisher->topic_count > MAX_OPEN_TOPICS / 2)
		topics_forget(publisher, publisher->cursor.round - 1);
	if (publisher->topic_count > MAX_OPEN_TOPICS / 2)
		topics_forget(publisher, INT64_MAX);

	publisher->round.settlement = SETTLE_NOTHING;
	if (settle_if_due(publisher))
		return;

	bool releases_first = publisher->is_release_turn;

	publisher->is_release_turn = false;
	if (releases_first && holds_release_if_due(publisher))
		return;
	if (plan_if_due(publisher))
		publisher->is_release_turn = true;
	else if (!releases_first)
		holds_release_if_due(publisher);
}

static void
start_reading(Publisher *publisher)
{
	Round *round = &publisher->round;

	round_prepare(publisher);
	round_begin(publisher);
	cursor_next_span(&publisher->cursor, &round->extent.end, 0, &round->span);
	go_to(publisher, STEP_READ);
}

/* Kafka's cursor must not pass a held message, or count a release, that a crash could undo. */
static void
seal(Publisher *publisher)
{
	int64_t round = publisher->round.extent.end.round;

	if (!ledger_write_settled(&publisher->ledger, publisher->store, round))
		return;
	ledger_finish(&publisher->ledger, publisher->store, round);
	store_write_seal(publisher->store, round);
	store_commit_durably(publisher->store);
	go_to(publisher, STEP_AWAIT_DURABLE_SEAL);
}

static void
write_receipt(Publisher *publisher)
{
	Round *round = &publisher->round;
	const CommitTimes *times = &round->commit_times;

	ledger_finish(&publisher->ledger, publisher->store, round->extent.end.round);
	round->extent.end.stable_round = suspects_stable_round(publisher, round->extent.end.round);
	store_write_receipt(publisher->store, &round->extent.end);
	store_commit(publisher->store);
	for (int i = 0; i < times->count; i++)
		publisher->host.delivered(publisher->host.context, times->groups[i].committed_us,
								  times->groups[i].messages);

	holds_round_committed(publisher);
	if (round->released_lane == NO_LANE && round->extent.is_full)
		publisher->next_round_at = publisher->now;
	cursor_copy(&publisher->cursor, &round->extent.end);

	publisher->round_bytes = doubled(publisher->round_bytes, 1, publisher->max_round_bytes);
	if (publisher->cursor.partial.position == 0)
		publisher->splits_transactions = false;
	publisher->backoff_us = 0;
	publisher->problem[0] = '\0';
	go_to(publisher, STEP_BETWEEN_ROUNDS);
}

void
round_take_step(Publisher *publisher)
{
	switch (publisher->step)
	{
		case STEP_BETWEEN_ROUNDS:
			choose_round(publisher);
			break;
		case STEP_AWAIT_DURABLE_MESSAGES:
			if (await_durability(publisher))
				start_reading(publisher);
			break;
		case STEP_READ:
			if (publisher->round.settlement == SETTLE_NOTHING)
				read_messages(publisher);
			else
				settle_take_step(publisher);
			break;
		case STEP_AWAIT_ACKS:
			seal(publisher);
			break;
		case STEP_AWAIT_DURABLE_SEAL:
			if (await_durability(publisher))
				commit(publisher);
			break;
		case STEP_AWAIT_COMMIT:
			if (kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_READY)
				go_to(publisher, STEP_WRITE_RECEIPT);
			break;
		case STEP_WRITE_RECEIPT:
			write_receipt(publisher);
			break;
		default:
			break;
	}
}

/*
 * The steps of a round: plan it, wait until its messages are durable, send them with the cursor
 * that covers them, commit, and store the receipt.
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

	round->is_begun = round->awaits_receipt = false;
	round->started_at = publisher->now;
	round->bytes = 0;
	round->last_held_position = 0;
	round->released_lane = NO_LANE;
	commit_times_reset(&round->commit_times);
	acks_reset(&publisher->acks);
}

void
round_begin(Publisher *publisher)
{
	Round *round = &publisher->round;
	char text[CURSOR_TEXT_SIZE];

	host_assert(!round->is_begun);
	host_assert(round->plan.end.round == publisher->cursor.round + 1 ||
				round->settlement == SETTLE_CURSOR);
	cursor_encode(&round->plan.end, text);
	kafka_producer_begin(publisher->producer, CURSOR_OFFSET, text);
	kafka_markers_number_round(publisher->producer, round->plan.end.round);
	kafka_markers_defer_records(publisher->producer,
								kafka_markers_can_be_dropped(publisher->producer));
	round->is_begun = true;
}

/*
 * If a marker is dropped, only the last receipt tells that round's records from those of this one,
 * which a crash would abort.  So none is sent until that receipt is durable.  Usually some other
 * commit has flushed it, and if not, the flush takes place while Kafka opens the transaction.
 */
void
round_await_last_receipt(Publisher *publisher)
{
	if (!kafka_markers_defers_records(publisher->producer))
		return;
	if (!publisher->round.awaits_receipt)
		store_commit_durably(publisher->store);
	publisher->round.awaits_receipt = true;
	if (await_durability(publisher))
		kafka_markers_defer_records(publisher->producer, false);
}

void
round_commit(Publisher *publisher)
{
	const Cursor *end = &publisher->round.plan.end;
	char text[CURSOR_TEXT_SIZE];

	host_assert(publisher->round.is_begun && end->high_water >= publisher->cursor.high_water);
	host_assert(end->holds >= publisher->cursor.holds &&
				end->releases >= publisher->cursor.releases);
	cursor_encode(end, text);
	kafka_producer_commit(publisher->producer, CURSOR_OFFSET, text);
	go_to(publisher, STEP_AWAIT_COMMIT);
}

void
round_end(Publisher *publisher)
{
	Cursor *end = &publisher->round.plan.end;

	if (!publisher->round.is_begun)
		round_begin(publisher);
	if (end->holds == publisher->cursor.holds && end->releases == publisher->cursor.releases &&
		publisher->round.settlement != SETTLE_SEAL)
	{
		/* A release skips the wait at the start, so its last receipt may not be durable yet. */
		if (publisher->round.released_lane != NO_LANE)
			go_to(publisher, STEP_AWAIT_DURABLE_SEAL);
		else
			round_commit(publisher);
		return;
	}
	end->hold_round = end->round;
	kafka_producer_flush(publisher->producer);
	go_to(publisher, STEP_AWAIT_ACKS);
}

/* PostgreSQL does not wake us when a standby has caught up, so this polls. */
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
	Cursor *next = &publisher->round.plan.end;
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

	publisher->is_idle = !plan_round(publisher->store, &publisher->cursor, publisher->round_bytes,
									 publisher->cursor_size, &round->plan);
	if (publisher->is_idle)
	{
		publisher->problem[0] = '\0';
		advance_stable_round(publisher);
		holds_note_idle(publisher);
		return false;
	}
	publisher->next_round_at =
		pace_round(&publisher->pace, round->plan.messages, round->plan.bytes,
				   publisher->host.machine_load(publisher->now), publisher->now);
	go_to(publisher, STEP_AWAIT_DURABLE_MESSAGES);
	return true;
}

/*
 * After a crash has lost a round's offsets, whatever is open on its topics is taken for that round.
 * Nothing more is written until a receipt says that this no longer holds.
 */
static bool
awaits_stable_round(Publisher *publisher)
{
	if (publisher->has_unknown_offsets && kafka_markers_can_be_dropped(publisher->producer))
	{
		advance_stable_round(publisher);
		publisher->has_unknown_offsets = publisher->cursor.stable_round < publisher->cursor.round;
		return publisher->has_unknown_offsets;
	}
	return false;
}

/*
 * If a crash lost the next round's offsets, aborted records that are still open would be taken for
 * that round's, and committed.  So each partition of an aborted round is first seen closed, or
 * stored as suspect.
 */
static bool
awaits_abort_markers(Publisher *publisher)
{
	publisher->has_aborted =
		publisher->has_aborted && kafka_markers_doubt_abort(publisher->producer);
	return publisher->has_aborted;
}

/* Releases and new messages take turns, so that neither starves the other. */
void
round_choose(Publisher *publisher)
{
	int64_t throttled_until = kafka_client_throttled_until(publisher->client);

	/* An open transaction would hide other producers' messages during a quota's pause. */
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
	if (settle_if_due(publisher) || awaits_stable_round(publisher) ||
		awaits_abort_markers(publisher))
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

void
round_start_reading(Publisher *publisher)
{
	Round *round = &publisher->round;

	round_prepare(publisher);
	round_begin(publisher);
	cursor_next_span(&publisher->cursor, &round->plan.end, 0, &round->span);
	go_to(publisher, STEP_READ);
}

/*
 * If Kafka committed a cursor past a held message and a crash then lost its row, the message would
 * be gone.  So holds and releases are made durable first, with a seal to prove it.
 */
void
round_seal(Publisher *publisher)
{
	int64_t round = publisher->round.plan.end.round;

	if (!acks_write_pages(&publisher->acks, publisher->store, round))
		return;
	acks_finish(&publisher->acks, publisher->store, round);
	host_assert(publisher->round.plan.end.hold_round == round);
	store_write_seal(publisher->store, round);
	store_commit_durably(publisher->store);
	go_to(publisher, STEP_AWAIT_DURABLE_SEAL);
}

void
round_write_receipt(Publisher *publisher)
{
	Round *round = &publisher->round;
	const CommitTimes *times = &round->commit_times;

	acks_finish(&publisher->acks, publisher->store, round->plan.end.round);
	round->plan.end.stable_round = suspects_stable_round(publisher, round->plan.end.round);
	host_assert(publisher->acks.written == publisher->acks.added);
	host_assert(round->plan.end.stable_round >= publisher->cursor.stable_round);
	store_write_receipt(publisher->store, &round->plan.end);
	store_commit(publisher->store);
	for (int i = 0; i < times->count; i++)
		publisher->host.delivered(publisher->host.context, times->groups[i].committed_us,
								  times->groups[i].messages);

	holds_round_committed(publisher);
	publisher->has_sealed_suspects |= round->settlement == SETTLE_SEAL;
	if (round->released_lane == NO_LANE && round->plan.is_full)
		publisher->next_round_at = publisher->now;
	cursor_copy(&publisher->cursor, &round->plan.end);

	publisher->round_bytes = doubled(publisher->round_bytes, 1, publisher->max_round_bytes);
	if (publisher->cursor.partial.position == 0)
		publisher->splits_transactions = false;
	publisher->backoff_us = 0;
	publisher->problem[0] = '\0';
	go_to(publisher, STEP_BETWEEN_ROUNDS);
}

/*
 * Ends the transaction that a dropped marker has left open on a suspect partition.
 *
 * A settlement is a round that adds the partition to its Kafka transaction, and so gives it a
 * marker. It commits if only committed messages are open there, and otherwise aborts.  An
 * interrupted one aborts too.  So the store first records that the messages are open: if they are
 * later found closed and no commit explains it, they were aborted, and another round sends the kept
 * copies.
 */
#include "publisher/internal.h"

#include <stdio.h>

#include "kafka/protocol/util.h"

#define RESEND_STEP_MESSAGES 1024
#define RECHECK_INTERVAL MILLISECONDS(50)

static void
set_open(Suspect *suspect, int64_t first_offset, int64_t open_through)
{
	suspect->stage = SUSPECT_OPEN;
	suspect->first_offset = first_offset;
	suspect->open_through = open_through;
}

static void
forget_messages(Publisher *publisher, Suspect *suspect)
{
	store_delete_suspect(publisher->store, suspect);
	suspect->stage = SUSPECT_WATCHED;
	suspect->end_offset = 0;
	store_write_suspect(publisher->store, suspect);
}

/* A stable offset below ours with nothing stuck means a new log: the topic or its data was lost. */
static bool
is_still_open(const KafkaSuspect *seen, const Suspect *suspect)
{
	return seen->stable_offset == suspect->open_through ||
		   (seen->stable_offset < suspect->open_through && seen->is_stuck);
}

/* Takes in the leader's answer.  False if another producer's transaction hides ours. */
static bool
update_stage(Publisher *publisher, const KafkaSuspect *seen, Suspect *suspect)
{
	int64_t stable = seen->stable_offset;
	/* Records at unknown offsets are stable only once all from before this leader are. */
	int64_t old_records_end = max64(stable, seen->epoch_start - 1);

	if (suspect->stage == SUSPECT_WATCHED && (suspect->end_offset > 0 || seen->is_stuck))
	{
		const DeliveredMessage *kept = store_kept_message(publisher->store, suspect, stable);

		if (kept && kept->offset == stable)
			set_open(suspect, stable, stable);
		else if (kept && seen->is_stuck && kept->offset >= UNKNOWN_OFFSETS)
			set_open(suspect, UNKNOWN_OFFSETS, old_records_end);
		else if (kept && seen->is_stuck)
			return false;
	}
	else if (suspect->stage == SUSPECT_COMMITTED && stable <= suspect->open_through)
		suspect->stage = SUSPECT_OPEN;
	else if (suspect->stage == SUSPECT_RESENT && seen->is_stuck)
		set_open(suspect, suspect->first_offset, old_records_end);
	else if (suspect->stage == SUSPECT_COMMITTED || suspect->stage == SUSPECT_RESENT)
		forget_messages(publisher, suspect);
	return true;
}

static Settlement
choose_settlement(const KafkaSuspect *seen, const Suspect *suspect)
{
	if (suspect->stage == SUSPECT_OPEN && is_still_open(seen, suspect))
	{
		/* If the old leader's log ended with our last committed record, no aborted one follows. */
		bool is_mixed = seen->may_have_aborted && seen->epoch_start != suspect->end_offset &&
						suspect->first_offset < UNKNOWN_OFFSETS;

		return is_mixed ? SETTLE_ABORT : SETTLE_COMMIT;
	}
	if (seen->is_stuck)
		return SETTLE_ABORT;
	return suspect->stage == SUSPECT_OPEN ? SETTLE_RESEND : SETTLE_NOTHING;
}

static void
plan_settlement(Publisher *publisher, Suspect *suspect, Settlement settlement)
{
	static const char *const actions[] = {[SETTLE_COMMIT] = "committing it",
										  [SETTLE_ABORT] = "aborting it, if it is this producer's",
										  [SETTLE_RESEND] = "sending its messages again"};
	Round *round = &publisher->round;
	char warning[sizeof(publisher->problem)];

	snprintf(warning, sizeof(warning),
			 "Kafka left a transaction open on partition %d of topic \"%s\"; %s",
			 suspect->partition, suspect->topic, actions[settlement]);
	publisher->host.warn(publisher->host.context, warning);

	cursor_copy(&round->plan.end, &publisher->cursor);
	suspect->round = ++round->plan.end.round;
	if (settlement != SETTLE_ABORT)
		suspect->stage = settlement == SETTLE_COMMIT ? SUSPECT_COMMITTING : SUSPECT_RESENDING;
	store_write_suspect(publisher->store, suspect);
	store_commit_durably(publisher->store);
	round->plan.is_full = true;
	round->settlement = settlement;
	round->suspect = *suspect;
	go_to(publisher, STEP_AWAIT_DURABLE_MESSAGES);
}

/*
 * An asynchronous standby may never learn that the messages were open.  So a sealed round comes
 * before any attempt that could abort them.  A successor that lacks the seal then knows that it has
 * lost something.
 */
static void
plan_seal(Publisher *publisher, const Suspect *suspect)
{
	Round *round = &publisher->round;

	store_write_suspect(publisher->store, suspect);
	cursor_copy(&round->plan.end, &publisher->cursor);
	round->plan.end.round++;
	round->plan.is_full = true;
	round->settlement = SETTLE_SEAL;
	go_to(publisher, STEP_AWAIT_DURABLE_MESSAGES);
}

/* True if that began a round. */
static bool
examine(Publisher *publisher, const KafkaSuspect *seen)
{
	Settlement settlement = SETTLE_NOTHING;
	Suspect suspect;

	suspect_find(publisher, seen, &suspect);
	kafka_suspect_saved(seen->topic, seen->partition);
	host_assert(suspect.stage != SUSPECT_COMMITTING && suspect.stage != SUSPECT_RESENDING);

	SuspectStage stored_stage = suspect.stage;

	if (!seen->is_gone)
	{
		if (!update_stage(publisher, seen, &suspect))
			return false;
		settlement = choose_settlement(seen, &suspect);
	}
	if (settlement == SETTLE_NOTHING)
	{
		/* No later round may write there while a crash could still bring the suspect back. */
		store_delete_suspect(publisher->store, &suspect);
		store_commit_durably(publisher->store);
		kafka_suspect_clear(seen->topic, seen->partition);
		publisher->has_progressed = true;
		return false;
	}
	publisher->has_sealed_suspects &= suspect.stage == stored_stage;
	if (seen->may_settle && suspect.stage == SUSPECT_OPEN && !publisher->has_sealed_suspects)
		plan_seal(publisher, &suspect);
	else if (seen->may_settle)
		plan_settlement(publisher, &suspect, settlement);
	else if (suspect.stage != stored_stage)
		store_write_suspect(publisher->store, &suspect);
	return seen->may_settle;
}

bool
settle_if_due(Publisher *publisher)
{
	KafkaSuspect seen;

	if (kafka_markers_need_start(publisher->producer))
	{
		recovery_restart(publisher);
		return true;
	}
	suspects_save(publisher);
	for (int position = 0; kafka_suspect_next(publisher->producer, &position, &seen);)
		if ((seen.has_answer || seen.is_gone) && examine(publisher, &seen))
			return true;
	return false;
}

/* The message was on its partition before those that are held for it, so it passes their lane. */
static Dispatch
dispatch_again(Publisher *publisher, Topic *topic, const DeliveredMessage *kept, Hold *hold)
{
	Message message = *kept->message;

	message.partition = publisher->round.released_lane = kept->partition;

	Dispatch result = dispatch(publisher, topic, &message, hold);

	publisher->round.released_lane = NO_LANE;
	return result;
}

/* True once all copies are in batches.  The suspect's first offset moves along in memory. */
static bool
resend_some(Publisher *publisher, Topic *topic)
{
	Suspect *suspect = &publisher->round.suspect;

	for (int i = 0; i < RESEND_STEP_MESSAGES; i++)
	{
		const DeliveredMessage *kept =
			store_kept_message(publisher->store, suspect, suspect->first_offset);
		Hold hold;

		if (kept == NULL)
			return true;

		Dispatch result = dispatch_again(publisher, topic, kept, &hold);

		if (result == DISPATCH_HOLD)
			recovery_begin(publisher, KAFKA_FAILURE_ABORTABLE, hold.error);
		if (result != DISPATCH_SENT)
			break;
		suspect->first_offset = kept->offset + 1;
		publisher->has_progressed = true;
	}
	wake_by(publisher, publisher->now + RECHECK_INTERVAL);
	return false;
}

/*
 * The marker of the cursor's group can be dropped too, and then Kafka's cursor never becomes
 * stable. Aborting it falls back on the last receipt, which may repeat a round in doubt but skips
 * nothing.
 */
void
settle_cursor(Publisher *publisher)
{
	publisher->host.warn(publisher->host.context,
						 "Kafka left a transaction open on the cursor's group; aborting it");
	recovery_cancel(publisher);
	cursor_copy(&publisher->round.plan.end, &publisher->cursor);
	publisher->round.settlement = SETTLE_CURSOR;
	round_prepare(publisher);
	round_begin(publisher);
	go_to(publisher, STEP_READ);
}

void
settle_take_step(Publisher *publisher)
{
	Round *round = &publisher->round;
	Topic *topic = NULL;

	if (round->settlement != SETTLE_CURSOR && round->settlement != SETTLE_SEAL)
	{
		topic = topic_named(publisher, bytes_of_string(round->suspect.topic));
		kafka_suspect_settle(topic_handle(publisher, topic), round->suspect.partition);
	}
	if (round->settlement == SETTLE_ABORT || round->settlement == SETTLE_CURSOR)
	{
		wake_by(publisher, publisher->now + RECHECK_INTERVAL);
		if (kafka_markers_are_enlisted(publisher->producer))
			recovery_restart(publisher);
	}
	else if (round->settlement != SETTLE_RESEND || resend_some(publisher, topic))
		round_end(publisher);
}

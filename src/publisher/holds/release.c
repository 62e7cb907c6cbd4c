/*
 * Sends held messages once their lane looks open.
 *
 * A release is a round of its own, so a failed attempt costs new messages nothing but the time.  It
 * is committed or rolled back before the next round, so a newer message of a key either finds the
 * key's chain or comes after all of it.
 *
 * Nothing tells the relay when a topic is created or a broker returns, so it looks, in passes.  A
 * pass visits every lane that has unparked messages, in the order of topic and lane:
 *
 * - A lane that is backing off, or that the metadata still shows as unavailable, is passed over.
 * - A lane that has delivered nothing since it was refused gets a trial: a few messages, under a
 *   short timeout, since new messages wait while it lasts.
 * - Any other gets a full round.  A message that cannot go after all is parked if it is refused, or
 *   moved with its chain to the lane of what it now waits for.
 *
 * A pass is spread over many steps of the publisher, with rounds of new messages between them. When
 * it ends, the closed lanes that it did not meet are empty, and open.  The next pass starts at once
 * if this one got anywhere, a little later if there is something to wait for, and otherwise not
 * until a message is held, the user decides, or a round fails.
 */
#include "publisher/holds/internal.h"

#define LANES_PER_STEP 64
#define PASS_INTERVAL MILLISECONDS(100)
#define PASS_INTERVAL_PER_LANE MILLISECONDS(1)

#define MAX_RELEASES_PER_ROUND 8192
#define MAX_TURNS_ON_LANE 32
#define MAX_RELEASES_PER_TRIAL 16
#define TRIAL_TIMEOUT_MS 1000

/* False if the rest of the lane has to wait. */
static bool
release_message(Publisher *publisher, Topic *topic, HeldEntry *held)
{
	Holds *holds = publisher->holds;
	const StoredMessage *stored = store_read_held(publisher->store);
	bool has_key = !bytes_is_null(held->key);
	uint32_t key_hash = has_key ? host_crc32c(held->key.data, held->key.len) : 0;
	Hold hold;
	Dispatch result = dispatch(publisher, topic, &stored->message, &hold);

	host_assert(!held->hold.parked && !held->hold.refused);
	host_assert(held->number > holds->pass.lane.after_number &&
				held->number <= publisher->cursor.holds);
	if (result == DISPATCH_WAIT)
		return false;
	if (result == DISPATCH_SENT)
	{
		MessageAddress address = {RELEASE_POSITION, ++publisher->round.plan.end.releases};

		if (has_key)
			filter_add(holds->released_keys, sizeof(holds->released_keys), key_hash);
		store_release(publisher->store, address.ordinal);
		acks_add(&publisher->acks, address, held->number, NOT_ACKNOWLEDGED);
		commit_times_add(&publisher->round.commit_times, stored->committed_us);
		return true;
	}
	if (hold.refused)
	{
		char error[HOLD_ERROR_SIZE]; /* the registry may be asked again, and overwrite its reason */

		snprintf(error, sizeof(error), "%s", hold.error);
		if (set_aside_refused(publisher, topic, held, hold.error_code, error))
			return true;
		/* parking.c does the rest. */
		refusal_add(&holds->refused_held, (MessageAddress){.ordinal = held->number},
					hold.error_code, error);
		return false;
	}
	if (hold.lane == publisher->round.released_lane)
	{
		lane_back_off(lane_find_closed(topic, hold.lane), publisher->now);
		return false;
	}

	/* If this round failed, what it has released of the chain would return to the old lane alone.
	 */
	if (has_key && filter_has(holds->released_keys, sizeof(holds->released_keys), key_hash))
		return false;
	chain_move(publisher->store, held, hold.lane, hold.error);
	return true;
}

/*
 * Until VACUUM has removed them, finding a lane's first message means stepping over all that have
 * left it.  So a long lane gets several turns in a row, each going on from the last.
 */
static void
stay_on_lane(Pass *pass)
{
	pass->stays_on_lane = ++pass->turns_on_lane < MAX_TURNS_ON_LANE;
}

/* True if that began a round. */
static bool
release_lane(Publisher *publisher, Topic *topic, bool is_trial)
{
	Holds *holds = publisher->holds;
	Round *round = &publisher->round;
	HeldEntry *held = NULL;
	int limit = is_trial ? MAX_RELEASES_PER_TRIAL : MAX_RELEASES_PER_ROUND;

	host_assert(!holds->parking.is_unparking && holds->refused_held.count == 0);
	cursor_copy(&round->plan.end, &publisher->cursor);
	round->plan.end.round++;
	round_prepare(publisher);
	round->released_lane = holds->pass.lane.lane;
	holds->topic = topic;
	memset(holds->released_keys, 0, sizeof(holds->released_keys));

	store_seek_lane(publisher->store, &holds->pass.lane);
	while ((held = store_next_held(publisher->store)) && limit-- > 0 &&
		   !acks_is_full(&publisher->acks) && release_message(publisher, topic, held))
	{
		holds->pass.lane.after_number = held->number;
		holds->pass.has_progressed = true;
	}
	holds->empties_lane = held == NULL;

	if (!round->is_begun)
	{
		/* All that it looked at was parked or moved, and there is more. */
		if (limit < 0)
			stay_on_lane(&holds->pass);
		return false;
	}
	if (is_trial)
		kafka_producer_limit_round(publisher->producer, TRIAL_TIMEOUT_MS);
	round_end(publisher);
	return true;
}

/*
 * A topic can come back with fewer partitions, and the message that asked for this one can be
 * discarded.  A chain whose first message did not ask for it goes elsewhere.
 */
static void
reroute_if_partition_is_gone(Publisher *publisher, Topic *topic, ClosedLane *closed)
{
	Holds *holds = publisher->holds;
	int32_t partitions = kafka_topic_partition_count(topic->handle);
	HeldEntry *held;

	if (partitions == 0 || closed->lane < partitions)
	{
		closed->rerouted_version = 0;
		return;
	}
	if (closed->rerouted_version == holds->chains_version || !lock_chains(publisher))
		return;
	closed->rerouted_version = holds->chains_version;
	store_seek_lane(publisher->store, &holds->pass.lane);
	for (int i = 0; i < MAX_RELEASES_PER_ROUND && (held = store_next_held(publisher->store)); i++)
		if (store_read_held(publisher->store)->message.partition != closed->lane &&
			chain_begins_with(publisher->store, held))
		{
			chain_move(publisher->store, held, LANE_RECORD, closed->error);
			closed->rerouted_version = 0;
		}
}

/* A lane may be very long, so only its first chain is told that the reason has changed. */
static void
show_new_error(Publisher *publisher, Topic *topic, ClosedLane *closed)
{
	if (!closed->has_new_error || !lock_chains(publisher))
		return;
	store_seek_lane(publisher->store, &publisher->holds->pass.lane);

	HeldEntry *first = store_next_held(publisher->store);

	if (first)
		chain_move(publisher->store, first, closed->lane, closed->error);
	warn_of_hold(publisher, topic, closed->error);
	closed->has_new_error = false;
}

/* True if that began a round. */
static bool
visit_lane(Publisher *publisher, const Pass *pass)
{
	int32_t lane = pass->lane.lane;
	Topic *topic = topic_named(publisher, bytes_of_string(pass->lane.topic));
	ClosedLane *closed = lane_find_closed(topic, lane);

	if (lane == LANE_RECORD)
		return lock_chains(publisher) && release_lane(publisher, topic, false);

	if (closed == NULL)
		closed =
			lane_close(publisher->holds, topic, lane, "earlier messages are held, and go first");
	closed->used_in_pass = pass->number;
	show_new_error(publisher, topic, closed);
	if (publisher->now < closed->retry_at ||
		(lane != LANE_TOPIC && lane_find_closed(topic, LANE_TOPIC)))
		return false;
	if (kafka_topic_unavailable(topic_handle(publisher, topic), lane))
	{
		reroute_if_partition_is_gone(publisher, topic, closed);
		return false;
	}
	return lock_chains(publisher) && release_lane(publisher, topic, !closed->has_delivered);
}

/* False at the end of the pass. */
static bool
choose_lane(Pass *pass, Store *store)
{
	if (pass->stays_on_lane)
	{
		pass->stays_on_lane = false;
		return true;
	}
	pass->lane.after_number = 0;
	pass->turns_on_lane = 0;
	if (!store_next_lane(store, &pass->lane))
		return false;
	pass->lanes++;
	return true;
}

static void
end_pass(Publisher *publisher, Pass *pass)
{
	int64_t due_at = KAFKA_NEVER;

	lanes_open_empty(publisher);
	if (pass->has_progressed)
		due_at = publisher->now;
	else if (pass->lanes > 0 || publisher->holds->closed_lane_count > 0)
		due_at = publisher->now + PASS_INTERVAL + pass->lanes * PASS_INTERVAL_PER_LANE;
	*pass = (Pass){pass->number + 1, due_at};
}

bool
holds_release_if_due(Publisher *publisher)
{
	Pass *pass = &publisher->holds->pass;

	if (!parking_update(publisher))
		return false;
	for (int i = 0; i < LANES_PER_STEP && publisher->now >= pass->due_at; i++)
	{
		if (!choose_lane(pass, publisher->store))
		{
			end_pass(publisher, pass);
			break;
		}
		if (visit_lane(publisher, pass))
			return true;
		if (publisher->holds->parking.budget <= 0)
			break;
	}
	wake_by(publisher, pass->due_at);
	return false;
}

void
release_committed(Publisher *publisher)
{
	Holds *holds = publisher->holds;
	ClosedLane *closed = lane_find_closed(holds->topic, publisher->round.released_lane);

	/* Chains may have ended, so the filter is loaded anew. */
	holds->topic->holds.chains_version = 0;
	if (holds->empties_lane && closed)
		lane_open(holds, holds->topic, closed);
	else if (!holds->empties_lane && publisher->acks.added > 0)
	{
		stay_on_lane(&holds->pass);
		if (closed)
			closed->has_delivered = true;
	}
}

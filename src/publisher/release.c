/*
 * Sends held messages once their lane looks open.
 *
 * A release is a round of its own, so a failed attempt costs new messages nothing but the time.  It
 * is committed or rolled back before the next round, so newer messages of a key either find its
 * chain or come after all of it.
 */
#include "publisher/internal.h"

#include "base/host.h"

#define LANES_PER_STEP 64
#define PASS_INTERVAL MILLISECONDS(100)
#define PASS_INTERVAL_PER_LANE MILLISECONDS(1)

#define MAX_RELEASES_PER_ROUND 8192
#define MAX_PARKING_PER_STEP (LEDGER_SIZE / 16)
#define MAX_ROUNDS_ON_LANE 32
#define MAX_RELEASES_PER_PROBE 16
#define PROBE_TIMEOUT_MS 1000

/* Notes that the user has retried or discarded something, and starts to unpark what that frees. */
static void
notice_decisions(Publisher *publisher)
{
	DecisionTotals totals = store_decisions(publisher->store);
	bool has_retried = totals.retries != publisher->decisions.retries;

	if (publisher->has_seen_decisions && !has_retried &&
		totals.discarded == publisher->decisions.discarded)
		return;
	if (has_retried)
	{
		/* The topic may have been mended. */
		publisher->retried_at = publisher->now;
		refusals_forget(&publisher->refused_held, NULL);
	}
	publisher->has_seen_decisions = true;
	publisher->decisions = totals;
	publisher->decided_at = publisher->now;
	publisher->parking.is_unparking = true;
	publisher->parking.unparked_through = (Lane){.parked = true};
}

/* False if there are more than one step may park. */
static bool
park_refused(Publisher *publisher)
{
	const RefusedRecord *refused;

	while ((refused = refusal_oldest(&publisher->refused_held)))
	{
		store_seek_number(publisher->store, refused->address.ordinal);

		HeldEntry *entry = store_next_held(publisher->store);

		if (publisher->parking.budget <= 0 ||
			(entry && !entry->hold.parked &&
			 !chain_park(publisher->store, &publisher->parking, entry, refused->error_code,
						 refused->error)))
			return false;
		refusal_forget_oldest(&publisher->refused_held);
	}
	return true;
}

/*
 * Brings the parked messages up to date with the user's wishes and with Kafka's refusals.  False if
 * that is not finished, and then nothing may be released.
 */
static bool
update_parking(Publisher *publisher)
{
	Parking *parking = &publisher->parking;

	parking->budget = MAX_PARKING_PER_STEP;
	if (!parking->is_unparking)
		notice_decisions(publisher);
	if (!parking->is_unparking && publisher->refused_held.count == 0)
		return true;
	if (!store_lock_holds(publisher->store))
	{
		wake_by(publisher, publisher->now + PASS_INTERVAL);
		return false;
	}

	/* The last holder of the lock may have changed the chain that is half parked. */
	if (!parking->is_unparking)
		notice_decisions(publisher);
	if (parking->is_unparking)
	{
		parking->is_unparking = !chains_unpark(publisher->store, parking);
		publisher->chains_version += !parking->is_unparking;
	}
	publisher->release_at = publisher->now;
	wake_by(publisher, publisher->now);
	return !parking->is_unparking && park_refused(publisher);
}

static uint8_t *
released_key_bit(Round *round, Bytes key, uint8_t *bit)
{
	uint32_t hash = bytes_is_null(key) ? 0 : host_crc32c(key.data, key.len);

	*bit = bytes_is_null(key) ? 0 : 1 << hash % 8;
	return &round->released_keys[hash / 8 % sizeof(round->released_keys)];
}

/* False if the rest of the lane has to wait. */
static bool
release_message(Publisher *publisher, Topic *topic, HeldEntry *held)
{
	Round *round = &publisher->round;
	const StoredMessage *stored = store_read_held(publisher->store);
	uint8_t bit;
	uint8_t *released = released_key_bit(round, held->key, &bit);
	Hold hold;
	Dispatch result = dispatch(publisher, topic, &stored->message, &hold);

	if (result == DISPATCH_WAIT)
		return false;
	if (result == DISPATCH_SENT)
	{
		MessageAddress address = {RELEASE_POSITION, ++round->extent.end.releases};

		*released |= bit;
		store_release(publisher->store, address.ordinal);
		ledger_add(&publisher->ledger, address, held->number, LEDGER_UNSETTLED);
		commit_times_add(&round->commit_times, stored->committed_us);
	}
	else if (hold.refused)
	{
		if (chain_park(publisher->store, &publisher->parking, held, hold.error_code, hold.error))
			return true;
		refusal_add(&publisher->refused_held, (MessageAddress){.ordinal = held->number},
					hold.error_code, hold.error);
		return false;
	}
	else if (hold.lane != round->released_lane)
	{
		/* If this round failed, the head of the chain would come back to the old lane alone. */
		if (*released & bit)
			return false;
		chain_move(publisher->store, held, hold.lane, hold.error);
	}
	else
	{
		block_back_off(publisher, topic_find_block(topic, hold.lane));
		return false;
	}
	return true;
}

static void
stay_on_lane(Publisher *publisher)
{
	if (++publisher->rounds_on_lane < MAX_ROUNDS_ON_LANE)
		publisher->stay_version = publisher->chains_version;
}

/* True if that began a round. */
static bool
release_lane(Publisher *publisher, Topic *topic, bool is_probe)
{
	Round *round = &publisher->round;
	HeldEntry *held = NULL;
	int limit = is_probe ? MAX_RELEASES_PER_PROBE : MAX_RELEASES_PER_ROUND;

	cursor_copy(&round->extent.end, &publisher->cursor);
	round->extent.end.round++;
	round_prepare(publisher);
	memset(round->released_keys, 0, sizeof(round->released_keys));
	round->released_topic = topic;
	round->released_lane = publisher->lane.lane;

	store_seek_lane(publisher->store, &publisher->lane);
	while ((held = store_next_held(publisher->store)) && limit-- > 0 &&
		   !ledger_is_full(&publisher->ledger) && release_message(publisher, topic, held))
	{
		publisher->lane.after_number = held->number;
		publisher->released_in_pass = true;
	}
	round->drains_lane = held == NULL;

	if (!round->is_begun)
	{
		/* All that it looked at was parked or moved, and there is more. */
		if (limit < 0)
			stay_on_lane(publisher);
		return false;
	}
	if (is_probe)
		kafka_producer_limit_round(publisher->producer, PROBE_TIMEOUT_MS);
	round_end(publisher);
	return true;
}

/* A topic can come back with fewer partitions.  What did not ask for this one goes elsewhere. */
static void
reroute_if_partition_is_gone(Publisher *publisher, Topic *topic, Block *block)
{
	int32_t partitions = kafka_topic_partition_count(topic->handle);
	HeldEntry *held;

	if (partitions == 0 || block->lane < partitions)
	{
		block->rerouted_version = 0;
		return;
	}
	if (block->rerouted_version == publisher->chains_version || !store_lock_holds(publisher->store))
		return;
	block->rerouted_version = publisher->chains_version;
	store_seek_lane(publisher->store, &publisher->lane);
	for (int i = 0; i < MAX_RELEASES_PER_ROUND && (held = store_next_held(publisher->store)); i++)
		if (store_read_held(publisher->store)->message.partition < 0)
		{
			chain_move(publisher->store, held, LANE_RECORD, block->error);
			block->rerouted_version = 0;
		}
}

/* A lane may be very long, so only its head is told that the reason has changed. */
static void
show_new_error(Publisher *publisher, Topic *topic, Block *block)
{
	if (!block->has_new_error || !store_lock_holds(publisher->store))
		return;
	store_seek_lane(publisher->store, &publisher->lane);

	HeldEntry *head = store_next_held(publisher->store);

	if (head)
		chain_move(publisher->store, head, block->lane, block->error);
	warn_of_hold(publisher, topic, block->error);
	block->has_new_error = false;
}

static bool
try_lane(Publisher *publisher)
{
	int32_t lane = publisher->lane.lane;
	Topic *topic = topic_named(publisher, bytes_of_string(publisher->lane.topic));
	Block *block = topic_find_block(topic, lane);

	if (lane == LANE_RECORD)
		return store_lock_holds(publisher->store) && release_lane(publisher, topic, false);

	if (block == NULL)
		block = topic_block(publisher, topic, lane, "earlier messages are held, and go first");
	block->pass = publisher->pass;
	show_new_error(publisher, topic, block);
	if (publisher->now < block->retry_at ||
		(lane != LANE_TOPIC && topic_find_block(topic, LANE_TOPIC)))
		return false;
	if (kafka_topic_unavailable(topic_handle(publisher, topic), lane))
	{
		reroute_if_partition_is_gone(publisher, topic, block);
		return false;
	}
	return store_lock_holds(publisher->store) && release_lane(publisher, topic, block->is_doubtful);
}

/*
 * Until VACUUM has removed them, finding a lane's head means passing all that it has released.  So
 * a long lane gets several rounds, each going on from the last.
 */
static bool
choose_lane(Publisher *publisher)
{
	bool stays = publisher->stay_version == publisher->chains_version;

	publisher->stay_version = 0;
	if (stays)
		return true;
	publisher->lane.after_number = 0;
	publisher->rounds_on_lane = 0;
	if (!store_next_lane(publisher->store, &publisher->lane))
		return false;
	publisher->lanes_in_pass++;
	return true;
}

static void
end_pass(Publisher *publisher)
{
	blocks_lift_empty(publisher);
	if (publisher->released_in_pass)
		publisher->release_at = publisher->now;
	else if (publisher->lanes_in_pass > 0 || publisher->block_count > 0)
		publisher->release_at =
			publisher->now + PASS_INTERVAL + publisher->lanes_in_pass * PASS_INTERVAL_PER_LANE;
	else
		publisher->release_at = KAFKA_NEVER;

	publisher->lane.topic[0] = '\0';
	publisher->pass++;
	publisher->lanes_in_pass = 0;
	publisher->released_in_pass = false;
}

/* True if a round has begun. */
bool
release_if_due(Publisher *publisher)
{
	if (!update_parking(publisher))
		return false;
	for (int i = 0; i < LANES_PER_STEP && publisher->now >= publisher->release_at; i++)
	{
		if (!choose_lane(publisher))
		{
			end_pass(publisher);
			break;
		}
		if (try_lane(publisher))
			return true;
		if (publisher->parking.budget <= 0)
			break;
	}
	wake_by(publisher, publisher->release_at);
	return false;
}

void
release_committed(Publisher *publisher)
{
	Topic *topic = publisher->round.released_topic;
	Block *block = topic_find_block(topic, publisher->round.released_lane);

	topic->chains_version = 0;
	if (!publisher->round.drains_lane && publisher->ledger.added > 0)
		stay_on_lane(publisher);
	if (block && publisher->round.drains_lane)
		topic_unblock(publisher, topic, block);
	else if (block && publisher->ledger.added > 0)
		block->is_doubtful = false;
}

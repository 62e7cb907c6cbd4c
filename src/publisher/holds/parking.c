/*
 * Keeps the parked messages up to date: unparks what a retry or a discard has freed, and parks what
 * Kafka refused during a release.  Either can concern a million messages, so it is done in steps,
 * between which new messages go on.
 */
#include "publisher/holds/internal.h"

#define MESSAGES_PER_STEP (MAX_PENDING_ACKS / 16)
#define LOCK_RETRY MILLISECONDS(100)

/*
 * Unparking scans all parked messages, so a decision that comes meanwhile waits for the next scan.
 * A mend cannot wait, since it may have put a message ahead of those that would be released.
 */
static void
notice_decisions(Publisher *publisher)
{
	Holds *holds = publisher->holds;
	DecisionTotals totals = store_decisions(publisher->store);
	bool has_retried = totals.retries != holds->decisions.retries;

	if ((holds->parking.is_unparking && totals.mends == holds->decisions.mends) ||
		(!has_retried && totals.discarded == holds->decisions.discarded))
		return;
	if (has_retried)
	{
		/* The topic may have been mended. */
		holds->retried_at = publisher->now;
		refusals_forget(&holds->refused_held, NULL);
	}
	holds->decisions = totals;
	holds->decided_at = publisher->now;
	holds->parking.is_unparking = true;
	holds->parking.unparked_through = (Lane){.parked = true};
}

/* False if the step's budget ran out. */
static bool
park_refused(Publisher *publisher)
{
	Holds *holds = publisher->holds;
	Store *store = publisher->store;
	Lane lane = holds->pass.lane;
	HeldEntry *entry = NULL;
	int64_t next_unparked = 0;

	for (const RefusedRecord *refused; (refused = refusal_oldest(&holds->refused_held));)
	{
		int64_t number = refused->address.ordinal;

		/* A message that is not found has been discarded, or parked behind an earlier one. */
		if (number > next_unparked)
		{
			lane.after_number = number - 1;
			store_seek_lane(store, &lane);
			entry = store_next_held(store);
			next_unparked = entry ? entry->number : INT64_MAX;
		}
		if (entry && entry->number == number)
		{
			if (holds->parking.budget <= 0 ||
				!set_aside_refused(publisher, topic_named(publisher, entry->topic), entry,
								   refused->error_code, refused->error))
				return false;
			entry = NULL;
		}
		refusal_forget_oldest(&holds->refused_held);
	}
	return true;
}

bool
parking_update(Publisher *publisher)
{
	Holds *holds = publisher->holds;
	Parking *parking = &holds->parking;

	parking->budget = MESSAGES_PER_STEP;
	notice_decisions(publisher);
	if (!parking->is_unparking && holds->refused_held.count == 0)
		return true;
	if (!store_lock_holds(publisher->store))
	{
		wake_by(publisher, publisher->now + LOCK_RETRY);
		return false;
	}

	/* The last holder of the lock may have changed the chain that is half parked. */
	notice_decisions(publisher);
	if (parking->is_unparking && chains_unpark(publisher->store, parking))
	{
		parking->is_unparking = false;
		holds->chains_version++;
		/* Earlier messages of the lane may be unparked now, and must go first. */
		holds->pass.stays_on_lane = false;
	}
	holds->pass.due_at = publisher->now;
	wake_by(publisher, publisher->now);
	return !parking->is_unparking && park_refused(publisher);
}

bool
lock_chains(Publisher *publisher)
{
	return store_lock_holds(publisher->store) &&
		   store_decisions(publisher->store).mends == publisher->holds->decisions.mends;
}

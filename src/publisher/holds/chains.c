/*
 * Keeps the held messages of one topic and key, a chain, in order.
 *
 * A chain lies in one lane, and its parked messages are its last ones.  So a scan of a lane meets
 * each key's messages oldest first, and never one whose predecessor must stay.
 */
#include "publisher/holds/internal.h"

#include "format/message_id.h"

static const char *
error_behind(const HeldEntry *ahead, char *buffer)
{
	char id[MESSAGE_ID_TEXT_LEN + 1] = {0};

	message_id_format(ahead->id, id);
	snprintf(buffer, HOLD_ERROR_SIZE, HELD_BEHIND "%s", id);
	return buffer;
}

bool
blames_another(const Hold *hold)
{
	return hold->error && strncmp(hold->error, HELD_BEHIND, strlen(HELD_BEHIND)) == 0;
}

/* For the message after a parked one.  NULL if the user has retried that. */
static const char *
error_after(const HeldEntry *parked, char *buffer)
{
	return parked->hold.refused ? error_behind(parked, buffer) : parked->hold.error;
}

static const HeldEntry *
previous_in_chain(Store *store, const HeldEntry *entry)
{
	store_seek_chain(store, entry, entry->number, true);
	return store_next_in_chain(store);
}

bool
chain_begins_with(Store *store, const HeldEntry *entry)
{
	return bytes_is_null(entry->key) || previous_in_chain(store, entry) == NULL;
}

bool
chain_join(Store *store, const Message *message, int32_t partitions, Hold *hold, char *buffer)
{
	HeldEntry joining = {INT64_MAX, .topic = message->topic, .key = message->key};
	const HeldEntry *last = previous_in_chain(store, &joining);

	if (last == NULL)
		return false;
	*hold = last->hold;
	hold->refused = false;
	if (last->hold.refused)
		hold->error = error_behind(last, buffer);
	else if (hold->error == NULL)
		hold->error = "earlier messages of its key are being released";
	else if (partitions > 0 && hold->lane >= partitions && message->partition != hold->lane &&
			 !blames_another(hold))
		hold->error = error_behind(last, buffer); /* so that the user discards the right one */
	return true;
}

void
chain_insert(Store *store, HeldEntry *entry, char *buffer)
{
	const HeldEntry *other = previous_in_chain(store, entry);
	Hold *hold = &entry->hold;

	*hold = (Hold){LANE_RECORD, .error = hold->error};
	if (other)
	{
		const char *error = other->hold.parked				  ? error_after(other, buffer)
							: other->hold.lane != LANE_RECORD ? other->hold.error
															  : NULL;

		*hold = (Hold){other->hold.lane, .parked = other->hold.parked,
					   .error = error ? error : hold->error};
		return;
	}
	store_seek_chain(store, entry, entry->number, false);
	while ((other = store_next_in_chain(store)) && other->hold.lane == LANE_REDIRECTED)
		continue;
	if (other)
		hold->lane = other->hold.lane;
}

/*
 * Marks a message as refused, and parks it and the rest of its chain.  It goes from the chain's end
 * to the message, so that the parked ones are the last ones wherever it stops.
 */
bool
chain_park(Store *store, Parking *parking, HeldEntry *refused, int16_t error_code,
		   const char *error)
{
	char buffer[HOLD_ERROR_SIZE];

	refused->hold = (Hold){refused->hold.lane, .refused = true, .parked = true, error_code, error};

	Hold behind = {refused->hold.lane, .parked = true, .error = error_behind(refused, buffer)};

	if (parking->refused != refused->number)
		parking->parked_from = INT64_MAX;
	parking->refused = refused->number;
	store_seek_chain(store, refused, parking->parked_from, true);
	for (HeldEntry *entry; (entry = store_next_in_chain(store)) && entry->number > refused->number;)
	{
		host_assert(entry->hold.lane == behind.lane);
		if (parking->budget-- <= 0)
			return false;
		parking->parked_from = entry->number;
		if (entry->hold.parked && entry->hold.error)
			continue;
		entry->hold = behind;
		store_update_held(store, entry);
	}
	parking->refused = 0;
	parking->budget--;
	store_update_held(store, refused);
	return true;
}

void
chain_move(Store *store, HeldEntry *member, int32_t lane, const char *error)
{
	store_seek_chain(store, member, 0, false);
	for (HeldEntry *entry; (entry = store_next_in_chain(store));)
	{
		/* These keep their errors, since the user must still act on what they name. */
		if (!entry->hold.parked && !(entry->hold.lane == lane && blames_another(&entry->hold)))
			entry->hold.error = error;
		entry->hold.lane = lane;
		store_update_held(store, entry);
	}
}

/* Unparks a message, or has it name the refused one that it waits behind now. */
static void
review_parked(Store *store, HeldEntry *entry)
{
	char buffer[HOLD_ERROR_SIZE];

	if (entry->hold.refused)
		return;
	if (entry->hold.lane == LANE_REDIRECTED)
	{
		entry->hold.error = NULL;
		chain_insert(store, entry, buffer);
		store_update_held(store, entry);
		return;
	}

	const HeldEntry *previous = previous_in_chain(store, entry);
	bool stays = previous && previous->hold.parked;
	const char *error = stays ? error_after(previous, buffer) : NULL;

	if (stays && (error == NULL || (entry->hold.error && strcmp(error, entry->hold.error) == 0)))
		return;
	entry->hold = (Hold){entry->hold.lane, .parked = stays, .error = error};
	store_update_held(store, entry);
}

/*
 * Unparks the messages that no longer have a refused one before them in their chain.  A lane is
 * scanned oldest first, so a message's predecessor has been decided before it.  A topic's
 * redirected messages come first, so each chain is in one lane by the time that lane is scanned.
 */
bool
chains_unpark(Store *store, Parking *parking)
{
	Lane *lane = &parking->unparked_through;

	parking->refused = 0;
	while (lane->after_number > 0 || store_next_lane(store, lane))
	{
		store_seek_lane(store, lane);
		for (HeldEntry *entry; (entry = store_next_held(store));)
		{
			review_parked(store, entry);
			lane->after_number = entry->number;
			if (--parking->budget <= 0)
				return false;
		}
		lane->after_number = 0;
	}
	return true;
}

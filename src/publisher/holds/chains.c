/*
 * Keeps the held messages of one topic and key, a chain, in order.
 *
 * A chain lies in one lane, and its parked messages are its last ones.  So a scan of a lane meets
 * each key's messages oldest first, and never one whose predecessor must stay.
 */
#include "publisher/holds/internal.h"

#include "format/message_id.h"

#define HELD_BEHIND "held behind message "

static const char *
error_behind(const HeldEntry *ahead, char *buffer)
{
	char id[MESSAGE_ID_TEXT_LEN + 1] = {0};

	host_assert(ahead->hold.error);
	message_id_format(ahead->id, id);
	snprintf(buffer, HOLD_ERROR_SIZE, HELD_BEHIND "%s: %s", id, ahead->hold.error);
	return buffer;
}

static bool
blames_another(const Hold *hold)
{
	return hold->error && strncmp(hold->error, HELD_BEHIND, strlen(HELD_BEHIND)) == 0;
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

/*
 * Unparks the messages that no longer have a refused one before them in their chain.  A lane is
 * scanned oldest first, so a message's predecessor has been decided before it.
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
			const HeldEntry *previous =
				entry->hold.refused ? NULL : previous_in_chain(store, entry);

			if (!entry->hold.refused && (previous == NULL || !previous->hold.parked))
			{
				entry->hold = (Hold){.lane = lane->lane};
				store_update_held(store, entry);
			}
			lane->after_number = entry->number;
			if (--parking->budget <= 0)
				return false;
		}
		lane->after_number = 0;
	}
	return true;
}

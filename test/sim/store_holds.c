/* format/store.h on the simulated database: held messages. */
#include <stdlib.h>

#include "sim/database.h"

#define for_each_held(i, db)                                                                       \
	for (int(i) = 0; (i) < (db)->workload->message_count; (i)++)                                   \
		if (db_is_held(db, i))

static bool
has_topic(const Database *db, int message, Bytes topic)
{
	return kafka_compare_name(topic, topic_names[db_message(db, message).topic]) == 0;
}

static void
set_hold(Database *db, int message, const Hold *hold)
{
	HeldRow *row = &db->tables.held[message];

	db_set(db, &row->lane, hold->lane);
	db_set(db, &row->refused, hold->refused);
	db_set(db, &row->parked, hold->parked);
}

static void
set_dead_letter(Database *db, int message, Bytes topic)
{
	HeldRow *row = &db->tables.held[message];
	int number = 0;

	if (row->is_dead_letter)
		violation("message %d is made a dead letter twice", message);
	while (kafka_compare_name(topic, topic_names[number]) != 0)
		number++;
	db_set(db, &row->new_topic, number + 1);
	db_set(db, &row->is_dead_letter, true);
}

void
store_hold(Store *store, int64_t number, const StoredMessage *stored, const Hold *hold)
{
	Database *db = store->db;
	int message = message_of_value(stored->message.value);
	HeldRow *row = &db->tables.held[message];

	if (row->number != 0)
		violation("message %d is held a second time", message);
	if (hold->error == NULL || hold->error[0] == '\0')
		violation("P6: message %d is held without a reason", message);
	db_set(db, &row->number, number);
	if (!has_topic(db, message, stored->message.topic))
		set_dead_letter(db, message, stored->message.topic);
	set_hold(db, message, hold);
}

int
store_chained_keys(Store *store, Bytes topic, uint32_t *hashes, int max)
{
	const Database *db = store->db;
	uint64_t seen = 0;
	int count = 0;

	for_each_held(i, db)
	{
		int number = db->workload->messages[i].key;
		char key[sizeof(store->key)];

		if (number < 0 || seen >> number & 1 || !has_topic(db, i, topic) || count == max)
			continue;
		seen |= UINT64_C(1) << number;
		hashes[count++] = host_crc32c(key, (size_t) snprintf(key, sizeof(key), "key %d", number));
	}
	return count;
}

DecisionTotals
store_decisions(Store *store)
{
	return (DecisionTotals){.retries = store->db->tables.decisions,
							.mends = store->db->tables.mends};
}

bool
store_lock_holds(Store *store)
{
	store->holds_are_locked |= !store->user_has_lock;
	return store->holds_are_locked;
}

static Database *
locked(Store *store)
{
	if (!store->holds_are_locked)
		violation("held messages are changed without their lock");
	return store->db;
}

void
store_update_held(Store *store, const HeldEntry *entry)
{
	const HeldScan *scan = entry == &store->lane.entry ? &store->lane : &store->chain;

	set_hold(locked(store), scan->message, &entry->hold);
}

void
store_replace_held(Store *store, const Message *message, const Hold *hold)
{
	set_dead_letter(locked(store), store->lane.message, message->topic);
	set_hold(store->db, store->lane.message, hold);
}

void
store_release(Store *store, int64_t release_number)
{
	Database *db = locked(store);

	for_each_held(i, db)
	{
		if (db->tables.held[i].number < store->lane.entry.number &&
			db_share_chain(db, i, store->lane.message))
			violation("P4: message %d is released ahead of message %d", store->lane.message, i);
	}
	db_set(db, &db->tables.held[store->lane.message].release, release_number);
}

static int
compare_lanes(const char *topic, int64_t lane, const Lane *other)
{
	int order = strcmp(topic, other->topic);

	return order != 0 ? order : compare64(lane, other->lane);
}

bool
store_next_lane(Store *store, Lane *lane)
{
	const Database *db = store->db;
	Lane after = *lane;
	bool found = false;

	for_each_held(i, db)
	{
		const HeldRow *row = &db->tables.held[i];
		const char *topic = topic_names[db_message(db, i).topic];

		if (row->parked != lane->parked || compare_lanes(topic, row->lane, &after) <= 0 ||
			(found && compare_lanes(topic, row->lane, lane) >= 0))
			continue;
		(void) snprintf(lane->topic, sizeof(lane->topic), "%s", topic);
		lane->lane = (int32_t) row->lane;
		found = true;
	}
	return found;
}

void
store_seek_lane(Store *store, const Lane *lane)
{
	store->lane = (HeldScan){*lane, -1, .entry.number = lane->after_number};
}

void
store_seek_chain(Store *store, const HeldEntry *member, int64_t number, bool backward)
{
	HeldScan *scan = &store->chain;

	*scan = (HeldScan){{.after_number = member->number - 1}, -1, backward, .entry.number = number};
	if (bytes_is_null(member->key))
		return;
	scan->key_number = (int) strtol(member->key.data + strlen("key "), NULL, 10);
	memcpy(scan->lane.topic, member->topic.data, (size_t) member->topic.len);
}

static bool
is_in_scan(const Database *db, const HeldScan *scan, int message)
{
	const HeldRow *row = &db->tables.held[message];

	if (scan->lane.topic[0] == '\0')
		return row->number == scan->lane.after_number + 1;
	if (!has_topic(db, message, bytes_of_string(scan->lane.topic)))
		return false;
	if (scan->key_number >= 0)
		return db->workload->messages[message].key == scan->key_number;
	return row->lane == scan->lane.lane && row->parked == scan->lane.parked;
}

static HeldEntry *
next_entry(const Database *db, HeldScan *scan)
{
	const HeldRow *held = db->tables.held;
	int sign = scan->backward ? -1 : 1;
	int next = -1;

	for_each_held(i, db)
	{
		if (sign * held[i].number > sign * scan->entry.number && is_in_scan(db, scan, i) &&
			(next < 0 || sign * held[i].number < sign * held[next].number))
			next = i;
	}
	if (next < 0)
		return NULL;

	const SentMessage *sent = &db->workload->messages[next];

	scan->message = next;
	(void) snprintf(scan->key, sizeof(scan->key), "key %d", sent->key);
	scan->entry = (HeldEntry){held[next].number,
							  {.lane = (int32_t) held[next].lane,
							   .refused = held[next].refused,
							   .parked = held[next].parked,
							   .error = "some reason"},
							  scan->id,
							  bytes_of_string(topic_names[db_message(db, next).topic]),
							  sent->key < 0 ? NULL_BYTES : bytes_of_string(scan->key)};
	return &scan->entry;
}

HeldEntry *
store_next_held(Store *store)
{
	return next_entry(store->db, &store->lane);
}

HeldEntry *
store_next_in_chain(Store *store)
{
	return next_entry(store->db, &store->chain);
}

const StoredMessage *
store_read_held(Store *store)
{
	return store_load(store, store->lane.message);
}

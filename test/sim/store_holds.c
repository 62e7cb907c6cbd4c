/* format/store.h on the simulated database: held messages. */
#include <stdlib.h>

#include "sim/database.h"

#define for_each_held(i, db)                                                                       \
	for (int(i) = 0; (i) < (db)->workload->message_count; (i)++)                                   \
		if (db_is_held(db, i))

static bool
has_topic(const Database *db, int message, Bytes topic)
{
	return kafka_compare_name(topic, topic_names[db->workload->messages[message].topic]) == 0;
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
	db_set(db, &row->lane, hold->lane);
	db_set(db, &row->refused, hold->refused);
	db_set(db, &row->parked, hold->parked);
}

bool
store_find_chain(Store *store, Bytes topic, Bytes key, Hold *hold)
{
	const Database *db = store->db;
	const HeldRow *last = NULL;
	long wanted = strtol(key.data + strlen("key "), NULL, 10);

	for_each_held(i, db) if (db->workload->messages[i].key == wanted && has_topic(db, i, topic) &&
							 (last == NULL || db->tables.held[i].number > last->number)) last =
		&db->tables.held[i];
	if (last)
		*hold = (Hold){(int32_t) last->lane, false, last->parked, "behind another"};
	return last != NULL;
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

bool
store_holds_changed(Store *store)
{
	return store->db->tables.decisions != store->decisions_seen;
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
store_unpark(Store *store)
{
	Database *db = locked(store);
	const SentMessage *messages = db->workload->messages;
	HeldRow *held = db->tables.held;

	store->decisions_seen = db->tables.decisions;
	for_each_held(i, db)
	{
		bool stays = !held[i].parked;

		for (int j = 0; j < db->workload->message_count && !stays; j++)
			stays = db_is_held(db, j) && held[j].refused && held[j].number <= held[i].number &&
					in_one_chain(&messages[i], &messages[j]);
		if (!stays)
			db_set(db, &held[i].parked, false);
	}
}

static const SentMessage *
find_number(const Database *db, int64_t number)
{
	for_each_held(i, db) if (db->tables.held[i].number == number) return &db->workload->messages[i];
	return NULL;
}

void
store_park(Store *store, int64_t number, const char *error)
{
	Database *db = locked(store);
	const SentMessage *head = find_number(db, number);

	for_each_held(i, db)
	{
		HeldRow *row = &db->tables.held[i];

		if (head == NULL || row->number < number || !in_one_chain(head, &db->workload->messages[i]))
			continue;
		db_set(db, &row->parked, true);
		db_set(db, &row->refused, row->refused || row->number == number);
	}
}

void
store_move_chain(Store *store, int64_t number, int32_t lane, const char *error)
{
	Database *db = locked(store);
	const SentMessage *member = find_number(db, number);

	for_each_held(i, db) if (member && in_one_chain(member, &db->workload->messages[i]))
		db_set(db, &db->tables.held[i].lane, lane);
}

void
store_release(Store *store, int64_t release_number)
{
	Database *db = locked(store);
	const SentMessage *message = find_number(db, store->current.number);

	db_set(db, &db->tables.held[message - db->workload->messages].release, release_number);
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
		const char *topic = topic_names[db->workload->messages[i].topic];

		if (row->parked || compare_lanes(topic, row->lane, &after) <= 0 ||
			(found && compare_lanes(topic, row->lane, lane) >= 0))
			continue;
		(void) snprintf(lane->topic, sizeof(lane->topic), "%s", topic);
		lane->lane = (int32_t) row->lane;
		found = true;
	}
	return found;
}

void
store_seek_held(Store *store, const Lane *lane)
{
	store->lane = *lane;
	store->current.number = lane->after_number;
}

const HeldMessage *
store_next_held(Store *store)
{
	const Database *db = store->db;
	const HeldRow *held = db->tables.held;
	int next = -1;

	for_each_held(i, db) if (!held[i].parked && held[i].number > store->current.number &&
							 (next < 0 || held[i].number < held[next].number) &&
							 held[i].lane == store->lane.lane &&
							 has_topic(db, i, bytes_of_string(store->lane.topic))) next = i;
	if (next < 0)
		return NULL;
	store_load(store, next);
	store->current.number = held[next].number;
	return &store->current;
}

/* format/suspects.h on the simulated database. */
#include "sim/database.h"

int64_t
store_receipt_round(Store *store, int64_t round)
{
	return db_receipt_round(store->db, round);
}

void
store_seek_delivered(Store *store, int64_t after_round)
{
	db_receipt_of(store->db, after_round, &store->delivered_from);
	db_last_receipt(store->db, &store->delivered_to);
	store->next_delivered = 0;
}

/* Like the real one, this has the released messages last, in the order of their release. */
const DeliveredMessage *
store_next_delivered(Store *store)
{
	const Database *db = store->db;
	const int count = db->workload->message_count;

	while (store->next_delivered < count + store->delivered_to.releases)
	{
		int message = store->next_delivered++;
		int release = message < count ? 0 : message - count + 1;

		for (int i = 0; release > 0 && i < count; i++)
			if (db->tables.held[i].release == release)
				message = i;
		if (message >= count || db->tables.held[message].release != release ||
			db_is_delivered(db, &store->delivered_from, message) ||
			!db_is_delivered(db, &store->delivered_to, message))
			continue;

		const PlacementRow *row = &db->tables.placements[message];
		bool is_placed = row->round != 0 && row->partition >= 0;

		store->delivered = (DeliveredMessage){&store_load(store, message)->message,
											  is_placed ? (int32_t) row->partition : -1,
											  is_placed ? row->offset : -1};
		return &store->delivered;
	}
	return NULL;
}

bool
store_suspects_are_durable(Store *store)
{
	return store_is_durable(store);
}

static SuspectRow *
row_of(Store *store, const Suspect *suspect)
{
	int topic = 0;

	while (strcmp(topic_names[topic], suspect->topic) != 0)
		topic++;
	if (suspect->partition >= MAX_PARTITIONS)
		violation("a suspect's partition is out of range");
	return &store->db->tables.suspects[topic][suspect->partition];
}

bool
store_find_suspect(Store *store, Suspect *suspect)
{
	const SuspectRow *row = row_of(store, suspect);

	if (!row->exists)
		return false;
	suspect->stage = (SuspectStage) row->stage;
	suspect->round = row->round;
	suspect->open_through = row->open_through;
	suspect->first_offset = row->first_offset;
	suspect->end_offset = row->end_offset;
	return true;
}

bool
store_next_suspect(Store *store, Suspect *suspect)
{
	const SuspectRow *rows = store->db->tables.suspects[0];

	for (int i = suspect->topic[0] ? (int) (row_of(store, suspect) - rows) + 1 : 0;
		 i < TOPIC_COUNT * MAX_PARTITIONS; i++)
	{
		(void) snprintf(suspect->topic, sizeof(suspect->topic), "%s",
						topic_names[i / MAX_PARTITIONS]);
		suspect->partition = i % MAX_PARTITIONS;
		if (store_find_suspect(store, suspect))
			return true;
	}
	return false;
}

/* Names the suspect in the rows of its messages; never 0. */
static int64_t
key_of(Store *store, const Suspect *suspect)
{
	return row_of(store, suspect) - store->db->tables.suspects[0] + 1;
}

void
store_write_suspect(Store *store, const Suspect *suspect)
{
	Database *db = store->db;
	SuspectRow *row = row_of(store, suspect);

	db_set(db, &row->exists, true);
	db_set(db, &row->stage, suspect->stage);
	db_set(db, &row->round, suspect->round);
	db_set(db, &row->open_through, suspect->open_through);
	db_set(db, &row->first_offset, suspect->first_offset);
	db_set(db, &row->end_offset, suspect->end_offset);

	db->workload->resends += suspect->stage == SUSPECT_RESENT;
	db->workload->resent_blindly |=
		suspect->first_offset >= UNKNOWN_OFFSETS && suspect->stage == SUSPECT_RESENDING;
	for (int i = 0; i < MAX_KEPT && suspect->stage == SUSPECT_RESENDING; i++)
		if (db->tables.kept[i].suspect == key_of(store, suspect))
			db->workload->messages[db->tables.kept[i].message].was_resent = true;
}

void
store_delete_suspect(Store *store, const Suspect *suspect)
{
	Database *db = store->db;

	db_set(db, &row_of(store, suspect)->exists, false);
	for (int i = 0; i < MAX_KEPT; i++)
		if (db->tables.kept[i].suspect == key_of(store, suspect))
			db_set(db, &db->tables.kept[i].suspect, 0);
}

static const KeptRow *
first_kept(Store *store, const Suspect *suspect, int64_t offset)
{
	const KeptRow *rows = store->db->tables.kept;
	const KeptRow *first = NULL;
	int64_t key = key_of(store, suspect);

	for (const KeptRow *row = rows; row < rows + MAX_KEPT; row++)
		if (row->suspect == key && row->offset >= offset &&
			(first == NULL || row->offset < first->offset))
			first = row;
	return first;
}

void
store_keep_message(Store *store, const Suspect *suspect, int64_t offset, const Message *message)
{
	Database *db = store->db;
	const KeptRow *same = first_kept(store, suspect, offset);
	KeptRow *row = db->tables.kept;

	if (same && same->offset == offset)
		return;
	while (row->suspect != 0)
		if (++row == db->tables.kept + MAX_KEPT)
			violation("too many kept messages");
	db_set(db, &row->suspect, key_of(store, suspect));
	db_set(db, &row->offset, offset);
	db_set(db, &row->message, message_of_value(message->value));
}

const DeliveredMessage *
store_kept_message(Store *store, const Suspect *suspect, int64_t offset)
{
	const KeptRow *row = first_kept(store, suspect, offset);

	if (row == NULL)
		return NULL;
	store->delivered = (DeliveredMessage){&store_load(store, (int) row->message)->message,
										  suspect->partition, row->offset};
	return &store->delivered;
}

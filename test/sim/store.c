/* format/store.h on the simulated database: transactions, messages and receipts. */
#include <stdlib.h>

#include "format/placement.h"
#include "sim/database.h"

#define SCHEMA_PREFIX_SIZE 5

void
store_init(Store *store, Database *db)
{
	*store = (Store){.db = db, .commits_to_live = -1, .died_at_lsn = -1};
}

void
store_commit(Store *store)
{
	if (store->commits_to_live >= 0 && store->commits_to_live-- == 0)
		store->died_at_lsn = store->began_at_lsn;
	db_commit(store->db);
	store->began_at_lsn = store->db->lsn;
	store->holds_are_locked = false;
}

uint64_t
store_incarnation(Store *store, int64_t *first_position)
{
	*first_position = store->db->first_position;
	return store->db->incarnation;
}

void
store_commit_durably(Store *store)
{
	store_commit(store);
	store->needed_lsn = store->db->lsn;
}

bool
store_is_durable(Store *store)
{
	return store->db->durable_lsn >= store->needed_lsn;
}

bool
store_survey(Store *store, Survey *survey)
{
	const Database *db = store->db;

	*survey = (Survey){db->next_position, store->in_flight, 0};
	for (int i = 0; i < db->workload->transaction_count; i++)
	{
		if (db->in_flight[i])
			store->in_flight[survey->in_flight_count++] = db->workload->transactions[i].position;
		if (db->tables.states[i] == ROW_COMMITTED)
			store->needed_lsn = (int) max64(store->needed_lsn, db->tables.commit_lsns[i]);
	}
	return true;
}

bool
store_survey_is_current(Store *store)
{
	return true;
}

/* Positions repeat after a crash, but those of the writers' rows that exist always ascend. */
void
store_seek_transactions(Store *store, int64_t first_position, int64_t last_position)
{
	store->next_transaction = 0;
	store->first_position = first_position;
	store->last_position = last_position;
}

const SurveyedTransaction *
store_next_transaction(Store *store)
{
	const Database *db = store->db;

	while (store->next_transaction < db->workload->transaction_count)
	{
		int64_t state = db->tables.states[store->next_transaction];
		const SentTransaction *sent = &db->workload->transactions[store->next_transaction++];

		if (state == ROW_NONE || state == ROW_ABORTED || sent->position < store->first_position ||
			sent->position > store->last_position)
			continue;
		store->surveyed =
			(SurveyedTransaction){sent->position, state == ROW_COMMITTED,
								  .header = {.is_first = true,
											 .incarnation = sent->incarnation,
											 .messages = sent->message_count,
											 .bytes = 100 * (int64_t) sent->message_count}};
		return &store->surveyed;
	}
	return NULL;
}

const StoredMessage *
store_load(Store *store, int message)
{
	const Workload *workload = store->db->workload;
	SentMessage current = db_message(store->db, message);
	const SentMessage *sent = &current;
	StoredMessage *stored = &store->current;

	*stored = (StoredMessage){.message = empty_message,
							  .address = {workload->transactions[sent->transaction].position,
										  sent->ordinal, sent->ordinal / 4}};
	wire_store((char *) stored->message.id + 8, message + 1, 8);
	memset(store->value, 'v', (size_t) sent->size);
	(void) snprintf(store->value, 8, "%c%d", sent->marked ? '!' : '#', message);
	(void) snprintf(store->key, sizeof(store->key), "key %d", sent->key);
	stored->message.topic = bytes_of_string(topic_names[sent->topic]);
	stored->message.key = sent->key < 0 ? NULL_BYTES : bytes_of_string(store->key);
	stored->message.value = (Bytes){store->value, sent->size};
	stored->message.partition = sent->partition;
	stored->message.value_schema = sent->has_schema;
	if (store->db->tables.held[message].is_dead_letter)
	{
		/* Each part follows its length as a zigzag varint. */
		stored->message.headers = bytes_of_string("\054__connect.errors.topic\002t");
		stored->message.header_count = 1;
	}
	return stored;
}

int
message_of_value(Bytes value)
{
	return (int) strtol(value.data + 1 + (value.data[0] == 0 ? SCHEMA_PREFIX_SIZE : 0), NULL, 10);
}

void
store_seek_messages(Store *store, const Span *span)
{
	store->span = *span;
	store->next_message = 0;
}

const StoredMessage *
store_next_message(Store *store)
{
	const Workload *workload = store->db->workload;
	const Span *span = &store->span;

	while (store->next_message < workload->message_count)
	{
		const SentMessage *sent = &workload->messages[store->next_message++];
		int64_t position = workload->transactions[sent->transaction].position;

		if (store->db->tables.states[sent->transaction] == ROW_COMMITTED &&
			position >= span->start.position && position <= span->last_position &&
			(position > span->start.position || sent->ordinal >= span->start.ordinal) &&
			sent->ordinal < span->end_ordinal)
			return store_load(store, store->next_message - 1);
	}
	return NULL;
}

void
store_last_receipt(Store *store, Cursor *cursor)
{
	db_last_receipt(store->db, cursor);
}

void
store_write_receipt(Store *store, const Cursor *cursor)
{
	Database *db = store->db;
	char text[CURSOR_TEXT_SIZE];

	cursor_encode(cursor, text);
	db_set(db, &db->tables.receipt, (int64_t) db->receipts.len);
	wire_put_raw(&db->receipts, text, strlen(text) + 1);
}

static int
message_at(const Database *db, const Placement *placement)
{
	const Workload *workload = db->workload;

	if (placement->position == RELEASE_POSITION)
	{
		for (int i = 0; i < workload->message_count; i++)
			if (db->tables.held[i].release == placement->ordinal)
				return i;
	}
	else
		for (int i = 0; i < workload->transaction_count; i++)
			if (db->tables.states[i] == ROW_COMMITTED &&
				workload->transactions[i].position == placement->position)
				return workload->transactions[i].first_message + (int) placement->ordinal;
	violation("a placement names no message");
}

void
store_write_placements(Store *store, int64_t round, MessageAddress first, Bytes page)
{
	Database *db = store->db;
	PlacementReader reader;

	placement_reader_init(&reader, first, page);
	for (const Placement *placement; (placement = placement_next(&reader));)
	{
		PlacementRow *row = &db->tables.placements[message_at(db, placement)];

		db_set(db, &row->round, round);
		db_set(db, &row->partition, placement->partition);
		db_set(db, &row->offset, placement->offset);
	}
}

void
store_write_seal(Store *store, int64_t round)
{
	db_set(store->db, &store->db->tables.seals[round % MAX_SEALS], round);
}

bool
store_has_seal(Store *store, int64_t round)
{
	return store->db->tables.seals[round % MAX_SEALS] == round;
}

void
store_roll_back(Store *store, const Cursor *cursor)
{
	Database *db = store->db;
	Tables *tables = &db->tables;

	for (int i = 0; i < MAX_SEALS; i++)
		if (tables->seals[i] > cursor->round)
			db_set(db, &tables->seals[i], 0);
	for (int i = 0; i < db->workload->message_count; i++)
	{
		if (tables->placements[i].round > cursor->round)
			db_set(db, &tables->placements[i].round, 0);
		if (tables->held[i].release > cursor->releases)
			db_set(db, &tables->held[i].release, 0);
		if (tables->held[i].number > cursor->holds)
		{
			db_set(db, &tables->held[i].number, 0);
			db_set(db, &tables->held[i].new_topic, 0);
			db_set(db, &tables->held[i].is_dead_letter, false);
		}
	}
}

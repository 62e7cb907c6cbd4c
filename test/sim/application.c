/* The writers, whose commits interleave, and the operator who deals with held messages. */
#include "sim/world.h"

#define MAX_MESSAGES_PER_TRANSACTION 24
#define KEYS 6

static void
wake_relay(World *world)
{
	if (world->primary->publisher)
		world->primary->wake_at = world->model.now;
}

static void
set_state(World *world, int transaction, RowState state)
{
	Database *db = &world->primary->db;

	db_set(db, &db->tables.states[transaction], state);
	if (state == ROW_COMMITTED)
	{
		db_set(db, &db->tables.commit_lsns[transaction], db->lsn + 2);
		world->workload.transactions[transaction].committed = ++world->workload.events;
		wake_relay(world);
	}
	db_commit(db);
	db->in_flight[transaction] = state == ROW_UNCOMMITTED;
	if (state != ROW_UNCOMMITTED)
		trace(world, "transaction %d is %s", transaction,
			  state == ROW_COMMITTED ? "committed"
			  : state == ROW_ABORTED ? "aborted"
									 : "prepared");
}

static void
draw_message(World *world, SentMessage *message)
{
	message->topic = (int) draw(world, TOPIC_COUNT);
	message->key = (int) draw(world, KEYS + 1) - 1;
	message->partition = message->key < 0 && one_in(world, 3) ? (int32_t) draw(world, 3) : -1;
	message->size = one_in(world, 25) ? 1200 : 8 + (int32_t) draw(world, 100);
	message->marked = one_in(world, 25);
	message->has_schema = message->topic == 2 && one_in(world, 4);
}

static int
take_position(World *world)
{
	Workload *workload = &world->workload;
	Database *db = &world->primary->db;
	int count = 1 + (int) draw(world, one_in(world, 5) ? MAX_MESSAGES_PER_TRANSACTION : 3);
	int index = workload->transaction_count;

	if (index == MAX_TRANSACTIONS || workload->message_count + count > MAX_MESSAGES)
		return -1;
	workload->transactions[workload->transaction_count++] = (SentTransaction){
		db->next_position++, db->incarnation, workload->message_count, count, ++workload->events};
	db->in_flight[index] = true;
	for (int ordinal = 0; ordinal < count; ordinal++)
	{
		SentMessage *message = &workload->messages[workload->message_count];

		*message = (SentMessage){.transaction = index, .ordinal = ordinal};
		draw_message(world, message);
		trace(world, "transaction %d sends message %d to %s, key %d", index,
			  workload->message_count++, topic_names[message->topic], message->key);
	}
	return index;
}

static void
end_transaction(World *world, int transaction, bool is_prepared)
{
	SentTransaction *sent = &world->workload.transactions[transaction];

	if (!sent->is_decided)
		sent->is_aborted = one_in(world, 8);
	sent->is_decided = true;
	set_state(world, transaction, sent->is_aborted ? ROW_ABORTED : ROW_COMMITTED);
	/* ROLLBACK PREPARED flushes WAL before others can see its effect. */
	if (is_prepared && sent->is_aborted)
		world_flush_wal(world);
}

/* False if the transaction is over. */
static bool
continue_transaction(World *world, int transaction)
{
	Database *db = &world->primary->db;
	int64_t state = db->tables.states[transaction];

	if (!db->in_flight[transaction] && state != ROW_PREPARED)
		return false;
	if (state == ROW_NONE && one_in(world, 12))
		db->in_flight[transaction] = false;
	else if (state == ROW_NONE)
		set_state(world, transaction, ROW_UNCOMMITTED);
	else if (state == ROW_UNCOMMITTED && one_in(world, 8))
		set_state(world, transaction, ROW_PREPARED);
	else
		end_transaction(world, transaction, state == ROW_PREPARED);
	return true;
}

static void
request_replay(World *world)
{
	Database *db = &world->primary->db;
	int topic = (int) draw(world, TOPIC_COUNT);

	trace(world, "the operator asks for a replay of %s", topic_names[topic]);
	db_set(db, &db->tables.replay_request, topic + 1);
	db_commit(db);
	wake_relay(world);
}

void
application_act(World *world)
{
	int count = world->workload.transaction_count;

	if (one_in(world, 50))
		request_replay(world);
	if (count > 0 && one_in(world, 2))
	{
		for (int i = (int) draw(world, count); i < count && !continue_transaction(world, i); i++)
			continue;
		return;
	}

	int transaction = take_position(world);

	for (int steps = one_in(world, 3) ? (int) draw(world, 2) : 2; transaction >= 0 && steps > 0;
		 steps--)
		continue_transaction(world, transaction);
}

void
application_finish(World *world)
{
	for (int i = 0; i < world->workload.transaction_count; i++)
		while (continue_transaction(world, i))
			continue;
}

/* As retry_topic does with to_topic. */
static void
redirect_topic(World *world)
{
	Database *db = &world->primary->db;
	int from = (int) draw(world, TOPIC_COUNT);
	int to = (from + 1 + (int) draw(world, TOPIC_COUNT - 1)) % TOPIC_COUNT;
	Cursor receipt;

	db_last_receipt(db, &receipt);
	for (int i = 0; i < world->workload.message_count; i++)
		if (db->tables.held[i].release > receipt.releases && db_message(db, i).topic == from)
			return;
	trace(world, "the operator redirects %s to %s", topic_names[from], topic_names[to]);
	for (int i = 0; i < world->workload.message_count; i++)
	{
		HeldRow *row = &db->tables.held[i];

		if (!db_is_held(db, i) || row->number > receipt.holds || db_message(db, i).topic != from)
			continue;
		db_set(db, &row->new_topic, to + 1);
		db_set(db, &row->lane, LANE_REDIRECTED);
		db_set(db, &row->parked, true);
		db_set(db, &row->refused, false);
	}
	db_set(db, &db->tables.decisions, db->tables.decisions + 1);
	db_set(db, &db->tables.mends, db->tables.mends + 1);
	db_commit(db);
	if (world->config.producer.guarantee != KAFKA_EXACTLY_ONCE)
		world_flush_wal(world);
	wake_relay(world);
}

/* Only rows that the last receipt counts are the operator's to see. */
void
operator_decide(World *world, bool may_discard)
{
	Database *db = &world->primary->db;
	Cursor receipt;
	bool decided = false;

	if (may_discard && one_in(world, 3))
	{
		redirect_topic(world);
		return;
	}
	db_last_receipt(db, &receipt);
	for (int i = 0; i < world->workload.message_count; i++)
	{
		HeldRow *row = &db->tables.held[i];

		if (!db_is_held(db, i) || !row->refused || row->number > receipt.holds)
			continue;

		bool discards = may_discard && one_in(world, 3);

		trace(world, "the operator %s message %d", discards ? "discards" : "retries", i);
		db_set(db, discards ? &row->discarded : &row->refused, discards);
		decided = true;
	}
	if (!decided)
		return;
	db_set(db, &db->tables.decisions, db->tables.decisions + 1);
	db_commit(db);
	/* A discard that a crash took back would return behind the messages that it let go. */
	if (may_discard && world->config.producer.guarantee != KAFKA_EXACTLY_ONCE)
		world_flush_wal(world);
	wake_relay(world);
}

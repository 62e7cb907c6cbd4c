/* The promises, checked against what the application did and what the logs hold. */
#include "sim/world.h"

void
check_appended(void *context, const ModelRecord *record)
{
	World *world = context;
	int message = message_of_value(record->value);

	trace(world, "message %d is appended in Kafka transaction %lld", message,
		  (long long) record->transaction);
	if (!world->was_durable[world->workload.messages[message].transaction])
		violation("P2: message %d was sent before its commit was durable", message);
}

typedef struct Copies
{
	int count;
	int first_offset;
	bool scattered; /* over partitions, because some were added between the copies */
	int topic;		/* like the rest, of the last */
	int partition;
	int offset;
	int64_t transaction;
} Copies;

static void
find_copies(World *world, Copies *copies)
{
	memset(copies, 0, MAX_MESSAGES * sizeof(Copies));
	for (int number = 0; number < TOPIC_COUNT; number++)
	{
		const ModelTopic *topic =
			model_find_topic(&world->model, bytes_of_string(topic_names[number]));

		for (int partition = 0; topic && partition < topic->partition_count; partition++)
			for (int offset = 0; offset < topic->partitions[partition].count; offset++)
			{
				const ModelRecord *record = &topic->partitions[partition].log[offset];
				Copies *found = &copies[message_of_value(record->value)];

				if (record->visibility != MODEL_COMMITTED)
					continue;
				if (found->count++ == 0)
					found->first_offset = offset;
				else
					found->scattered |= found->partition != partition;
				found->topic = number;
				found->partition = partition;
				found->offset = offset;
				found->transaction = record->transaction;
			}
	}
}

static bool
is_committed(const World *world, int message)
{
	return world->primary->db.tables.states[world->workload.messages[message].transaction] ==
		   ROW_COMMITTED;
}

static bool
has_schema_messages(const World *world, int topic)
{
	for (int i = 0; i < world->workload.message_count; i++)
		if (db_message(&world->primary->db, i).topic == topic &&
			world->workload.messages[i].has_schema)
			return true;
	return false;
}

static bool
cannot_be_sent(World *world, int message)
{
	SentMessage sent = db_message(&world->primary->db, message);
	const ModelTopic *topic =
		model_find_topic(&world->model, bytes_of_string(topic_names[sent.topic]));

	/* A schema that cannot be had holds its whole topic. */
	return topic == NULL || topic->denied || sent.partition >= topic->partition_count ||
		   (world->registry_down && (sent.topic == 2 || has_schema_messages(world, sent.topic)));
}

static bool
is_rightly_held(World *world, int message)
{
	const Database *db = &world->primary->db;

	if (!db_is_held(db, message))
		return false;
	for (int i = 0; i < world->workload.message_count; i++)
		if (db_is_held(db, i) && db->tables.held[i].refused && db_share_chain(db, i, message))
			return true;
	return cannot_be_sent(world, message);
}

int
first_overdue_message(World *world)
{
	const Database *db = &world->primary->db;
	Copies copies[MAX_MESSAGES];
	Cursor receipt;

	find_copies(world, copies);
	db_last_receipt(db, &receipt);
	for (int i = 0; i < world->workload.message_count; i++)
	{
		const SentMessage *sent = &world->workload.messages[i];
		const HeldRow *row = &db->tables.held[i];
		MessageAddress address = {world->workload.transactions[sent->transaction].position,
								  sent->ordinal};
		bool arrived = (copies[i].count > 0 || sent->excused) && !db_is_held(db, i);

		if (is_committed(world, i) &&
			!(cursor_covers(&receipt, address) && row->release <= receipt.releases &&
			  (arrived || row->discarded || is_rightly_held(world, i))))
			return i;
	}
	return -1;
}

static bool
was_held(const World *world, int message)
{
	return world->primary->db.tables.held[message].number != 0;
}

static int
replay_of(const World *world, int message)
{
	return world->workload.transactions[world->workload.messages[message].transaction].replay;
}

/* A replay's copies come after all that had been delivered, and before all that had not. */
static bool
precedes_around_replay(const World *world, int a, int b)
{
	const SentMessage *messages = world->workload.messages;
	int later = a > b ? a : b;
	int earlier = a > b ? b : a;
	int replay = replay_of(world, later);
	bool is_overtaken = replay != 0 && replay_of(world, earlier) == 0 &&
						messages[earlier].pending_at_replays >> (replay - 1) & 1;

	return a == (is_overtaken ? later : earlier);
}

static bool
must_precede(const World *world, int a, int b)
{
	const SentMessage *first = &world->workload.messages[a];
	const SentMessage *second = &world->workload.messages[b];
	const SentTransaction *transactions = world->workload.transactions;
	bool is_exact = world->config.producer.guarantee == KAFKA_EXACTLY_ONCE;

	/* One that has left its topic keeps its order only among held ones, which the store checks. */
	if (world->primary->db.tables.held[a].new_topic || world->primary->db.tables.held[b].new_topic)
		return false;
	/* With repeats, a key's first copies are in order, and so are its last. */
	if (!in_one_chain(first, second) && (!is_exact || was_held(world, a)))
		return false;
	/* Its first copy went with a deleted topic. */
	if (!is_exact && first->excused)
		return false;
	if (world->primary->db.tables.held[a].discarded || world->primary->db.tables.held[b].discarded)
		return false;
	if (first->transaction != second->transaction &&
		(replay_of(world, a) != 0 || replay_of(world, b) != 0))
		return is_exact && in_one_chain(first, second) && precedes_around_replay(world, a, b);
	if (a > b)
		return false;
	return first->transaction == second->transaction ||
		   transactions[first->transaction].committed <
			   transactions[second->transaction].began_to_commit;
}

/* If partitions are added during a round that fails, a key's later message may land alone. */
static bool
keys_stay(const World *world, int message)
{
	return world->workload.messages[message].topic != 2 || !has_hazard(world, HAZARD_TOPIC_CHANGES);
}

static void
check_order(const World *world, const Copies *copies)
{
	const SentMessage *messages = world->workload.messages;

	for (int b = 0; b < world->workload.message_count; b++)
		for (int a = 0; a < world->workload.message_count && copies[b].count > 0; a++)
			if (copies[a].count > 0 && messages[a].topic == messages[b].topic &&
				copies[a].partition == copies[b].partition &&
				(copies[a].offset > copies[b].offset ||
				 (keys_stay(world, a) && copies[a].first_offset > copies[b].first_offset)) &&
				!copies[a].scattered && !copies[b].scattered && must_precede(world, a, b))
				violation("P4: message %d comes after message %d", a, b);
}

static void
check_whole(const World *world, const SentTransaction *transaction, const Copies *copies)
{
	int first = transaction->first_message;

	if (transaction->replay != 0)
		return;
	for (int i = first; i < first + transaction->message_count; i++)
		if (was_held(world, i) || world->workload.messages[i].excused ||
			world->workload.messages[i].was_resent)
			return;
	for (int i = first; i < first + transaction->message_count; i++)
		if (copies[i].transaction != copies[first].transaction)
			violation("P3: messages %d and %d are in different Kafka transactions", first, i);
}

static void
check_message(const World *world, int message, const Copies *copies)
{
	const Tables *tables = &world->primary->db.tables;
	const PlacementRow *placement = &tables->placements[message];

	if (copies->count > 0 && !is_committed(world, message))
		violation("P1: message %d is published, but its transaction did not commit", message);
	if (world->config.producer.guarantee != KAFKA_EXACTLY_ONCE ||
		world->workload.messages[message].excused)
		return;
	if (copies->count > !tables->held[message].discarded)
		violation("P3: message %d is published %d times", message, copies->count);
	if (copies->count > 0 && copies->topic != db_message(&world->primary->db, message).topic)
		violation("message %d is published to the wrong topic", message);
	if (placement->round != 0 && placement->partition >= 0 &&
		!world->workload.messages[message].was_resent &&
		(placement->partition != copies->partition || placement->offset != copies->offset))
		violation("message %d is not where its receipt says", message);
}

bool
has_open_records(World *world)
{
	for (ModelTopic *topic = world->model.topics; topic < world->model.topics + MODEL_MAX_TOPICS;
		 topic++)
		for (int i = 0; topic->has_one_replica && i < topic->partition_count; i++)
			if (model_stable_offset(&topic->partitions[i]) < topic->partitions[i].count)
				return true;
	return false;
}

void
check_logs(World *world)
{
	Copies copies[MAX_MESSAGES];

	if (world->may_repeat || world->workload.resent_blindly)
		return;
	find_copies(world, copies);
	for (int i = 0; i < world->workload.message_count; i++)
		check_message(world, i, &copies[i]);
	if (world->config.producer.guarantee == KAFKA_EXACTLY_ONCE || !world->had_stragglers)
		check_order(world, copies);
	for (int i = 0; i < world->workload.transaction_count && !world->may_split; i++)
		check_whole(world, &world->workload.transactions[i], copies);
}

/* format/store.h on the simulated database: replay.  Each copy is a message of its own. */
#include "sim/database.h"

#define MAX_REPLAYS 32
#define MAX_COPIES 16

static bool
is_replayable(const Database *db, const Cursor *delivered, int message)
{
	const Workload *workload = db->workload;
	const SentMessage *sent = &workload->messages[message];

	if (sent->topic != db->tables.replay_request - 1 || db->tables.held[message].new_topic != 0 ||
		workload->transactions[sent->transaction].replay != 0 ||
		!db_is_delivered(db, delivered, message))
		return false;
	for (int i = 0; i < workload->message_count; i++)
		if (db_is_held(db, i) && db_share_chain(db, message, i))
			return false;
	return true;
}

/* Copies the topic's latest messages. */
static void
copy_messages(Database *db, const Cursor *delivered, SentTransaction *copies)
{
	Workload *workload = db->workload;
	int first = copies->first_message;

	for (int room = (int) min64(MAX_COPIES, MAX_MESSAGES - first); first > 0 && room > 0;)
		room -= is_replayable(db, delivered, --first);
	for (int i = first; i < copies->first_message; i++)
	{
		const SentMessage *sent = &workload->messages[i];

		if (is_replayable(db, delivered, i))
			workload->messages[workload->message_count++] =
				(SentMessage){.transaction = (int) (copies - workload->transactions),
							  .ordinal = copies->message_count++,
							  .topic = sent->topic,
							  .key = sent->key,
							  .partition = sent->partition,
							  .size = sent->size,
							  .marked = sent->marked,
							  .has_schema = sent->has_schema};
	}
}

bool
store_copy_replay(Store *store, const Cursor *delivered, int64_t position)
{
	Database *db = store->db;
	Workload *workload = db->workload;
	int index = workload->transaction_count;

	if (db->tables.replay_request == 0 || index == MAX_TRANSACTIONS ||
		workload->replays == MAX_REPLAYS)
		return false;

	SentTransaction *copies = &workload->transactions[workload->transaction_count++];

	*copies = (SentTransaction){position, db->incarnation, workload->message_count,
								.committed = ++workload->events, .replay = ++workload->replays};
	for (int i = 0; i < workload->message_count; i++)
		if (!db_is_delivered(db, delivered, i))
			workload->messages[i].pending_at_replays |= UINT32_C(1) << (copies->replay - 1);
	copy_messages(db, delivered, copies);
	db_set(db, &db->tables.replay_request, 0);
	if (copies->message_count > 0)
	{
		db_set(db, &db->tables.states[index], ROW_COMMITTED);
		db_set(db, &db->tables.commit_lsns[index], db->lsn + 2);
	}
	return true;
}

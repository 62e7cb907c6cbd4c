/* The simulated database's WAL, crashes and recovery. */
#include "sim/database.h"

/* Positions below this are for replays. */
#define LOWEST_POSITION (INT64_C(1) << 40)

const char *const topic_names[TOPIC_COUNT] = {"plain", "strict", "elusive"};

void
db_init(Database *db, Workload *workload)
{
	*db = (Database){.workload = workload, .tables.receipt = -1};
}

void
db_copy(Database *to, const Database *from)
{
	*to = *from;
	to->receipts = (WireWriter){0};
	wire_put_raw(&to->receipts, from->receipts.data, from->receipts.len);
	to->wal = host_alloc(((size_t) from->wal_capacity + 1) * sizeof(Undo));
	for (int i = 0; i < from->lsn; i++)
		to->wal[i] = from->wal[i];
}

void
db_free(Database *db)
{
	wire_writer_free(&db->receipts);
	host_free(db->wal);
}

static int64_t *
words(Database *db)
{
	return (int64_t *) &db->tables;
}

static void
write_wal(Database *db, Undo undo)
{
	db->wal = kafka_grow(db->wal, db->lsn, &db->wal_capacity, sizeof(Undo));
	db->wal[db->lsn++] = undo;
}

void
db_set(Database *db, int64_t *word, int64_t value)
{
	write_wal(db, (Undo){(int32_t) (word - words(db)), *word});
	*word = value;
}

static bool
is_after_commit(const Database *db, int lsn)
{
	return lsn == 0 || db->wal[lsn - 1].word < 0;
}

void
db_commit(Database *db)
{
	if (!is_after_commit(db, db->lsn))
		write_wal(db, (Undo){-1, 0});
}

void
db_undo(Database *db, int lsn)
{
	for (; db->lsn > lsn; db->lsn--)
		if (db->wal[db->lsn - 1].word >= 0)
			words(db)[db->wal[db->lsn - 1].word] = db->wal[db->lsn - 1].value;
}

void
db_recover(Database *db, int lsn, uint64_t incarnation)
{
	const Workload *workload = db->workload;
	Cursor receipt;

	while (!is_after_commit(db, lsn))
		lsn--;
	db_undo(db, lsn);
	db_last_receipt(db, &receipt);

	int64_t highest = max64(LOWEST_POSITION, max64(receipt.high_water, receipt.first_position));

	for (int i = 0; i < workload->transaction_count; i++)
	{
		if (db->tables.states[i] == ROW_UNCOMMITTED)
			db_set(db, &db->tables.states[i], ROW_ABORTED);
		if (db->tables.states[i] != ROW_NONE)
			highest = max64(highest, workload->transactions[i].position);
		db->in_flight[i] = false;
	}
	db_commit(db);
	db->durable_lsn = db->lsn;
	db->incarnation = incarnation;
	db->first_position = db->next_position = highest + 1;
}

void
db_last_receipt(const Database *db, Cursor *cursor)
{
	if (db->tables.receipt < 0)
		cursor_copy(cursor, &cursor_of_nothing);
	else if (!cursor_decode(bytes_of_string(db->receipts.data + db->tables.receipt), cursor))
		violation("a receipt cannot be read back");
}

/* The text also has receipts that a crash undid, but one with the same round then follows. */
void
db_receipt_of(const Database *db, int64_t round, Cursor *cursor)
{
	cursor_copy(cursor, &cursor_of_nothing);
	for (int64_t at = db->tables.receipt; round > 0 && at >= 0; at--)
		if ((at == 0 || db->receipts.data[at - 1] == '\0') &&
			cursor_decode(bytes_of_string(db->receipts.data + at), cursor) &&
			cursor->round == round)
			return;
	if (round > 0)
		violation("round %lld has no receipt", (long long) round);
}

int64_t
db_receipt_round(const Database *db, int64_t round)
{
	static Cursor cursor;
	int64_t found = round;

	for (int64_t at = db->tables.receipt; at >= 0; at--)
		if ((at == 0 || db->receipts.data[at - 1] == '\0') &&
			cursor_decode(bytes_of_string(db->receipts.data + at), &cursor) &&
			cursor.round >= round)
			found = cursor.round;
	return found;
}

bool
db_is_held(const Database *db, int message)
{
	const HeldRow *row = &db->tables.held[message];

	return row->number != 0 && row->release == 0 && !row->discarded;
}

bool
db_is_delivered(const Database *db, const Cursor *cursor, int message)
{
	const SentMessage *sent = &db->workload->messages[message];
	const HeldRow *held = &db->tables.held[message];
	MessageAddress address = {db->workload->transactions[sent->transaction].position,
							  sent->ordinal};

	if (db->tables.states[sent->transaction] != ROW_COMMITTED || !cursor_covers(cursor, address))
		return false;
	/* A replay's position is the round that made it, and earlier cursors only seem to cover it. */
	if (address.position < LOWEST_POSITION && address.position > cursor->round)
		return false;
	return held->number == 0 || (held->release != 0 && held->release <= cursor->releases);
}

SentMessage
db_message(const Database *db, int message)
{
	const HeldRow *row = &db->tables.held[message];
	SentMessage stored = db->workload->messages[message];

	if (row->new_topic != 0)
		stored.topic = (int) row->new_topic - 1;
	if (row->is_dead_letter)
	{
		stored.partition = -1;
		stored.has_schema = false;
	}
	return stored;
}

bool
db_share_chain(const Database *db, int a, int b)
{
	SentMessage first = db_message(db, a);
	SentMessage second = db_message(db, b);

	return a == b || in_one_chain(&first, &second);
}

bool
in_one_chain(const SentMessage *a, const SentMessage *b)
{
	return a == b || (a->topic == b->topic && a->key == b->key && a->key >= 0);
}

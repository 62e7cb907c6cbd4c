/* The store on PostgreSQL: suspect partitions, and the messages kept for them. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "outbox/discard/log.h"
#include "outbox/durability.h"
#include "outbox/held/held.h"
#include "outbox/read/receipts.h"
#include "outbox/store_server.h"
#include "outbox/suspects.h"

#define SUSPECT_TABLE "suspect_partitions"
#define KEPT_TABLE "suspect_messages"

/* Both tables start with the first three. */
enum SuspectColumn
{
	SUSPECT_PRODUCER,
	SUSPECT_TOPIC,
	SUSPECT_PARTITION,
	SUSPECT_STAGE,
	SUSPECT_ROUND,
	SUSPECT_OPEN_THROUGH,
	SUSPECT_FIRST_OFFSET,
	SUSPECT_END_OFFSET
};

enum KeptColumn
{
	KEPT_OFFSET = SUSPECT_PARTITION + 1,
	KEPT_MESSAGE
};

struct DeliveredWalk
{
	History *history;
	Cursor from;
	Cursor to;
	bool is_at_replays;
};

int64
store_receipt_round(Store *store, int64 round)
{
	Cursor receipt = {0};

	store_begin(store);
	held_see_own_changes();
	receipts_from(store->open.ring, GetActiveSnapshot(), round, &receipt);
	return receipt.round;
}

void
store_seek_delivered(Store *store, int64 after_round)
{
	store_begin(store);
	held_see_own_changes();

	struct DeliveredWalk *walk = store->open.delivered_walk = palloc0(sizeof(*walk));

	walk->history = history_open(store->open.ring, GetActiveSnapshot());
	cursor_copy(&walk->to, history_receipt(walk->history));
	if (after_round > 0)
		receipts_from(store->open.ring, GetActiveSnapshot(), after_round, &walk->from);
	history_seek_between(walk->history, &walk->from, &walk->to);
}

const DeliveredMessage *
store_next_delivered(Store *store)
{
	struct DeliveredWalk *walk = store->open.delivered_walk;

	for (;;)
	{
		const HistoryEntry *entry = history_next(walk->history);

		if (entry && entry->state == MESSAGE_DELIVERED)
		{
			store->open.delivered =
				(DeliveredMessage){entry->message, entry->partition, entry->offset};
			return &store->open.delivered;
		}
		if (entry)
			continue;
		if (walk->is_at_replays)
			break;

		/* A replay's copies have the number of their round as position, below all writers'. */
		cursor_clip(&walk->from, walk->from.round);
		cursor_clip(&walk->to, walk->to.round);
		history_seek_replays(walk->history, &walk->from, &walk->to);
		walk->is_at_replays = true;
	}
	history_close(walk->history);
	pfree(walk);
	return NULL;
}

bool
store_suspects_are_durable(Store *store)
{
	return wal_is_durable(store->needed_lsn);
}

/* A suspect may have many messages, so what one call needs is freed by the next. */
static MemoryContext
open_table(Store *store, const char *name, Relation *table)
{
	store_begin(store);
	if (store->open.suspect_scratch == NULL)
		store->open.suspect_scratch = AllocSetContextCreate(
			CurrentMemoryContext, "kproducer suspects", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(store->open.suspect_scratch);
	*table = rows_open(name, RowExclusiveLock);
	return MemoryContextSwitchTo(store->open.suspect_scratch);
}

static void
close_table(Relation table, MemoryContext outer)
{
	MemoryContextSwitchTo(outer);
	table_close(table, NoLock);
	held_see_own_changes();
}

#define begin_partition(scan, table, store, suspect, ...)                                          \
	rows_begin(scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),                     \
			   EQ(SUSPECT_PRODUCER, Int32GetDatum((store)->producer)),                             \
			   EQ(SUSPECT_TOPIC, CStringGetTextDatum((suspect)->topic)),                           \
			   EQ(SUSPECT_PARTITION, Int32GetDatum((suspect)->partition)), __VA_ARGS__)

static Row
start_row(const Store *store, const Suspect *suspect)
{
	return (Row){.values = {Int32GetDatum(store->producer), CStringGetTextDatum(suspect->topic),
							Int32GetDatum(suspect->partition)}};
}

static bool
read_suspect(RowScan *scan, Suspect *suspect)
{
	const Datum *values = scan->row.values;

	if (!rows_first(scan))
		return false;
	text_to_cstring_buffer(DatumGetTextPP(values[SUSPECT_TOPIC]), suspect->topic,
						   sizeof(suspect->topic));
	suspect->partition = DatumGetInt32(values[SUSPECT_PARTITION]);
	suspect->stage = DatumGetInt32(values[SUSPECT_STAGE]);
	suspect->round = DatumGetInt64(values[SUSPECT_ROUND]);
	suspect->open_through = DatumGetInt64(values[SUSPECT_OPEN_THROUGH]);
	suspect->first_offset = DatumGetInt64(values[SUSPECT_FIRST_OFFSET]);
	suspect->end_offset = DatumGetInt64(values[SUSPECT_END_OFFSET]);
	return true;
}

bool
store_next_suspect(Store *store, Suspect *suspect)
{
	Relation table;
	MemoryContext outer = open_table(store, SUSPECT_TABLE, &table);
	Condition ours = EQ(SUSPECT_PRODUCER, Int32GetDatum(store->producer));
	Datum topic = CStringGetTextDatum(suspect->topic);
	RowScan scan;

	rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(), ours,
			   EQ(SUSPECT_TOPIC, topic), GT(SUSPECT_PARTITION, Int32GetDatum(suspect->partition)));

	bool found = read_suspect(&scan, suspect);

	if (!found)
	{
		rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(), ours,
				   GT(SUSPECT_TOPIC, topic));
		found = read_suspect(&scan, suspect);
	}
	close_table(table, outer);
	return found;
}

bool
store_find_suspect(Store *store, Suspect *suspect)
{
	Relation table;
	MemoryContext outer = open_table(store, SUSPECT_TABLE, &table);
	RowScan scan;

	begin_partition(&scan, table, store, suspect);

	bool found = read_suspect(&scan, suspect);

	close_table(table, outer);
	return found;
}

static void
delete_rows(Store *store, const char *name, const Suspect *suspect)
{
	Relation table;
	MemoryContext outer = open_table(store, name, &table);
	RowScan scan;

	begin_partition(&scan, table, store, suspect);
	/* A purge may have deleted it since our snapshot. */
	while (rows_next(&scan))
		rows_try_delete_current(&scan, NULL);
	rows_end(&scan);
	close_table(table, outer);
}

void
store_write_suspect(Store *store, const Suspect *suspect)
{
	delete_rows(store, SUSPECT_TABLE, suspect);

	Relation table;
	MemoryContext outer = open_table(store, SUSPECT_TABLE, &table);
	Row row = start_row(store, suspect);

	row_set(&row, SUSPECT_STAGE, Int32GetDatum(suspect->stage));
	row_set(&row, SUSPECT_ROUND, Int64GetDatum(suspect->round));
	row_set(&row, SUSPECT_OPEN_THROUGH, Int64GetDatum(suspect->open_through));
	row_set(&row, SUSPECT_FIRST_OFFSET, Int64GetDatum(suspect->first_offset));
	row_set(&row, SUSPECT_END_OFFSET, Int64GetDatum(suspect->end_offset));
	rows_insert(table, &row);
	close_table(table, outer);
}

void
store_delete_suspect(Store *store, const Suspect *suspect)
{
	delete_rows(store, KEPT_TABLE, suspect);
	delete_rows(store, SUSPECT_TABLE, suspect);
}

void
store_keep_message(Store *store, const Suspect *suspect, int64 offset, const Message *message)
{
	Relation table;
	MemoryContext outer = open_table(store, KEPT_TABLE, &table);
	RowScan scan;

	begin_partition(&scan, table, store, suspect, EQ(KEPT_OFFSET, Int64GetDatum(offset)));
	if (!rows_first(&scan))
	{
		Row row = start_row(store, suspect);

		row_set(&row, KEPT_OFFSET, Int64GetDatum(offset));
		row_set(&row, KEPT_MESSAGE, held_encode_message(message));
		rows_insert(table, &row);
	}
	close_table(table, outer);
}

const DeliveredMessage *
store_kept_message(Store *store, const Suspect *suspect, int64 offset)
{
	Relation table;
	MemoryContext outer = open_table(store, KEPT_TABLE, &table);
	DeliveredMessage *kept = NULL;
	RowScan scan;

	begin_partition(&scan, table, store, suspect, GE(KEPT_OFFSET, Int64GetDatum(offset)));
	if (rows_first(&scan))
	{
		Message *message = palloc(sizeof(Message));

		if (!message_decode(bytes_of_varlena(scan.row.values[KEPT_MESSAGE]), message))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("a kept message of topic \"%s\" is corrupt", suspect->topic),
					errhint("Restore or delete that row of kproducer." KEPT_TABLE "."));
		kept = palloc(sizeof(DeliveredMessage));
		*kept = (DeliveredMessage){message, suspect->partition,
								   DatumGetInt64(scan.row.values[KEPT_OFFSET])};
	}
	close_table(table, outer);
	return kept;
}

int64
suspects_give_up_messages(int producer, const char *name)
{
	Relation table = rows_open(KEPT_TABLE, RowExclusiveLock);
	int64 count = 0;
	RowScan scan;

	rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(SUSPECT_PRODUCER, Int32GetDatum(producer)));
	while (rows_next(&scan))
	{
		if (!rows_try_delete_current(&scan, NULL))
			continue;
		log_given_up("purged", name, bytes_of_varlena(scan.row.values[SUSPECT_TOPIC]), 1);
		count++;
	}
	rows_end(&scan);
	table_close(table, NoLock);
	return count;
}

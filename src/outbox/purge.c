/*
 * Unlike retention this deletes rows, so that it can roll back, and waits for no snapshot or lock.
 * The relay takes a position whose rows are gone for that of an aborted transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "outbox/discard/log.h"
#include "outbox/discard/ranges.h"
#include "outbox/held/decisions.h"
#include "outbox/held/held.h"
#include "outbox/purge.h"
#include "outbox/read/acknowledged.h"
#include "outbox/read/history.h"
#include "outbox/read/receipts.h"
#include "outbox/read/replay.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/segments.h"
#include "outbox/suspects.h"
#include "outbox/write/stage.h"

#define STABLE_POLL_MS 50
#define STABLE_WAIT_MS 3000

typedef struct TopicCount
{
	char topic[MESSAGE_MAX_TOPIC_LEN + 1];
	int64 messages;
} TopicCount;

static HTAB *
count_undelivered(Ring *ring)
{
	HASHCTL control = {.keysize = MESSAGE_MAX_TOPIC_LEN + 1,
					   .entrysize = sizeof(TopicCount),
					   .hcxt = CurrentMemoryContext};
	HTAB *counts =
		hash_create("kproducer purge", 16, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	History *history = history_open(ring, GetActiveSnapshot());
	const HistoryEntry *entry;

	history_seek_states(history, MESSAGE_PENDING | MESSAGE_HELD);
	while ((entry = history_next(history)))
	{
		char *topic = pnstrdup(entry->message->topic.data, entry->message->topic.len);
		bool is_known;
		TopicCount *count = hash_search(counts, topic, HASH_ENTER, &is_known);

		count->messages = is_known ? count->messages + 1 : 1;
		pfree(topic);
	}
	history_close(history);
	return counts;
}

/* Logs the undelivered messages, deletes the held ones, and returns how many there are in all. */
static int64
give_up_undelivered(Ring *ring, const char *name)
{
	HASH_SEQ_STATUS topics;
	const TopicCount *count;
	int64 total = 0;

	hash_seq_init(&topics, count_undelivered(ring));
	while ((count = hash_seq_search(&topics)))
	{
		log_given_up("purged", name, bytes_of_string(count->topic), count->messages);
		decide_topic(ring->producer, DECISION_DISCARD, bytes_of_string(count->topic));
		total += count->messages;
	}
	return total;
}

/* One that the relay takes meanwhile is pending in the next snapshot. */
static int64
give_up_scheduled(Ring *ring, const char *name)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer purge", ALLOCSET_DEFAULT_SIZES);
	Relation table = rows_open(SCHEDULED_TABLE, RowExclusiveLock);
	int64 count = 0;
	RowScan scan;

	PushActiveSnapshot(GetLatestSnapshot());
	rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(SCHEDULED_PRODUCER, Int32GetDatum(ring->producer)));
	while (rows_next(&scan))
	{
		MemoryContext outer = MemoryContextSwitchTo(per_row);
		Message message;

		if (rows_try_delete_current(&scan, NULL))
		{
			scheduled_decode(&scan.row, &message);
			log_given_up("purged", name, message.topic, 1);
			count++;
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(per_row);
	}
	rows_end(&scan);
	PopActiveSnapshot();
	table_close(table, NoLock);
	MemoryContextDelete(per_row);
	return count;
}

/* Look-ups of later ids may start from this chunk, so an empty row keeps its index entry. */
static void
keep_index_entry(Relation chunks, Row row)
{
	row.values[CHUNK_NUMBER] = Int32GetDatum(-1 - DatumGetInt32(row.values[CHUNK_NUMBER]));
	row.values[CHUNK_DATA] = varlena_of_bytes((Bytes){"", 0});
	rows_insert(chunks, &row);
}

/* Deletes the chunks that `wanted` covers.  Returns the latest commit time of a delivered one, or
 * 0. */
static int64
delete_chunks(Ring *ring, int segment, const Cursor *wanted, const Cursor *delivered)
{
	Relation chunks = ring_open_table(RING_CHUNKS, ring->producer, segment, RowExclusiveLock);
	int64 latest_us = 0;
	RowScan scan;

	rows_begin(&scan, chunks, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   LE(CHUNK_POSITION, Int64GetDatum(wanted->high_water)),
			   GE(CHUNK_NUMBER, Int32GetDatum(0)));
	while (rows_next(&scan))
	{
		int64 position = DatumGetInt64(scan.row.values[CHUNK_POSITION]);
		Bytes data = bytes_of_varlena(scan.row.values[CHUNK_DATA]);
		ChunkHeader header;

		if (!cursor_covers_position(wanted, position))
			continue;
		if (position >= FIRST_WRITER_POSITION && cursor_covers_position(delivered, position) &&
			chunk_header_decode(&data, &header))
			latest_us = Max(latest_us, header.committed_us);
		rows_delete_current(&scan);
		if (DatumGetBool(scan.row.values[CHUNK_IS_INDEXED]))
			keep_index_entry(chunks, scan.row);
	}
	rows_end(&scan);
	table_close(chunks, NoLock);
	return latest_us;
}

static void
delete_history(Ring *ring, const Cursor *wanted, const Cursor *delivered)
{
	Segment segments[RING_SIZE];

	segments_read(ring->producer, segments);
	for (int number = 0; number < RING_SIZE; number++)
	{
		int64 latest_us = delete_chunks(ring, number, wanted, delivered);

		if (latest_us <= segments[number].reclaimed_until_us)
			continue;
		segments[number].reclaimed_until_us = latest_us;
		segment_write(ring->producer, number, &segments[number]);
	}
	ranges_delete(ring->producer, wanted);
	released_delete_through(ring->producer, delivered->releases);
}

/*
 * The last rounds may still have to be sent again.  The relay usually rules that out within a
 * second, so this waits a little, and otherwise moves the cursor back to spare them.
 */
static void
spare_unstable_rounds(Ring *ring, Cursor *delivered)
{
	Cursor stable;

	for (int waited_ms = 0;; waited_ms += STABLE_POLL_MS)
	{
		receipts_last_stable(ring, SnapshotSelf, &stable);
		if (stable.round >= delivered->round || waited_ms >= STABLE_WAIT_MS)
			break;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, STABLE_POLL_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	if (stable.round < delivered->round)
		cursor_copy(delivered, &stable);
}

int64
purge(int producer, const char *name, bool undelivered)
{
	segments_lock(producer, true);

	Ring *ring = ring_open(producer);
	Cursor delivered;
	int64 count = 0;

	if (undelivered)
	{
		replay_cancel_all(producer);
		count = give_up_scheduled(ring, name);
	}
	else if (replay_is_requested(producer))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot purge history while a replay is waiting for it"),
				errhint("Call kproducer.flush() first."));

	/* What the acknowledgement interceptors have yet to see stays, unless everything goes. */
	bool awaits_interceptors = !undelivered && acknowledged_read(producer, &delivered);

	PushCopiedSnapshot(GetLatestSnapshot());
	if (!awaits_interceptors)
		receipts_last(ring, GetActiveSnapshot(), &delivered);
	if (undelivered)
		count += give_up_undelivered(ring, name) + stage_discard(producer) +
				 suspects_give_up_messages(producer, name);
	else
		spare_unstable_rounds(ring, &delivered);
	delete_history(ring, undelivered ? &cursor_of_everything : &delivered, &delivered);
	PopActiveSnapshot();
	ring_close(ring);
	CommandCounterIncrement();
	return count;
}

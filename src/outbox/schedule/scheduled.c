/* Rows entering and leaving the table of scheduled messages. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

#include "outbox/held/held.h"
#include "outbox/read/staged.h"
#include "outbox/schedule/scheduled.h"

void
scheduled_store(Slot *slot, int64 position)
{
	Relation table = rows_open(SCHEDULED_TABLE, RowExclusiveLock);
	StagedReader *staged = staged_open_scheduled(slot->producer);
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer schedule", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(per_row);
	ScheduleKey first = END_OF_SCHEDULE;
	const Message *message;

	for (int64 ordinal = 0; staged && (message = staged_next(staged)); ordinal++)
	{
		int64 deliver_us = staged_deliver_us(staged);

		rows_insert(
			table, &(Row){.values = {Int64GetDatum(deliver_us), Int64GetDatum(position),
									 Int64GetDatum(ordinal), PointerGetDatum(message->id),
									 Int32GetDatum(slot->producer), held_encode_message(message)}});
		first = earlier_key(first, (ScheduleKey){deliver_us, position, ordinal});
		MemoryContextReset(per_row);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(per_row);
	table_close(table, NoLock);

	/* After the rows and before the commit: due.c says why. */
	SpinLockAcquire(&slot->mutex);
	slot->first_newly_scheduled = earlier_key(slot->first_newly_scheduled, first);
	SpinLockRelease(&slot->mutex);
}

void
scheduled_decode(const Row *row, Message *message)
{
	if (!message_decode(bytes_of_varlena(row->values[SCHEDULED_MESSAGE]), message))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("scheduled message %s is corrupt",
					   DatumGetCString(DirectFunctionCall1(uuid_out, row->values[SCHEDULED_ID]))),
				errhint("Restore or delete that row of kproducer." SCHEDULED_TABLE "."));
}

bool
scheduled_find_id(RowScan *scan, Relation table, Snapshot snapshot, int producer, const uint8 *id)
{
	rows_begin(scan, table, "id", ForwardScanDirection, snapshot,
			   EQ(SCHEDULED_ID, PointerGetDatum(id)));
	return rows_first(scan) && DatumGetInt32(scan->row.values[SCHEDULED_PRODUCER]) == producer;
}

bool
scheduled_cancel(int producer, const uint8 *id, Message *message)
{
	Relation table = rows_open(SCHEDULED_TABLE, RowExclusiveLock);
	RowScan scan;

	PushActiveSnapshot(GetLatestSnapshot());

	bool is_cancelled = scheduled_find_id(&scan, table, GetActiveSnapshot(), producer, id) &&
						rows_try_delete_current(&scan, NULL);

	if (is_cancelled)
		scheduled_decode(&scan.row, message);
	PopActiveSnapshot();
	table_close(table, NoLock);
	CommandCounterIncrement();
	return is_cancelled;
}

/* Backward, because the rows that have just been deleted are at the front. */
bool
scheduled_any_due(Ring *ring, Snapshot snapshot, int64 time_us, Bytes topic)
{
	bool found = false;
	RowScan scan;

	if (ring->scheduled == NULL)
		return false;

	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer schedule", ALLOCSET_SMALL_SIZES);

	rows_begin(&scan, ring->scheduled, "pkey", BackwardScanDirection, snapshot,
			   EQ(SCHEDULED_PRODUCER, Int32GetDatum(ring->producer)),
			   LE(SCHEDULED_DELIVER_US, Int64GetDatum(time_us)));
	while (!found && rows_next(&scan))
	{
		MemoryContext outer = MemoryContextSwitchTo(per_row);
		Message message;

		scheduled_decode(&scan.row, &message);
		found = bytes_is_null(topic) || bytes_equal(message.topic, topic);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(per_row);
	}
	rows_end(&scan);
	MemoryContextDelete(per_row);
	return found;
}

int64
scheduled_count(Ring *ring, Snapshot snapshot, int64 max, int64 *first_us)
{
	int64 count = 0;
	RowScan scan;

	*first_us = PG_INT64_MAX;
	if (ring->scheduled == NULL)
		return 0;
	rows_begin(&scan, ring->scheduled, "pkey", ForwardScanDirection, snapshot,
			   EQ(SCHEDULED_PRODUCER, Int32GetDatum(ring->producer)));
	while (count < max && rows_next(&scan))
		if (count++ == 0)
			*first_us = DatumGetInt64(scan.row.values[SCHEDULED_DELIVER_US]);
	rows_end(&scan);
	return count;
}

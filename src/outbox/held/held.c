/* Rows entering and leaving the tables of held and of released messages. */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "outbox/held/held.h"
#include "outbox/read/acknowledged.h"

void
held_see_own_changes(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

void
held_decode(const Row *row, StoredMessage *stored)
{
	stored->address = (MessageAddress){.position = DatumGetInt64(row->values[HELD_POSITION])};
	stored->committed_us = DatumGetInt64(row->values[HELD_COMMITTED_US]);
	if (!message_decode(bytes_of_varlena(row->values[HELD_MESSAGE]), &stored->message))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("held message number " INT64_FORMAT " is corrupt",
					   DatumGetInt64(row->values[HELD_NUMBER])),
				errhint("Restore or delete that row of kproducer." HELD_TABLE "."));
}

HeldEntry
held_entry(const Row *row)
{
	const Datum *values = row->values;
	Hold hold = {.lane = DatumGetInt32(values[HELD_LANE]),
				 .refused = DatumGetBool(values[HELD_REFUSED]),
				 .parked = DatumGetBool(values[HELD_PARKED]),
				 .error = row->nulls[HELD_ERROR] ? NULL : TextDatumGetCString(values[HELD_ERROR])};

	return (HeldEntry){DatumGetInt64(values[HELD_NUMBER]), hold,
					   (const uint8 *) DatumGetPointer(values[HELD_ID]),
					   bytes_of_varlena(values[HELD_TOPIC]),
					   row->nulls[HELD_KEY] ? NULL_BYTES : bytes_of_varlena(values[HELD_KEY])};
}

Datum
held_encode_message(const Message *message)
{
	char prefix[MESSAGE_PREFIX_MAX_SIZE];
	Bytes parts[] = {{prefix, (int32) message_encode_lone_prefix(message, prefix)},
					 message->key,
					 message->value,
					 message->headers,
					 message->defect};
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	for (size_t i = 0; i < lengthof(parts); i++)
		if (parts[i].len > 0)
			appendBinaryStringInfo(&out, parts[i].data, parts[i].len);
	SET_VARSIZE(out.data, out.len);
	return PointerGetDatum(out.data);
}

void
held_update(RowScan *scan, const char *error)
{
	scan->row.nulls[HELD_ERROR] = error == NULL;
	scan->row.values[HELD_ERROR] = error ? foreign_text_datum(error) : (Datum) 0;
	rows_update_current(scan);
}

void
held_set_message(Row *row, const Message *message)
{
	row_set(row, HELD_TOPIC, varlena_of_bytes(message->topic));
	row_set(row, HELD_MESSAGE, held_encode_message(message));
	row->nulls[HELD_KEY_HASH] = row->nulls[HELD_KEY] = bytes_is_null(message->key);
	if (bytes_is_null(message->key))
		return;
	row_set(row, HELD_KEY_HASH, chain_hash(message->key));
	row_set(row, HELD_KEY, varlena_of_bytes(message->key));
}

void
held_insert(Relation table, int producer, int64 number, const StoredMessage *stored,
			const Hold *hold)
{
	const Message *message = &stored->message;
	Row row = {.values = {[HELD_NUMBER] = Int64GetDatum(number),
						  [HELD_POSITION] = Int64GetDatum(stored->address.position),
						  [HELD_COMMITTED_US] = Int64GetDatum(stored->committed_us),
						  [HELD_AT] = TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()),
						  [HELD_ID] = PointerGetDatum(message->id),
						  [HELD_PRODUCER] = Int32GetDatum(producer),
						  [HELD_LANE] = Int32GetDatum(hold->lane),
						  [HELD_PARKED] = BoolGetDatum(hold->parked),
						  [HELD_REFUSED] = BoolGetDatum(hold->refused),
						  [HELD_ERROR] = foreign_text_datum(hold->error)}};

	host_assert(number > 0 && hold->error != NULL);
	held_set_message(&row, message);
	rows_insert(table, &row);
}

void
held_again_note(int producer, int64 number)
{
	Cursor acknowledged;

	if (!acknowledged_read(producer, &acknowledged))
		return;

	Relation table = rows_open(HELD_AGAIN_TABLE, RowExclusiveLock);

	rows_insert(table, &(Row){.values = {Int32GetDatum(producer), Int64GetDatum(number),
										 Int64GetDatum((int64) GetXLogInsertRecPtr())}});
	table_close(table, NoLock);
}

void
held_release(RowScan *held, Relation released, int64 release_number)
{
	host_assert(!DatumGetBool(held->row.values[HELD_PARKED]));
	held->row.values[RELEASED_NUMBER] = Int64GetDatum(release_number);
	held->row.nulls[RELEASED_NUMBER] = false;
	rows_insert(released, &held->row);
	rows_delete_current(held);
}

/* Deletes some of a producer's rows, and inserts them into another table if one is given. */
static void
remove_rows(Relation table, int producer, Condition numbers, Relation destination)
{
	RowScan scan;

	rows_begin(&scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(producer)), numbers);
	while (rows_next(&scan))
	{
		if (destination)
			rows_insert(destination, &scan.row);
		rows_delete_current(&scan);
	}
	rows_end(&scan);
}

void
held_roll_back(int producer, const Cursor *cursor)
{
	Relation held = rows_open(HELD_TABLE, RowExclusiveLock);
	Relation released = rows_open(RELEASED_TABLE, RowExclusiveLock);

	remove_rows(released, producer, GT(RELEASED_NUMBER, Int64GetDatum(cursor->releases)), held);
	remove_rows(held, producer, GT(HELD_NUMBER, Int64GetDatum(cursor->holds)), NULL);
	table_close(released, NoLock);
	table_close(held, NoLock);
}

void
released_delete_through(int producer, int64 release_number)
{
	Relation released = rows_open(RELEASED_TABLE, RowExclusiveLock);

	remove_rows(released, producer, LE(RELEASED_NUMBER, Int64GetDatum(release_number)), NULL);
	table_close(released, NoLock);
}

bool
held_find_id(RowScan *scan, Relation table, Snapshot snapshot, int producer, const uint8 *id)
{
	rows_begin(scan, table, "id", ForwardScanDirection, snapshot, EQ(HELD_ID, PointerGetDatum(id)),
			   EQ(HELD_PRODUCER, Int32GetDatum(producer)));
	return rows_first(scan);
}

/* The held messages of one topic and key, which leave in the order in which they came. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "outbox/held/held.h"
#include "format/message_id.h"

Datum
chain_hash(Bytes key)
{
	return Int32GetDatum((int32) host_crc32c(key.data, key.len));
}

static void
begin_by_key(ChainScan *chain, Relation table, Datum producer, Datum topic, Bytes key,
			 ScanDirection direction, Condition numbers)
{
	chain->key = key;
	rows_begin(&chain->rows, table, "chain", direction, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, producer), EQ(HELD_TOPIC, topic),
			   EQ(HELD_KEY_HASH, chain_hash(key)), numbers);
}

void
chain_begin(ChainScan *chain, Relation table, const Row *row, Condition numbers,
			ScanDirection direction)
{
	if (!row->nulls[HELD_KEY])
	{
		begin_by_key(chain, table, row->values[HELD_PRODUCER], row->values[HELD_TOPIC],
					 datum_bytes(row->values[HELD_KEY]), direction, numbers);
		return;
	}
	chain->key = NULL_BYTES;
	rows_begin(&chain->rows, table, "pkey", direction, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, row->values[HELD_PRODUCER]),
			   EQ(HELD_NUMBER, row->values[HELD_NUMBER]), numbers);
}

bool
chain_next(ChainScan *chain)
{
	while (rows_next(&chain->rows))
		if (bytes_is_null(chain->key) ||
			bytes_equal(chain->key, datum_bytes(chain->rows.row.values[HELD_KEY])))
			return true;
	return false;
}

static char *
error_behind(const Row *refused, const char *error)
{
	char id[MESSAGE_ID_TEXT_LEN + 1] = {0};

	message_id_format((const uint8 *) DatumGetPointer(refused->values[HELD_ID]), id);
	return psprintf("held behind message %s: %s", id, error);
}

bool
chain_find(Relation table, int producer, Bytes topic, Bytes key, Hold *hold)
{
	ChainScan chain;
	const Row *last = &chain.rows.row;

	begin_by_key(&chain, table, Int32GetDatum(producer), bytes_datum(topic), key,
				 BackwardScanDirection, WHOLE_CHAIN);

	bool found = chain_next(&chain);

	if (found)
	{
		*hold = (Hold){.lane = DatumGetInt32(last->values[HELD_LANE]),
					   .parked = DatumGetBool(last->values[HELD_PARKED]),
					   .error = last->nulls[HELD_ERROR]
									? "earlier messages of its key are being released"
									: TextDatumGetCString(last->values[HELD_ERROR])};
		if (DatumGetBool(last->values[HELD_REFUSED]))
			hold->error = error_behind(last, hold->error);
	}
	rows_end(&chain.rows);
	return found;
}

int
chain_key_hashes(Relation table, int producer, Bytes topic, uint32 *hashes, int max)
{
	Datum topic_datum = bytes_datum(topic);
	Condition rest = GE(HELD_KEY_HASH, Int32GetDatum(PG_INT32_MIN));
	int count = 0;

	while (count < max)
	{
		RowScan scan;

		rows_begin(&scan, table, "chain", ForwardScanDirection, GetActiveSnapshot(),
				   EQ(HELD_PRODUCER, Int32GetDatum(producer)), EQ(HELD_TOPIC, topic_datum), rest);
		if (!rows_first(&scan))
			break;
		hashes[count++] = (uint32) DatumGetInt32(scan.row.values[HELD_KEY_HASH]);
		rest = GT(HELD_KEY_HASH, scan.row.values[HELD_KEY_HASH]);
	}
	return count;
}

static bool
find_number(RowScan *scan, Relation table, int producer, int64 number)
{
	rows_begin(scan, table, "pkey", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(producer)), EQ(HELD_NUMBER, Int64GetDatum(number)));
	return rows_first(scan);
}

void
chain_park(Relation table, int producer, int64 number, const char *error)
{
	RowScan head;
	ChainScan chain;
	Datum *values = chain.rows.row.values;

	if (!find_number(&head, table, producer, number))
		return;

	char *followers_error = error_behind(&head.row, error);

	chain_begin(&chain, table, &head.row, GE(HELD_NUMBER, Int64GetDatum(number)),
				ForwardScanDirection);
	while (chain_next(&chain))
	{
		bool is_head = DatumGetInt64(values[HELD_NUMBER]) == number;

		if (!is_head && DatumGetBool(values[HELD_REFUSED]))
			break;
		values[HELD_PARKED] = BoolGetDatum(true);
		values[HELD_REFUSED] = BoolGetDatum(is_head);
		held_update(&chain.rows, is_head ? error : followers_error);
	}
	rows_end(&chain.rows);
}

void
chain_move(Relation table, int producer, int64 number, int32 lane, const char *error)
{
	RowScan member;
	ChainScan chain;
	Datum *values = chain.rows.row.values;

	if (!find_number(&member, table, producer, number))
		return;
	chain_begin(&chain, table, &member.row, WHOLE_CHAIN, ForwardScanDirection);
	while (chain_next(&chain))
	{
		values[HELD_LANE] = Int32GetDatum(lane);
		if (DatumGetBool(values[HELD_PARKED]))
			rows_update_current(&chain.rows);
		else
			held_update(&chain.rows, error);
	}
	rows_end(&chain.rows);
}

static bool
follows_parked(Relation table, const Row *row)
{
	ChainScan chain;

	chain_begin(&chain, table, row, LT(HELD_NUMBER, row->values[HELD_NUMBER]),
				BackwardScanDirection);

	bool is_parked = chain_next(&chain) && DatumGetBool(chain.rows.row.values[HELD_PARKED]);

	rows_end(&chain.rows);
	return is_parked;
}

/* The index has each chain in order, so a message's predecessor has been decided before it. */
void
chains_unpark(Relation table, int producer)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer unpark", ALLOCSET_DEFAULT_SIZES);
	RowScan scan;

	rows_begin(&scan, table, "lane", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(producer)), EQ(HELD_PARKED, BoolGetDatum(true)));
	while (rows_next(&scan))
	{
		MemoryContext outer = MemoryContextSwitchTo(per_row);

		if (!DatumGetBool(scan.row.values[HELD_REFUSED]) && !follows_parked(table, &scan.row))
		{
			scan.row.values[HELD_PARKED] = BoolGetDatum(false);
			held_update(&scan, NULL);
			held_see_own_changes();
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(per_row);
	}
	rows_end(&scan);
	MemoryContextDelete(per_row);
}

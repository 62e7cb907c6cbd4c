/* Finding the held messages of one topic and key. */
#include "postgres.h"

#include "base/host.h"
#include "outbox/held/held.h"

Datum
chain_hash(Bytes key)
{
	return Int32GetDatum((int32) host_crc32c(key.data, key.len));
}

void
chain_begin(ChainScan *chain, Relation table, int producer, const HeldEntry *member,
			Condition numbers, ScanDirection direction)
{
	Condition of_producer = EQ(HELD_PRODUCER, Int32GetDatum(producer));

	chain->key = member->key;
	if (bytes_is_null(member->key))
		rows_begin(&chain->rows, table, "pkey", direction, GetActiveSnapshot(), of_producer,
				   EQ(HELD_NUMBER, Int64GetDatum(member->number)), numbers);
	else
		rows_begin(&chain->rows, table, "chain", direction, GetActiveSnapshot(), of_producer,
				   EQ(HELD_TOPIC, varlena_of_bytes(member->topic)),
				   EQ(HELD_KEY_HASH, chain_hash(member->key)), numbers);
}

bool
chain_next(ChainScan *chain)
{
	while (rows_next(&chain->rows))
		if (bytes_is_null(chain->key) ||
			bytes_equal(chain->key, bytes_of_varlena(chain->rows.row.values[HELD_KEY])))
			return true;
	return false;
}

bool
chain_exists(Relation table, int producer, Bytes topic, Bytes key)
{
	ChainScan chain;

	chain_begin(&chain, table, producer, &(HeldEntry){.topic = topic, .key = key},
				GT(HELD_NUMBER, Int64GetDatum(0)), BackwardScanDirection);

	bool found = chain_next(&chain);

	rows_end(&chain.rows);
	return found;
}

int
chain_key_hashes(Relation table, int producer, Bytes topic, uint32 *hashes, int max)
{
	Datum topic_datum = varlena_of_bytes(topic);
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

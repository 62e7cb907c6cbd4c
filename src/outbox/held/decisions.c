/*
 * Retry and discard only take the refusal away.  The relay may be adding to a chain meanwhile, so
 * unparking is left to it.
 */
#include "postgres.h"

#include "access/xact.h"

#include "outbox/held/decisions.h"
#include "outbox/held/held.h"
#include "outbox/read/receipts.h"

#define TOTALS_TABLE "decision_totals"

typedef struct Deciding
{
	int producer;
	Decision decision;
	Relation table;
	Condition final_rows; /* the relay may still roll back the others */
	int64 count;
} Deciding;

DecisionTotals
decision_totals(int producer)
{
	RowScan scan;

	if (!rows_fetch_for_producer(&scan, TOTALS_TABLE, producer))
		return (DecisionTotals){0};
	return (DecisionTotals){DatumGetInt64(scan.row.values[1]), DatumGetInt64(scan.row.values[2])};
}

static Deciding
begin(int producer, Decision decision)
{
	Relation table = rows_open(HELD_TABLE, RowExclusiveLock);
	Cursor cursor;

	rows_lock_for_producer(table, producer, true);
	PushCopiedSnapshot(GetLatestSnapshot());

	Ring *ring = ring_open(producer);

	receipts_last(ring, GetActiveSnapshot(), &cursor);
	ring_close(ring);
	return (Deciding){producer, decision, table, LE(HELD_NUMBER, Int64GetDatum(cursor.holds)), 0};
}

static int64
finish(Deciding *deciding)
{
	DecisionTotals totals = decision_totals(deciding->producer);

	PopActiveSnapshot();
	table_close(deciding->table, NoLock);
	if (deciding->decision == DECISION_DISCARD)
		totals.discarded += deciding->count;
	if (deciding->count > 0)
		rows_replace_for_producer(
			TOTALS_TABLE,
			&(Row){.values = {Int32GetDatum(deciding->producer), Int64GetDatum(totals.calls + 1),
							  Int64GetDatum(totals.discarded)}});
	return deciding->count;
}

static void
let_go(RowScan *scan)
{
	if (!DatumGetBool(scan->row.values[HELD_PARKED]))
		return;
	scan->row.values[HELD_REFUSED] = BoolGetDatum(false);
	held_update(scan, NULL);
}

static void
apply(Deciding *deciding, RowScan *scan)
{
	if (deciding->decision == DECISION_DISCARD)
		rows_delete_current(scan);
	else
		let_go(scan);
	deciding->count++;
}

static void
decide_chain(Deciding *deciding, RowScan *chosen)
{
	bool discards = deciding->decision == DECISION_DISCARD;
	HeldEntry member = held_entry(&chosen->row);
	ChainScan chain;

	if (discards)
	{
		apply(deciding, chosen);
		held_see_own_changes();
	}
	chain_begin(&chain, deciding->table, deciding->producer, &member, deciding->final_rows,
				ForwardScanDirection);
	while (chain_next(&chain) && !(discards && DatumGetBool(chain.rows.row.values[HELD_REFUSED])))
	{
		if (discards)
			let_go(&chain.rows);
		else
			apply(deciding, &chain.rows);
	}
	rows_end(&chain.rows);
}

int64
decide_message(int producer, Decision decision, const uint8 *id)
{
	Deciding deciding = begin(producer, decision);
	RowScan chosen;

	if (held_find_id(&chosen, deciding.table, GetActiveSnapshot(), producer, id) &&
		DatumGetInt64(chosen.row.values[HELD_NUMBER]) <= DatumGetInt64(deciding.final_rows.value))
		decide_chain(&deciding, &chosen);
	return finish(&deciding);
}

int64
decide_topic(int producer, Decision decision, Bytes topic)
{
	Deciding deciding = begin(producer, decision);
	RowScan scan;

	rows_begin(&scan, deciding.table, "chain", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(producer)), EQ(HELD_TOPIC, bytes_datum(topic)),
			   deciding.final_rows);
	while (rows_next(&scan))
		apply(&deciding, &scan);
	rows_end(&scan);
	return finish(&deciding);
}

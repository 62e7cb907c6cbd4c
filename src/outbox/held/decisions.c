/*
 * Retry and discard only take the refusal away.  The relay may be adding to a chain meanwhile, so
 * unparking is left to it.
 *
 * One statement may call them for each of a million messages.  Rows that a transaction has deleted
 * or updated stay in the indexes until it ends, so no call may go over what an earlier one changed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "outbox/held/deciding.h"
#include "outbox/read/receipts.h"
#include "outbox/shared.h"
#include "pg/catalog.h"

#define TOTALS_TABLE "decision_totals"

/* What a subtransaction adds to a producer's totals, which are written once, before the commit. */
typedef struct Addition
{
	struct Addition *earlier;
	SubTransactionId subtransaction;
	int producer;
	DecisionTotals totals;
} Addition;

/* Both live in TopTransactionContext. */
static Addition *additions;
static HTAB *retried_chains; /* by producer and the number of their last message */

static Oid totals_table; /* as of the last call */

DecisionTotals
decision_totals(int producer)
{
	DecisionTotals totals = {0};
	RowScan scan;

	if (rows_fetch_for_producer(&scan, TOTALS_TABLE, producer))
		totals =
			(DecisionTotals){DatumGetInt64(scan.row.values[1]), DatumGetInt64(scan.row.values[2]),
							 scan.row.nulls[3] ? 0 : DatumGetInt64(scan.row.values[3])};
	for (const Addition *addition = additions; addition; addition = addition->earlier)
		if (addition->producer == producer)
		{
			totals.retries += addition->totals.retries;
			totals.discarded += addition->totals.discarded;
			totals.mends += addition->totals.mends;
		}
	return totals;
}

static void
write_totals(void)
{
	bool is_written[MAX_PRODUCERS_PER_DATABASE] = {0};

	for (const Addition *addition = additions; addition; addition = addition->earlier)
	{
		if (is_written[addition->producer])
			continue;
		is_written[addition->producer] = true;

		DecisionTotals totals = decision_totals(addition->producer);

		rows_replace_for_producer(
			TOTALS_TABLE,
			&(Row){.values = {Int32GetDatum(addition->producer), Int64GetDatum(totals.retries),
							  Int64GetDatum(totals.discarded), Int64GetDatum(totals.mends)}});
	}
}

static void
on_transaction(XactEvent event, void *argument)
{
	/* The transaction may have gone on to drop the extension. */
	if (additions && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) &&
		extension_relation_if_any(TOTALS_TABLE) == totals_table)
		write_totals();
	additions = NULL;
	retried_chains = NULL;
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *argument)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	/* Any that began after this one was inside it. */
	for (; additions && additions->subtransaction >= id; additions = additions->earlier)
	{
		hash_destroy(retried_chains);
		retried_chains = NULL;
	}
}

Deciding
deciding_begin(int producer, Decision decision)
{
	static bool has_callbacks;
	Relation table = rows_open(HELD_TABLE, RowExclusiveLock);
	Cursor cursor;

	if (!has_callbacks)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		has_callbacks = true;
	}
	totals_table = extension_relation(TOTALS_TABLE);
	rows_lock_for_producer(table, producer, true);
	PushCopiedSnapshot(GetLatestSnapshot());

	Ring *ring = ring_open(producer);

	receipts_last(ring, GetActiveSnapshot(), &cursor);
	ring_close(ring);
	return (Deciding){producer, decision, table, cursor.holds, cursor.releases, 0};
}

int64
deciding_finish(Deciding *deciding)
{
	SubTransactionId current = GetCurrentSubTransactionId();

	PopActiveSnapshot();
	table_close(deciding->table, NoLock);
	if (deciding->count == 0)
		return 0;
	CommandCounterIncrement();
	if (additions == NULL || additions->subtransaction != current ||
		additions->producer != deciding->producer)
	{
		Addition *addition = MemoryContextAlloc(TopTransactionContext, sizeof(Addition));

		*addition = (Addition){additions, current, deciding->producer};
		additions = addition;
	}
	if (deciding->decision == DECISION_DISCARD)
		additions->totals.discarded += deciding->count;
	else
		additions->totals.retries++;
	additions->totals.mends += deciding->decision == DECISION_MEND;
	return deciding->count;
}

static void
clear_error(RowScan *scan)
{
	if (!DatumGetBool(scan->row.values[HELD_PARKED]) || scan->row.nulls[HELD_ERROR])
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
		clear_error(scan);
	deciding->count++;
}

/* Finds the last message of a chain that is at or below a number.  The caller ends the scan. */
static bool
find_last(Deciding *deciding, ChainScan *chain, const HeldEntry *member, int64 number)
{
	chain_begin(chain, deciding->table, deciding->producer, member,
				LE(HELD_NUMBER, Int64GetDatum(number)), BackwardScanDirection);
	return chain_next(chain);
}

static void
retry_chain(Deciding *deciding, const HeldEntry *member)
{
	HASHCTL control = {
		.keysize = sizeof(int64[2]), .entrysize = sizeof(int64[2]), .hcxt = TopTransactionContext};
	ChainScan chain;

	find_last(deciding, &chain, member, deciding->last_number);

	int64 identity[2] = {deciding->producer, DatumGetInt64(chain.rows.row.values[HELD_NUMBER])};

	rows_end(&chain.rows);
	if (retried_chains && hash_search(retried_chains, identity, HASH_FIND, NULL))
		return;

	chain_begin(&chain, deciding->table, deciding->producer, member,
				LE(HELD_NUMBER, Int64GetDatum(deciding->last_number)), ForwardScanDirection);
	while (chain_next(&chain))
		apply(deciding, &chain.rows);
	rows_end(&chain.rows);

	if (retried_chains == NULL)
		retried_chains = hash_create("kproducer retried chains", 64, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	hash_search(retried_chains, identity, HASH_ENTER, NULL);
}

void
clear_errors_behind(Deciding *deciding, const HeldEntry *refused)
{
	ChainScan chain;
	const Row *row = &chain.rows.row;
	bool is_still_held = find_last(deciding, &chain, refused, refused->number - 1) &&
						 DatumGetBool(row->values[HELD_PARKED]) && !row->nulls[HELD_ERROR];

	rows_end(&chain.rows);
	if (is_still_held)
		return;
	chain_begin(&chain, deciding->table, deciding->producer, refused,
				GT(HELD_NUMBER, Int64GetDatum(refused->number)), ForwardScanDirection);
	while (chain_next(&chain) && !DatumGetBool(row->values[HELD_REFUSED]) &&
		   DatumGetInt64(row->values[HELD_NUMBER]) <= deciding->last_number)
		clear_error(&chain.rows);
	rows_end(&chain.rows);
}

bool
deciding_find(Deciding *deciding, RowScan *scan, const uint8 *id)
{
	return held_find_id(scan, deciding->table, GetActiveSnapshot(), deciding->producer, id) &&
		   DatumGetInt64(scan->row.values[HELD_NUMBER]) <= deciding->last_number;
}

void
deciding_seek_topic(Deciding *deciding, RowScan *scan, Bytes topic)
{
	rows_begin(scan, deciding->table, "chain", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(deciding->producer)),
			   EQ(HELD_TOPIC, varlena_of_bytes(topic)),
			   LE(HELD_NUMBER, Int64GetDatum(deciding->last_number)));
}

int64
decide_message(int producer, Decision decision, const uint8 *id)
{
	Deciding deciding = deciding_begin(producer, decision);
	RowScan chosen;

	if (!deciding_find(&deciding, &chosen, id))
		return deciding_finish(&deciding);

	HeldEntry entry = held_entry(&chosen.row);

	if (decision == DECISION_RETRY)
		retry_chain(&deciding, &entry);
	else
	{
		apply(&deciding, &chosen);
		if (entry.hold.refused)
			clear_errors_behind(&deciding, &entry);
	}
	return deciding_finish(&deciding);
}

int64
decide_topic(int producer, Decision decision, Bytes topic)
{
	Deciding deciding = deciding_begin(producer, decision);
	RowScan scan;

	deciding_seek_topic(&deciding, &scan, topic);
	while (rows_next(&scan))
		apply(&deciding, &scan);
	rows_end(&scan);
	return deciding_finish(&deciding);
}

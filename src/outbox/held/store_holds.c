/* The store on PostgreSQL: held messages. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "outbox/disk.h"
#include "base/host.h"
#include "outbox/held/decisions.h"
#include "outbox/store_server.h"

/* What a held message may add to the table, its TOAST table and their indexes, besides its size. */
#define PAGES_PER_HOLD 10

static MemoryContext
new_context(void)
{
	return AllocSetContextCreate(CurTransactionContext, "kproducer holds", ALLOCSET_DEFAULT_SIZES);
}

/* A round may hold or release many messages, so what one needs is freed before the next. */
static MemoryContext
enter_scratch(Store *store)
{
	store_begin(store);
	if (store->open.held == NULL)
	{
		store->open.held = rows_open(HELD_TABLE, RowExclusiveLock);
		store->open.scratch = new_context();
	}
	MemoryContextReset(store->open.scratch);
	return MemoryContextSwitchTo(store->open.scratch);
}

/* Not done after each change, or the scan of a chain would meet the rows that it has updated. */
static MemoryContext
begin_reading(Store *store)
{
	MemoryContext outer = enter_scratch(store);

	if (store->open.has_unseen_holds)
		held_see_own_changes();
	store->open.has_unseen_holds = false;
	return outer;
}

void
store_hold(Store *store, int64 number, const StoredMessage *stored, const Hold *hold)
{
	MemoryContext outer = enter_scratch(store);

	disk_make_room(PAGES_PER_HOLD + (stored->message.key.len + stored->message.value.len) / BLCKSZ);
	held_insert(store->open.held, store->producer, number, stored, hold);
	store->open.has_unseen_holds = true;
	MemoryContextSwitchTo(outer);
}

int
store_chained_keys(Store *store, Bytes topic, uint32 *hashes, int max)
{
	MemoryContext outer = begin_reading(store);
	int count = chain_key_hashes(store->open.held, store->producer, topic, hashes, max);

	MemoryContextSwitchTo(outer);
	return count;
}

DecisionTotals
store_decisions(Store *store)
{
	store_begin(store);
	return decision_totals(store->producer);
}

bool
store_lock_holds(Store *store)
{
	MemoryContextSwitchTo(enter_scratch(store));
	if (!rows_lock_for_producer(store->open.held, store->producer, false))
		return false;

	/* The last holder of the lock may have committed since the snapshot. */
	rows_end(&store->open.lane.chain.rows);
	rows_end(&store->open.chain.chain.rows);
	PopActiveSnapshot();
	PushCopiedSnapshot(GetLatestSnapshot());
	return true;
}

void
store_update_held(Store *store, const HeldEntry *entry)
{
	HeldScan *scan = entry == &store->open.lane.entry ? &store->open.lane : &store->open.chain;
	Datum *values = scan->chain.rows.row.values;
	MemoryContext outer = enter_scratch(store);

	host_assert(entry == &scan->entry && (entry->hold.parked || !entry->hold.refused));

	/* Receipts tell the acknowledger only of the first time that a message is held. */
	if ((entry->hold.error && scan->chain.rows.row.nulls[HELD_ERROR]) ||
		(entry->hold.refused && !DatumGetBool(values[HELD_REFUSED])))
		held_again_note(store->producer, entry->number);
	values[HELD_LANE] = Int32GetDatum(entry->hold.lane);
	values[HELD_PARKED] = BoolGetDatum(entry->hold.parked);
	values[HELD_REFUSED] = BoolGetDatum(entry->hold.refused);
	held_update(&scan->chain.rows, entry->hold.error);
	store->open.has_unseen_holds = true;
	MemoryContextSwitchTo(outer);
}

void
store_replace_held(Store *store, const Message *message, const Hold *hold)
{
	RowScan *scan = &store->open.lane.chain.rows;
	MemoryContext outer = enter_scratch(store);

	host_assert(!hold->refused);
	held_set_message(&scan->row, message);
	scan->row.values[HELD_LANE] = Int32GetDatum(hold->lane);
	scan->row.values[HELD_PARKED] = BoolGetDatum(hold->parked);
	held_update(scan, hold->error);
	store->open.has_unseen_holds = true;
	MemoryContextSwitchTo(outer);
}

void
store_release(Store *store, int64 release_number)
{
	if (store->open.released == NULL)
		store->open.released = rows_open(RELEASED_TABLE, RowExclusiveLock);

	MemoryContext outer = enter_scratch(store);

	held_release(&store->open.lane.chain.rows, store->open.released, release_number);
	store->open.has_unseen_holds = true;
	MemoryContextSwitchTo(outer);
}

static void
begin_lanes(Store *store, RowScan *scan, const Lane *lane, Condition topics, Condition lanes,
			int64 after_number)
{
	rows_begin(scan, store->open.held, "lane", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(store->producer)),
			   EQ(HELD_PARKED, BoolGetDatum(lane->parked)), topics, lanes,
			   GT(HELD_NUMBER, Int64GetDatum(after_number)));
}

bool
store_next_lane(Store *store, Lane *lane)
{
	MemoryContext outer = begin_reading(store);
	Datum topic = CStringGetTextDatum(lane->topic);
	RowScan scan;

	begin_lanes(store, &scan, lane, EQ(HELD_TOPIC, topic), GT(HELD_LANE, Int32GetDatum(lane->lane)),
				0);
	if (!rows_first(&scan))
	{
		begin_lanes(store, &scan, lane, GT(HELD_TOPIC, topic),
					GE(HELD_LANE, Int32GetDatum(LANE_REDIRECTED)), 0);
		rows_first(&scan);
	}
	if (scan.tuple)
	{
		text_to_cstring_buffer(DatumGetTextPP(scan.row.values[HELD_TOPIC]), lane->topic,
							   sizeof(lane->topic));
		lane->lane = DatumGetInt32(scan.row.values[HELD_LANE]);
	}
	MemoryContextSwitchTo(outer);
	return scan.tuple != NULL;
}

/* Ends the scan, and enters the memory context in which the caller is to begin it anew. */
static MemoryContext
restart_scan(Store *store, HeldScan *scan)
{
	MemoryContext outer = begin_reading(store);

	if (scan->context == NULL)
		*scan = (HeldScan){.context = new_context(), .row_context = new_context()};
	rows_end(&scan->chain.rows);
	scan->chain.key = NULL_BYTES;
	MemoryContextReset(scan->context);
	MemoryContextSwitchTo(scan->context);
	return outer;
}

void
store_seek_lane(Store *store, const Lane *lane)
{
	MemoryContext outer = restart_scan(store, &store->open.lane);

	begin_lanes(store, &store->open.lane.chain.rows, lane,
				EQ(HELD_TOPIC, CStringGetTextDatum(lane->topic)),
				EQ(HELD_LANE, Int32GetDatum(lane->lane)), lane->after_number);
	MemoryContextSwitchTo(outer);
}

void
store_seek_chain(Store *store, const HeldEntry *member, int64 number, bool backward)
{
	MemoryContext outer = restart_scan(store, &store->open.chain);
	Datum bound = Int64GetDatum(number);

	chain_begin(&store->open.chain.chain, store->open.held, store->producer, member,
				backward ? LT(HELD_NUMBER, bound) : GT(HELD_NUMBER, bound),
				backward ? BackwardScanDirection : ForwardScanDirection);
	MemoryContextSwitchTo(outer);
}

static HeldEntry *
next_entry(HeldScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(scan->context); /* the index allocates as it goes */
	bool found = chain_next(&scan->chain);

	MemoryContextReset(scan->row_context);
	MemoryContextSwitchTo(scan->row_context);
	if (found)
		scan->entry = held_entry(&scan->chain.rows.row);
	MemoryContextSwitchTo(outer);
	return found ? &scan->entry : NULL;
}

HeldEntry *
store_next_held(Store *store)
{
	MemoryContextSwitchTo(begin_reading(store));
	return next_entry(&store->open.lane);
}

HeldEntry *
store_next_in_chain(Store *store)
{
	return next_entry(&store->open.chain);
}

const StoredMessage *
store_read_held(Store *store)
{
	MemoryContext outer = MemoryContextSwitchTo(store->open.lane.row_context);

	held_decode(&store->open.lane.chain.rows.row, &store->open.held_message);
	MemoryContextSwitchTo(outer);
	return &store->open.held_message;
}

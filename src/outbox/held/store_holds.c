/* The store on PostgreSQL: held messages. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "outbox/held/decisions.h"
#include "outbox/held/held.h"
#include "outbox/store_server.h"

/* A round may hold or release many messages, so what one needs is freed before the next. */
static MemoryContext
enter_scratch(Store *store)
{
	store_begin(store);
	if (store->open.held == NULL)
	{
		store->open.held = rows_open(HELD_TABLE, RowExclusiveLock);
		store->open.scratch =
			AllocSetContextCreate(CurrentMemoryContext, "kproducer holds", ALLOCSET_DEFAULT_SIZES);
	}
	return MemoryContextSwitchTo(store->open.scratch);
}

static void
finish_change(Store *store, MemoryContext outer)
{
	MemoryContextSwitchTo(outer);
	MemoryContextReset(store->open.scratch);
	held_see_own_changes();
}

void
store_hold(Store *store, int64 number, const StoredMessage *stored, const Hold *hold)
{
	MemoryContext outer = enter_scratch(store);

	held_insert(store->open.held, store->producer, number, stored, hold);
	finish_change(store, outer);
}

bool
store_find_chain(Store *store, Bytes topic, Bytes key, Hold *hold)
{
	MemoryContext outer = enter_scratch(store);

	MemoryContextReset(store->open.scratch);

	bool found = chain_find(store->open.held, store->producer, topic, key, hold);

	MemoryContextSwitchTo(outer);
	return found;
}

int
store_chained_keys(Store *store, Bytes topic, uint32 *hashes, int max)
{
	MemoryContext outer = enter_scratch(store);
	int count = chain_key_hashes(store->open.held, store->producer, topic, hashes, max);

	MemoryContextSwitchTo(outer);
	MemoryContextReset(store->open.scratch);
	return count;
}

bool
store_holds_changed(Store *store)
{
	store_begin(store);
	return decision_totals(store->producer).calls != store->decisions_seen;
}

bool
store_lock_holds(Store *store)
{
	MemoryContextSwitchTo(enter_scratch(store));
	if (!rows_lock_for_producer(store->open.held, store->producer, false))
		return false;

	/* The last holder of the lock may have committed since the snapshot. */
	rows_end(&store->open.lane);
	PopActiveSnapshot();
	PushCopiedSnapshot(GetLatestSnapshot());
	return true;
}

void
store_unpark(Store *store)
{
	MemoryContext outer = enter_scratch(store);

	store->decisions_seen = decision_totals(store->producer).calls;
	chains_unpark(store->open.held, store->producer);
	finish_change(store, outer);
}

void
store_park(Store *store, int64 number, const char *error)
{
	MemoryContext outer = enter_scratch(store);

	chain_park(store->open.held, store->producer, number, error);
	finish_change(store, outer);
}

void
store_move_chain(Store *store, int64 number, int32 lane, const char *error)
{
	MemoryContext outer = enter_scratch(store);

	chain_move(store->open.held, store->producer, number, lane, error);
	finish_change(store, outer);
}

void
store_release(Store *store, int64 release_number)
{
	if (store->open.released == NULL)
		store->open.released = rows_open(RELEASED_TABLE, RowExclusiveLock);

	MemoryContext outer = enter_scratch(store);

	held_release(&store->open.lane, store->open.released, release_number);
	finish_change(store, outer);
}

static void
begin_lanes(Store *store, RowScan *scan, Condition topics, Condition lanes, int64 after_number)
{
	rows_begin(scan, store->open.held, "lane", ForwardScanDirection, GetActiveSnapshot(),
			   EQ(HELD_PRODUCER, Int32GetDatum(store->producer)),
			   EQ(HELD_PARKED, BoolGetDatum(false)), topics, lanes,
			   GT(HELD_NUMBER, Int64GetDatum(after_number)));
}

bool
store_next_lane(Store *store, Lane *lane)
{
	MemoryContext outer = enter_scratch(store);
	Datum topic = CStringGetTextDatum(lane->topic);
	RowScan scan;

	begin_lanes(store, &scan, EQ(HELD_TOPIC, topic), GT(HELD_LANE, Int32GetDatum(lane->lane)), 0);
	if (!rows_first(&scan))
	{
		begin_lanes(store, &scan, GT(HELD_TOPIC, topic), GE(HELD_LANE, Int32GetDatum(LANE_RECORD)),
					0);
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

/* The scan shares the active snapshot, so it misses rows that are parked or moved meanwhile. */
void
store_seek_held(Store *store, const Lane *lane)
{
	rows_end(&store->open.lane);
	begin_lanes(store, &store->open.lane, EQ(HELD_TOPIC, CStringGetTextDatum(lane->topic)),
				EQ(HELD_LANE, Int32GetDatum(lane->lane)), lane->after_number);
}

const HeldMessage *
store_next_held(Store *store)
{
	if (!rows_next(&store->open.lane))
	{
		rows_end(&store->open.lane);
		return NULL;
	}

	MemoryContext outer = enter_scratch(store);

	held_decode(&store->open.lane.row, &store->open.held_message);
	MemoryContextSwitchTo(outer);
	return &store->open.held_message;
}

/*
 * A mended message keeps its row and number, and so its place in the order of holding.  If it gets
 * another topic, the relay may be adding to the chain there, so the row is put in LANE_REDIRECTED,
 * and the relay fits it in.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "outbox/held/deciding.h"
#include "outbox/held/mend.h"
#include "pg/compat.h"

/* A release to a partition that keeps failing lasts a second. */
#define RELEASE_WAIT_MS 5000
#define POLL_MS 20

/* Whether the message, or any of the topic, is in a release that may yet be undone. */
static bool
is_being_released(const Deciding *deciding, const uint8 *id, Bytes topic)
{
	Relation released = rows_open(RELEASED_TABLE, AccessShareLock);
	RowScan scan;
	bool found;

	if (id != NULL)
		found = held_find_id(&scan, released, GetActiveSnapshot(), deciding->producer, id) &&
				DatumGetInt64(scan.row.values[RELEASED_NUMBER]) > deciding->last_release;
	else
	{
		/* A release has the messages of one topic. */
		rows_begin(&scan, released, "pkey", ForwardScanDirection, GetActiveSnapshot(),
				   EQ(HELD_PRODUCER, Int32GetDatum(deciding->producer)),
				   GT(RELEASED_NUMBER, Int64GetDatum(deciding->last_release)));
		found =
			rows_first(&scan) && bytes_equal(topic, bytes_of_varlena(scan.row.values[HELD_TOPIC]));
	}
	table_close(released, AccessShareLock);
	return found;
}

/* Messages that came back from a release afterwards would be left behind, unchanged. */
static Deciding
begin_between_releases(int producer, const uint8 *id, Bytes topic)
{
	for (int waited_ms = 0; waited_ms < RELEASE_WAIT_MS; waited_ms += POLL_MS)
	{
		Deciding deciding = deciding_begin(producer, DECISION_MEND);

		if (!is_being_released(&deciding, id, topic))
			return deciding;
		deciding_finish(&deciding);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS,
						 extension_wait_event("KproducerRelease"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("could not change a held message that is being sent"),
			errdetail("Kafka has not yet said whether it has the message."),
			errhint("Try again once kproducer.status shows that the producer is running."));
}

static void
mend_row(Deciding *deciding, RowScan *scan, Mender mender, void *argument)
{
	Row *row = &scan->row;
	StoredMessage stored;

	held_decode(row, &stored);

	Bytes topic = stored.message.topic;

	mender(&stored.message, argument);

	bool is_redirected = !bytes_equal(topic, stored.message.topic);

	if (is_redirected)
	{
		row->values[HELD_LANE] = Int32GetDatum(LANE_REDIRECTED);
		row->values[HELD_PARKED] = BoolGetDatum(true);
	}
	row->nulls[HELD_ERROR] |= is_redirected || DatumGetBool(row->values[HELD_REFUSED]);
	row->values[HELD_REFUSED] = BoolGetDatum(false);
	held_set_message(row, &stored.message);
	rows_update_current(scan);
	deciding->count++;
}

int64
mend_message(int producer, const uint8 *id, Mender mender, void *argument)
{
	Deciding deciding = begin_between_releases(producer, id, NULL_BYTES);
	RowScan chosen;

	if (deciding_find(&deciding, &chosen, id))
	{
		HeldEntry entry = held_entry(&chosen.row);

		mend_row(&deciding, &chosen, mender, argument);
		if (entry.hold.refused)
			clear_errors_behind(&deciding, &entry);
	}
	return deciding_finish(&deciding);
}

int64
mend_topic(int producer, Bytes topic, Mender mender, void *argument)
{
	Deciding deciding = begin_between_releases(producer, NULL, topic);
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer mend", ALLOCSET_DEFAULT_SIZES);
	RowScan scan;

	deciding_seek_topic(&deciding, &scan, topic);
	while (rows_next(&scan))
	{
		MemoryContext outer = MemoryContextSwitchTo(per_row);

		mend_row(&deciding, &scan, mender, argument);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(per_row);
	}
	rows_end(&scan);
	MemoryContextDelete(per_row);
	return deciding_finish(&deciding);
}

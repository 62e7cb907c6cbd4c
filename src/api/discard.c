/* kproducer.discard and discard_topic. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#include "api/arguments.h"
#include "capture/state/faults.h"
#include "outbox/discard/log.h"
#include "outbox/discard/pending.h"
#include "outbox/held/decisions.h"
#include "outbox/held/held.h"
#include "outbox/read/staged.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/workers/control.h"

/* Any of the messages may have been a row's last change, or its deletion. */
static void
report_to_captures(const Producer *producer, Bytes topic)
{
	const char *cause = "Messages of its topic were discarded.";
	ListCell *cell;

	foreach (cell, definitions_of_topic(producer->name, topic))
	{
		fault_report(lfirst(cell), (Fault){FAULT_UNSENT_ROWS, cause});
		fault_report(lfirst(cell), (Fault){FAULT_STALE_KEYS, cause});
		CommandCounterIncrement();
	}
}

static int64
logged(const Producer *producer, Bytes topic, int64 count)
{
	if (log_given_up("discarded", producer->name, topic, count))
		report_to_captures(producer, topic);
	return count;
}

/* Takes no lock that another message's cancellation would wait for. */
static int64
discard_scheduled(const Producer *producer, const uint8 *id)
{
	Message message;

	if (staged_cancel(producer->number, id))
		return 1;
	return scheduled_cancel(producer->number, id, &message) ? logged(producer, message.topic, 1)
															: 0;
}

static int64
discard_pending(const Producer *producer, const uint8 *id)
{
	const char *topic = pending_lock_if_paused(producer->number)
							? pending_discard_message(producer->number, id)
							: NULL;

	return topic ? logged(producer, bytes_of_string(topic), 1) : 0;
}

static int64
discard_held(const Producer *producer, const uint8 *id)
{
	Relation table = rows_open(HELD_TABLE, AccessShareLock);
	RowScan scan;

	PushActiveSnapshot(GetLatestSnapshot());

	Bytes topic = held_find_id(&scan, table, GetActiveSnapshot(), producer->number, id)
					  ? bytes_of_varlena(scan.row.values[HELD_TOPIC])
					  : NULL_BYTES;

	PopActiveSnapshot();
	table_close(table, AccessShareLock);
	if (bytes_is_null(topic))
		return 0;
	wake_relays_at_commit();
	return logged(producer, topic, decide_message(producer->number, DECISION_DISCARD, id));
}

static int64
discard_message(const Producer *producer, const uint8 *id)
{
	/* The last is for a message that the relay held in its last round, while we waited for it. */
	return discard_scheduled(producer, id) || discard_held(producer, id) ||
		   discard_pending(producer, id) || discard_held(producer, id);
}

PG_FUNCTION_INFO_V1(kproducer_discard);

Datum
kproducer_discard(PG_FUNCTION_ARGS)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("kproducer.discard()");
	require_argument(fcinfo, 0, "id");
	foreach (cell, producers_argument(fcinfo, 1))
		if (count == 0)
			count = discard_message(lfirst(cell), PG_GETARG_UUID_P(0)->data);
	PG_RETURN_INT64(count);
}

static int64
discard_topic(const Producer *producer, Bytes topic, bool pending)
{
	int64 count = 0;

	if (pending && !pending_lock_if_paused(producer->number))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot discard pending messages while producer \"%s\" is not paused",
					   producer->name),
				errhint("Call kproducer.pause(%s) first, or name another producer with \"producer "
						"=> ...\".",
						quote_literal_cstr(producer->name)));
	if (pending)
		count = pending_discard_topic(producer->number, topic);
	return logged(producer, topic, count + decide_topic(producer->number, DECISION_DISCARD, topic));
}

PG_FUNCTION_INFO_V1(kproducer_discard_topic);

/* The forms are (topic, [pending,] producer). */
Datum
kproducer_discard_topic(PG_FUNCTION_ARGS)
{
	int64 count = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("kproducer.discard_topic()");
	require_argument(fcinfo, 0, "topic");
	if (PG_NARGS() == 3)
		require_argument(fcinfo, 1, "pending");
	foreach (cell, producers_argument(fcinfo, PG_NARGS() - 1))
		count += discard_topic(lfirst(cell), bytes_of_varlena(PG_GETARG_DATUM(0)),
							   PG_NARGS() == 3 && PG_GETARG_BOOL(1));
	wake_relays_at_commit();
	PG_RETURN_INT64(count);
}

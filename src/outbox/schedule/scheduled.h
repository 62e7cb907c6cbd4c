/*
 * Messages that wait for their time, a row for each.  When one is due, the relay deletes its row
 * and sends it through the outbox, in one transaction.  To cancel it is to delete the row first.
 */
#ifndef OUTBOX_SCHEDULE_SCHEDULED_H
#define OUTBOX_SCHEDULE_SCHEDULED_H

#include "outbox/ring.h"
#include "outbox/shared.h"

#define SCHEDULED_TABLE "scheduled_messages"

enum ScheduledColumn
{
	SCHEDULED_DELIVER_US,
	SCHEDULED_POSITION,
	SCHEDULED_ORDINAL,
	SCHEDULED_ID,
	SCHEDULED_PRODUCER,
	SCHEDULED_MESSAGE
};

/* Stores what the transaction has staged for later, and tells the relay. */
extern void scheduled_store(Slot *slot, int64 position);

/* The message points into the row, or into the current memory context. */
extern void scheduled_decode(const Row *row, Message *message);

extern bool scheduled_find_id(RowScan *scan, Relation table, Snapshot snapshot, int producer,
							  const uint8 *id);

/* False if it is not there, or the relay was first.  The message is allocated. */
extern bool scheduled_cancel(int producer, const uint8 *id, Message *message);

/* Whether any message is waiting whose time is at or before this one.  A null topic is any. */
extern bool scheduled_any_due(Ring *ring, Snapshot snapshot, int64 time_us, Bytes topic);

/* Counts up to `max` of them.  Sets *first_us to the earliest time, or to INT64_MAX. */
extern int64 scheduled_count(Ring *ring, Snapshot snapshot, int64 max, int64 *first_us);

#endif

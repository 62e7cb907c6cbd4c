/*
 * From a change of one row to its messages, such that the last one for each key agrees with the
 * table.
 *
 * Sending changes as their triggers fire would fall short of that in two ways:
 *
 * A statement's triggers fire when it ends, so a statement nested in it reports first.  nesting.c
 * restores the order where it can.  Elsewhere (under COPY, or from a BEFORE trigger or a function)
 * the outer change is late: a change by a later command has already been sent.  If the key has
 * since moved on, its present state is sent again after the late change.
 *
 * Under a deferrable constraint two rows can have one key for a while, so a row that gives up a key
 * may leave it to another.  The key is then not deleted.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/change.h"
#include "capture/format.h"
#include "capture/rows.h"
#include "capture/state/faults.h"

typedef struct Change
{
	const CapturedTable *table;
	CommandId command;
	bool late;
} Change;

static bool
send_if_wanted(const CapturedTable *table, Event event)
{
	bool wanted = table->definition->sends[event.operation];

	if (wanted)
		send_event(table, event);
	return wanted;
}

static bool
key_identifies(const CapturedTable *table, const Image *image)
{
	return !key_has_null(table, image) && OidIsValid(table->key_index.oid);
}

/*
 * While DDL has left the key unenforced, a delete could remove another row that has the same key,
 * and a null key would identify no row.  Such a message is left out, and the capture's state says
 * so.
 */
static bool
can_send(const CapturedTable *table, const Image *row, Operation operation)
{
	const char *cause = "Some changes were not sent while the key was not enforced.";

	if (likely(!table->key_is_lost))
		return true;
	if (!key_has_null(table, row) && (operation != OP_DELETE || OidIsValid(table->key_index.oid)))
		return true;
	if (!key_has_null(table, row))
		fault_record(table->definition, (Fault){FAULT_STALE_KEYS, cause});
	fault_record(table->definition, (Fault){FAULT_UNSENT_ROWS, cause});
	return false;
}

/* Deletes the key of `gone`.  If another row holds that key by now, sends that row after it. */
static void
publish_removal(const Change *change, const Image *gone, const Image *successor)
{
	const CapturedTable *table = change->table;
	LiveRow holder = {NULL};

	if (!table->definition->sends[OP_DELETE])
		return;
	if ((change->late || table->key_index.deferrable) && key_identifies(table, gone))
		holder = find_live_row(table, gone);

	/* This command gave the key to another row, and that row's own trigger will send it. */
	if (holder.table != NULL && holder.written_by == change->command &&
		table->key_index.deferrable && !change->late)
		return;
	send_if_wanted(table, (Event){OP_DELETE, .before = gone, .other_key = successor});
	if (holder.table != NULL)
		send_if_wanted(holder.table, (Event){OP_INSERT, .after = &holder.image});
}

static bool
is_live(Relation relation, HeapTuple tuple)
{
	ItemPointerData row = tuple->t_self;
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool live = table_tuple_fetch_row_version(relation, &row, SnapshotSelf, slot);

	ExecDropSingleTupleTableSlot(slot);
	return live;
}

/* After a late change, sends what the table has for that key now. */
static void
restate_key(const CapturedTable *table, const Image *stale)
{
	LiveRow row = find_live_row(table, stale);

	if (row.table == NULL)
		send_if_wanted(table, (Event){OP_DELETE, .before = stale});
	else if (!same_values(table->value, stale, row.table->value, &row.image))
		send_if_wanted(row.table,
					   (Event){OP_UPDATE,
							   .before = row.table->relation == table->relation ? stale : NULL,
							   .after = &row.image});
}

static Change
begin_change(const CapturedTable *table, Relation relation, HeapTuple old_tuple,
			 HeapTuple new_tuple)
{
	SentSoFar *so_far = table->so_far;
	TransactionId xid = GetTopTransactionIdIfAny();

	/* Only heap tuples say which command wrote them. */
	if (!OidIsValid(table->key_index.oid) || relation->rd_tableam != GetHeapamTableAmRoutine())
		return (Change){table, InvalidCommandId, false};

	CommandId command = new_tuple != NULL ? HeapTupleHeaderGetCmin(new_tuple->t_data)
										  : HeapTupleHeaderGetCmax(old_tuple->t_data);

	if (so_far->xid != xid || so_far->newest_sent < command)
		so_far->newest_sent = command;
	so_far->xid = xid;
	return (Change){table, command, command < so_far->newest_sent};
}

void
publish_change(const CapturedTable *table, Relation relation, HeapTuple old_tuple,
			   HeapTuple new_tuple, bool overtaken)
{
	host_assert(old_tuple != NULL || new_tuple != NULL);

	Image old = old_tuple != NULL ? image_of_tuple(table, old_tuple) : (Image){NULL};
	Image new = new_tuple != NULL ? image_of_tuple(table, new_tuple) : (Image){NULL};
	bool both = old.published && new.published;
	bool in_place = both && same_values(table->key, &old, table->key, &new);

	if (!old.published && !new.published)
		return;
	if (in_place && !table->sends_unchanged && (old.defect == NULL) == (new.defect == NULL) &&
		same_values(table->value, &old, table->value, &new))
		return;

	Change change = begin_change(table, relation, old_tuple, new_tuple);

	change.late |= overtaken;
	if (old.published && !in_place && can_send(table, &old, OP_DELETE))
		publish_removal(&change, &old, both ? &new : NULL);
	if (!new.published || !can_send(table, &new, OP_INSERT))
		return;

	bool sent = send_if_wanted(
		table, in_place ? (Event){OP_UPDATE, &old, &new}
						: (Event){OP_INSERT, NULL, &new, .other_key = both ? &old : NULL});

	if (sent && change.late && key_identifies(table, &new) && !is_live(relation, new_tuple))
		restate_key(table, &new);
}

/* The function that a capture's triggers call. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/format.h"
#include "capture/nesting.h"
#include "capture/rows.h"
#include "capture/state/review.h"
#include "capture/state/unsent.h"
#include "capture/triggers.h"

static bool
in_pg_restore(void)
{
	return unlikely(application_name != NULL && application_name[0] == 'p' &&
					strcmp(application_name, "pg_restore") == 0);
}

/*
 * A parallel pg_restore can create a partitioned table's trigger before it has loaded every
 * partition.  A partition's TRUNCATE trigger, though, always comes after its rows.
 */
static bool
is_being_restored(const CapturedTable *table)
{
	return in_pg_restore() && table->relation != table->definition->table &&
		   !has_truncate_trigger(table->definition, table->relation);
}

static void
warn_of_stray_trigger(TriggerData *data)
{
	static TransactionId warned_in;

	if (in_pg_restore() || warned_in == GetTopTransactionIdIfAny())
		return;
	warned_in = GetTopTransactionIdIfAny();
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("trigger \"%s\" sends nothing, since table \"%s\" is not captured",
				   data->tg_trigger->tgname, RelationGetRelationName(data->tg_relation)),
			errhint("Call kproducer.capture(), or drop the trigger."));
}

/* One TRUNCATE fires the triggers of a table and then of each of its partitions. */
static bool
truncation_is_reported(const SentSoFar *so_far)
{
	return so_far->truncating_xid == GetCurrentTransactionId() &&
		   so_far->truncating_command == GetCurrentCommandId(true);
}

static void
publish_truncation(const CapturedTable *table, Relation relation)
{
	const Definition *definition = table->definition;

	if (definition->format->is_log || truncation_is_reported(table->so_far))
		return;
	if (!definition->sends[OP_TRUNCATE])
	{
		if (!table_has_rows(table->relation))
			return;
		report_removed_rows(definition, "TRUNCATE removed rows with no messages, since the "
										"capture's operations lack truncate.");
	}
	else if (definition->format->has_truncate_event && table->relation == definition->table)
		send_event(table, (Event){OP_TRUNCATE});
	else
	{
		if (relation->rd_rel->relkind == RELKIND_RELATION)
			send_every_row(table, relation, OP_DELETE, NULL);
		else if (OidIsValid(find_foreign(definition, table->relation)))
			report_removed_rows(
				definition, "TRUNCATE removed the rows of a foreign partition with no messages.");
		return;
	}
	table->so_far->truncating_xid = GetCurrentTransactionId();
	table->so_far->truncating_command = GetCurrentCommandId(true);
}

/*
 * An update that moves a row to another partition fires a delete trigger, and then an insert
 * trigger for the same command.  That insert is no new event.  Returns whether this change is one.
 */
static bool
is_new_event(SentSoFar *so_far, TriggerData *data)
{
	HeapTupleHeader row = data->tg_trigtuple->t_data;
	bool is_insert = TRIGGER_FIRED_BY_INSERT(data->tg_event);

	if (likely(is_insert && so_far->moving_commands == NIL) ||
		data->tg_relation->rd_tableam != GetHeapamTableAmRoutine())
		return is_insert;
	if (so_far->moving_xid != GetTopTransactionId())
	{
		list_free(so_far->moving_commands);
		so_far->moving_commands = NIL;
		so_far->moving_xid = GetTopTransactionId();
	}
	if (is_insert && list_member_int(so_far->moving_commands, (int) HeapTupleHeaderGetCmin(row)))
	{
		so_far->moving_commands =
			list_delete_int(so_far->moving_commands, (int) HeapTupleHeaderGetCmin(row));
		return false;
	}
	if (!is_insert && HeapTupleHeaderIndicatesMovedPartitions(row))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		so_far->moving_commands =
			lappend_int(so_far->moving_commands, (int) HeapTupleHeaderGetCmax(row));
		MemoryContextSwitchTo(caller);
	}
	return is_insert;
}

/* Anyone may name this function in a trigger; only the ones that capture() makes can work. */
static void
check_event(TriggerEvent event)
{
	bool expected = TRIGGER_FIRED_BY_TRUNCATE(event)
						? TRIGGER_FIRED_BEFORE(event)
						: TRIGGER_FIRED_AFTER(event) && TRIGGER_FIRED_FOR_ROW(event);

	if (!expected)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("kproducer.capture_trigger() is only for the triggers that "
					   "kproducer.capture() creates"));
}

PG_FUNCTION_INFO_V1(kproducer_capture_trigger);

Datum
kproducer_capture_trigger(PG_FUNCTION_ARGS)
{
	check_event(CALLED_AS_TRIGGER(fcinfo) ? ((TriggerData *) fcinfo->context)->tg_event : 0);

	TriggerData *data = (TriggerData *) fcinfo->context;
	Relation relation = data->tg_relation;
	const CapturedTable *table = captured_table(relation, data->tg_trigger->tgname);

	if (table == NULL)
		warn_of_stray_trigger(data);
	else if (is_being_restored(table) ||
			 (table->definition->format->is_log && !TRIGGER_FIRED_BY_TRUNCATE(data->tg_event) &&
			  !is_new_event(table->so_far, data)))
		return PointerGetDatum(NULL);
	else if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
		publish_truncation(table, relation);
	else if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		publish_in_turn(table, relation, NULL, data->tg_trigtuple);
	else
		publish_in_turn(table, relation, data->tg_trigtuple, data->tg_newtuple);
	return PointerGetDatum(NULL);
}

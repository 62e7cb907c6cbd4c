/* Noticing, through the server's hooks, what neither a capture's triggers nor event triggers see.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/format.h"
#include "capture/rows.h"
#include "capture/state/faults.h"
#include "capture/state/unsent.h"
#include "capture/triggers.h"
#include "outbox/discard/log.h"
#include "pg/catalog.h"

static object_access_hook_type next_access_hook;

/* In TopMemoryContext, since DROP INDEX CONCURRENTLY commits before its event trigger fires. */
static List *dropped;

void
report_removed_rows(const Definition *definition, const char *cause)
{
	if (!option_is_true(definition, OPTION_IGNORE_REMOVED))
		fault_report(definition, (Fault){FAULT_STALE_KEYS, cause});
}

/* Once an object is gone, nothing tells an event trigger which table it belonged to. */
static void
remember_drop(Oid table, bool is_the_table)
{
	List *definitions = definitions_over(table);
	ListCell *cell;

	foreach (cell, definitions)
	{
		Dropped entry = {((Definition *) lfirst(cell))->table, table,
						 is_the_table && table_has_rows(table)};
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		dropped = lappend(dropped, memcpy(palloc(sizeof(Dropped)), &entry, sizeof(Dropped)));
		MemoryContextSwitchTo(caller);
	}
}

List *
take_dropped(void)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, dropped)
		copies = lappend(copies, memcpy(palloc(sizeof(Dropped)), lfirst(cell), sizeof(Dropped)));
	list_free_deep(dropped);
	dropped = NIL;
	return copies;
}

static void
before_drop(Oid catalog, Oid object)
{
	if (catalog == TriggerRelationId)
	{
		List *rows = catalog_rows(catalog, TriggerOidIndexId, Anum_pg_trigger_oid, object);
		Form_pg_trigger trigger =
			rows != NIL ? (Form_pg_trigger) GETSTRUCT((HeapTuple) linitial(rows)) : NULL;

		if (trigger != NULL && is_our_trigger_name(NameStr(trigger->tgname)))
			remember_drop(trigger->tgrelid, false);
		return;
	}

	Form_pg_class form = class_row(object);

	if (form == NULL || form->relpersistence == RELPERSISTENCE_TEMP)
		return;
	if (form->relkind == RELKIND_INDEX || form->relkind == RELKIND_PARTITIONED_INDEX)
		remember_drop(IndexGetRelation(object, false), false);
	else if (form->relispartition || form->relkind == RELKIND_RELATION)
		remember_drop(object, true);
}

/* The TRUNCATE trigger reports what it can itself, but it may be disabled. */
static void
before_truncate(Oid table)
{
	List *definitions = get_rel_relkind(table) == RELKIND_RELATION ? definitions_over(table) : NIL;
	ListCell *cell;

	foreach (cell, definitions)
		if (faults_of(((Definition *) lfirst(cell))->table, FAULT_TRIGGER) != NIL)
			fault_record(lfirst(cell),
						 (Fault){FAULT_STALE_KEYS, "TRUNCATE ran while a trigger was disabled."});
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, catalog, object, column, argument);

	bool is_drop = access == OAT_DROP && column == 0 &&
				   (catalog == RelationRelationId || catalog == TriggerRelationId) &&
				   (((ObjectAccessDrop *) argument)->dropflags & PERFORM_DELETION_INTERNAL) == 0;

	if ((!is_drop && access != OAT_TRUNCATE) || IsBinaryUpgrade || !captures_can_be_read())
		return;
	if (is_drop)
		before_drop(catalog, object);
	else if (faults_are_tracked())
		before_truncate(object);
}

/* Whether the statement can delete a row, change its key, or take it out of the condition. */
static bool
may_remove_keys(const Definition *definition, QueryDesc *query, ResultRelInfo *target)
{
	Bitmapset *updated = ExecGetAllUpdatedCols(target, query->estate);
	ListCell *cell;

	if (query->operation == CMD_DELETE || query->operation == CMD_MERGE ||
		query->plannedstmt->hasModifyingCTE ||
		(!bms_is_empty(updated) && target->ri_TrigDesc->trig_update_before_row))
		return true;
	foreach (cell, definition->needed_columns)
		if (bms_is_member(get_attnum(RelationGetRelid(target->ri_RelationDesc), lfirst(cell)) -
							  FirstLowInvalidHeapAttributeNumber,
						  updated))
			return true;
	return false;
}

static pg_noinline void
notice_disabled_trigger(QueryDesc *query, ResultRelInfo *target, const char *name)
{
	List *definitions = is_our_trigger_name(name) && faults_are_tracked()
							? definitions_over(RelationGetRelid(target->ri_RelationDesc))
							: NIL;
	ListCell *cell;

	foreach (cell, definitions)
	{
		const Definition *definition = lfirst(cell);

		if (strcmp(definition->trigger_name, name) == 0 &&
			may_remove_keys(definition, query, target))
			fault_record(
				definition,
				(Fault){FAULT_STALE_KEYS,
						"Rows were deleted, or their keys changed, while a trigger was disabled."});
	}
}

static inline void
check_targets(QueryDesc *query, List *targets)
{
	ListCell *cell;

	foreach (cell, targets)
	{
		ResultRelInfo *target = lfirst(cell);
		const TriggerDesc *triggers = target->ri_TrigDesc;

		for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
			if (unlikely(triggers->triggers[i].tgenabled == TRIGGER_DISABLED ||
						 triggers->triggers[i].tgenabled == TRIGGER_FIRES_ON_REPLICA))
				notice_disabled_trigger(query, target, triggers->triggers[i].tgname);
	}
}

void
notice_unsent_deletes(QueryDesc *query)
{
	check_targets(query, query->estate->es_opened_result_relations);
	check_targets(query, query->estate->es_tuple_routing_result_relations);
}

/* One statement may discard a million messages by id, so each topic is looked at once. */
static void
after_messages_given_up(const char *producer, Bytes topic)
{
	static TransactionId seen_in;
	static List *seen; /* in the memory of that transaction */
	const char *cause = "Messages of its topic were discarded, and may have included deletes.";
	char *name = psprintf("%s %.*s", producer, Max(topic.len, 0), topic.data);
	ListCell *cell;

	if (seen_in != GetCurrentTransactionId())
		seen = NIL;
	seen_in = GetCurrentTransactionId();
	if (string_position(seen, name) >= 0)
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	seen = lappend(seen, pstrdup(name));
	MemoryContextSwitchTo(caller);

	List *definitions = all_definitions();

	foreach (cell, definitions)
	{
		const Definition *definition = lfirst(cell);

		if (definition->format->is_log || strcmp(definition->producer, producer) != 0 ||
			!bytes_equal(bytes_of_string(definition->topic), topic))
			continue;
		fault_record(definition, (Fault){FAULT_STALE_KEYS, cause});
		fault_report(definition, (Fault){FAULT_UNSENT_ROWS, cause});
	}
}

void
unsent_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	given_up_hook = after_messages_given_up;
}

/* Putting a definition into effect, and saying what its topic then lacks. */
#include "postgres.h"

#include "access/relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/define.h"
#include "capture/format.h"
#include "capture/progress.h"
#include "capture/rows.h"
#include "capture/state/review.h"
#include "capture/triggers.h"

#define NEW_CAPTURE "The table had rows when the capture of this topic began."

static void
check_column_types(const Definition *definition, Relation relation)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		check_published_column(definition, TupleDescAttr(RelationGetDescr(relation), i));
}

static bool
same_columns(const Definition *a, const Definition *b)
{
	char *name;

	for (AttrNumber number = 1; (name = get_attname(a->table, number, true)); number++)
		if (get_attnum(a->table, name) != InvalidAttrNumber &&
			definition_publishes(a, name) != definition_publishes(b, name))
			return false;
	return true;
}

static bool
starts_sending(const Definition *definition, const Definition *previous, Operation operation)
{
	return definition->sends[operation] && !previous->sends[operation];
}

/* The topic stays, so its old messages may not be what the new definition would have sent. */
static void
record_changed_definition(const Definition *definition, const Definition *previous)
{
	const char *cause = "The definition of the capture was changed.";
	bool new_key = !same_keys(definition, previous);
	bool new_condition = !same_string(definition->condition, previous->condition);
	bool has_rows = table_has_rows(definition->table);

	if (definition->format->is_log)
		return;
	if (starts_sending(definition, previous, OP_DELETE) ||
		(has_rows && previous->key_columns != NIL &&
		 (new_key || (new_condition && definition->condition != NULL))))
		fault_report(definition, (Fault){FAULT_STALE_KEYS, cause});
	if (has_rows &&
		(new_key || new_condition || definition->format != previous->format ||
		 !same_columns(definition, previous) || !options_give_same_rows(definition, previous) ||
		 starts_sending(definition, previous, OP_INSERT) ||
		 starts_sending(definition, previous, OP_UPDATE)))
		fault_record(definition, (Fault){FAULT_UNSENT_ROWS, cause});
}

static void
forget_initial_rows(Oid table)
{
	List *faults = faults_of(table, FAULT_UNSENT_ROWS);
	ListCell *cell;

	foreach (cell, faults)
		if (strcmp(((Fault *) lfirst(cell))->cause, NEW_CAPTURE) == 0)
			fault_clear(table, lfirst(cell));
}

void
start_capture(const Definition *definition, const Definition *previous)
{
	Oid table = definition->table;
	bool new_topic = previous == NULL || !same_string(definition->topic, previous->topic) ||
					 strcmp(definition->producer, previous->producer) != 0;

	definition_store(definition);
	create_triggers(definition);
	if (previous != NULL && (new_topic || !faults_are_tracked()))
		progress_forget(table);
	if (previous != NULL && new_topic)
		faults_leave_topic(previous, table_has_rows(table));
	if (new_topic)
	{
		faults_clear(table, ALL_FAULTS);

		/* Whoever asks for no snapshot of this very table vouches for its topic. */
		faults_enter_topic(definition, skips_snapshot(definition) && !definition->by_schema);
	}
	else
		record_changed_definition(definition, previous);
	if (skips_snapshot(definition) && (previous == NULL || !skips_snapshot(previous)))
		forget_initial_rows(table);
	else if (new_topic && table_has_rows(table))
		fault_record(definition, (Fault){FAULT_UNSENT_ROWS, NEW_CAPTURE});
}

void
capture_table(Oid table, const CaptureArguments *arguments)
{
	const Definition *previous =
		arguments->alters ? definition_of_captured(table) : definition_load(table);

	/* Whatever has happened unnoticed under the previous definition must not be forgotten. */
	if (previous != NULL)
		previous = review_before_redefinition(table);

	Relation relation = relation_open(table, NoLock);
	Definition *definition = definition_build(relation, arguments, previous);

	if (previous == NULL)
		refuse_unlogged(definition, table);
	if (previous == NULL || previous->format != definition->format ||
		!same_columns(definition, previous))
		check_column_types(definition, relation);
	relation_close(relation, NoLock);
	start_capture(definition, previous);
	review_after_definition(definition, !arguments->alters || arguments->key_columns.given);
}

void
end_capture(const Definition *definition)
{
	faults_leave_topic(definition, table_has_rows(definition->table));
	drop_triggers(definition);
	definition_delete(definition->table);
}

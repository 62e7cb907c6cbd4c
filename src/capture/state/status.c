/*
 * The state of a capture: its most urgent fault.  The catalogs are compared here too, since DDL
 * goes unnoticed where event triggers are off.
 */
#include "postgres.h"

#include "capture/state/review.h"
#include "capture/state/status.h"
#include "capture/triggers.h"

#define NEEDS_ATTENTION "needs attention"

static CaptureStatus
status_of_fault(const Definition *definition, const char *state, const Fault *fault)
{
	return (CaptureStatus){state, psprintf("%s %s", fault->cause, fault_remedy(definition, fault))};
}

static const char *
problem_of_table(const Definition *definition)
{
	Oid other;

	if (OidIsValid(other = find_namesake(definition)))
		return psprintf(
			"Another table has taken the name %s, and is not captured. To publish that one, "
			"uncapture this table and capture it. To go on with this one, SELECT "
			"kproducer.alter_capture(%s).",
			table_sql_name(other), table_literal(definition->table));
	if (OidIsValid(other = find_unlogged(definition, definition->table)))
		return psprintf(
			"A crash would empty unlogged table %s with no message. Run ALTER TABLE %s SET LOGGED.",
			table_sql_name(other), table_sql_name(other));
	if (OidIsValid(other = find_foreign(definition, definition->table)))
		return psprintf(
			"The rows of foreign table %s can change with no message, and are never backfilled. "
			"Detach it, or capture only the other partitions.",
			table_sql_name(other));
	return NULL;
}

static List *
all_faults(const Definition *definition)
{
	static Fault key_lost = {FAULT_KEY,
							 "No unique index on NOT NULL columns enforces the key any more."};
	Dependencies recorded;
	bool key_retyped;
	List *faults = faults_of(definition->table, ALL_FAULTS);

	if (!dependencies_load(definition->table, &recorded))
		return faults;

	Dependencies now = dependencies_now(definition);

	if (now.key_strength < recorded.key_strength)
		faults = lappend(faults, &key_lost);
	return list_concat(faults, column_faults(definition, &recorded, &now, &key_retyped));
}

CaptureStatus
capture_status(const Definition *definition)
{
	TriggerProblem trigger = check_triggers(definition, definition->table, false);

	if (trigger.cause != NULL)
		return status_of_fault(definition, trigger.missing ? "trigger missing" : "trigger disabled",
							   &(Fault){FAULT_TRIGGER, trigger.cause});

	const char *problem = problem_of_table(definition);

	if (problem != NULL)
		return (CaptureStatus){NEEDS_ATTENTION, problem};

	List *faults = all_faults(definition);
	const Fault *worst = NULL;
	ListCell *cell;

	foreach (cell, faults)
	{
		const Fault *fault = lfirst(cell);

		/* A backfill of the whole table mends those of partitions too. */
		if (worst == NULL || fault->kind < worst->kind ||
			(fault->kind == worst->kind && OidIsValid(worst->partition) &&
			 !OidIsValid(fault->partition)))
			worst = fault;
	}
	if (worst == NULL)
		return (CaptureStatus){"active"};
	return status_of_fault(
		definition, worst->kind == FAULT_UNSENT_ROWS ? "needs backfill" : NEEDS_ATTENTION, worst);
}

/*
 * Comparing a capture with its table after DDL.
 *
 * A restore builds a captured table step by step, and each step is DDL.  So nothing is compared
 * until the capture is first seen with all its triggers.  Its dependencies are recorded then.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "capture/define.h"
#include "capture/format.h"
#include "capture/formats/debezium_struct.h"
#include "capture/masks.h"
#include "capture/rows.h"
#include "capture/state/review.h"
#include "capture/triggers.h"
#include "pg/catalog.h"
#include "pg/owner.h"
#include "serialize/schema/schema.h"

static Oid
find_in_tree(const Definition *definition, Oid subtree, char kind, char persistence)
{
	/* An event is complete once it is sent, even if its row is later lost. */
	List *tree = definition->format->is_log ? NIL : partition_tree(subtree, NoLock);
	ListCell *cell;

	foreach (cell, tree)
	{
		Form_pg_class form = class_row(lfirst_oid(cell));

		if (form != NULL && form->relkind == kind && form->relpersistence == persistence)
			return form->oid;
	}
	return InvalidOid;
}

Oid
find_unlogged(const Definition *definition, Oid subtree)
{
	return find_in_tree(definition, subtree, RELKIND_RELATION, RELPERSISTENCE_UNLOGGED);
}

Oid
find_foreign(const Definition *definition, Oid subtree)
{
	return find_in_tree(definition, subtree, RELKIND_FOREIGN_TABLE, RELPERSISTENCE_PERMANENT);
}

void
refuse_unlogged(const Definition *definition, Oid subtree)
{
	Oid unlogged = find_unlogged(definition, subtree);

	if (OidIsValid(unlogged))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot capture unlogged table %s", table_sql_name(unlogged)),
				errdetail("A crash would empty it, and Kafka would keep its rows."),
				errhint("Keep the table logged, or do not capture it."));
}

Oid
find_namesake(const Definition *definition)
{
	List *names;

	if (definition->table_name == NULL ||
		!SplitIdentifierString(pstrdup(definition->table_name), '.', &names) ||
		list_length(names) != 2)
		return InvalidOid;

	Oid table = get_relname_relid(lsecond(names), get_namespace_oid(linitial(names), true));
	char kind = get_rel_relkind(table);

	if (table == definition->table ||
		(kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE))
		return InvalidOid;
	return definitions_over(table) == NIL ? table : InvalidOid;
}

void
check_published_column(const Definition *definition, Form_pg_attribute column)
{
	if (definition->format->check_column != NULL && is_stored_column(column) &&
		definition_publishes(definition, NameStr(column->attname)))
		definition->format->check_column(definition, column);
}

void
report_if_not_empty(const Definition *definition, List *faults, bool table_is_locked)
{
	ListCell *cell;

	if (faults == NIL || definition->format->is_log ||
		(table_is_locked && !table_has_rows(definition->table)))
		return;
	foreach (cell, faults)
		fault_report(definition, *(Fault *) lfirst(cell));
}

/* For the kinds that last as long as their cause, which is NULL once it has gone. */
static void
track(const Definition *definition, FaultKind kind, const char *cause)
{
	bool is_known = faults_of(definition->table, kind) != NIL;

	if (cause != NULL && !is_known)
		fault_report(definition, (Fault){kind, cause});
	if (cause != NULL || !is_known)
		return;
	faults_clear(definition->table, kind);

	/* Without a key, each write has recorded what it left unsent. */
	if (kind != FAULT_KEY && table_has_rows(definition->table))
		fault_report(definition,
					 (Fault){FAULT_UNSENT_ROWS,
							 kind == FAULT_TRIGGER
								 ? "Rows may have changed while a trigger was missing or disabled."
								 : "Rows may have changed while the condition was invalid."});
}

static void
review_triggers(const Definition *definition, Oid subtree)
{
	TriggerProblem problem = check_triggers(definition, subtree, true);

	if (problem.cause == NULL && subtree != definition->table &&
		faults_of(definition->table, FAULT_TRIGGER) != NIL)
		problem = check_triggers(definition, definition->table, false);
	track(definition, FAULT_TRIGGER, problem.cause);

	/* Deletes under a disabled trigger are noticed by unsent.c, but not those of replication. */
	if (problem.missing || (problem.cause != NULL && option_is_true(definition, OPTION_REPLICATED)))
		fault_record(
			definition,
			(Fault){FAULT_STALE_KEYS,
					"Rows may have been deleted while a trigger was missing or disabled."});
}

static void
review_condition(const Definition *definition)
{
	/* Whoever holds a stronger lock is not worth a deadlock, and will review the capture too. */
	if (definition->condition == NULL ||
		!ConditionalLockRelationOid(definition->table, AccessShareLock))
		return;

	Relation relation = try_table_open(definition->table, NoLock);

	if (relation == NULL)
		return;

	const char *defect = condition_defect(condition_compile(definition, relation));

	table_close(relation, AccessShareLock);
	track(definition, FAULT_CONDITION, defect != NULL ? psprintf("T%s.", defect + 1) : NULL);
}

typedef struct Rekeying
{
	Relation relation;
	const Definition *previous;
	Definition *definition;
} Rekeying;

static void
build_with_table_key(void *argument)
{
	Rekeying *rekeying = argument;
	Names key = {true, table_key(rekeying->relation, rekeying->previous->format)};
	CaptureArguments arguments = {.key_columns = key, .alters = true};

	if (key.list != NIL && !same_strings(key.list, rekeying->previous->key_columns))
		rekeying->definition = definition_build(rekeying->relation, &arguments, rekeying->previous);
}

/* NULL if the table has no other key, or the capture hides one of that key's columns. */
static Definition *
with_table_key(const Definition *previous)
{
	Rekeying rekeying = {table_open(previous->table, AccessShareLock), previous};

	try_as_role(table_owner(previous->table), build_with_table_key, &rekeying);
	table_close(rekeying.relation, NoLock);
	return rekeying.definition;
}

/* Returns whether the capture has taken the table's new key.  Its dependencies are then new too. */
static bool
review_key(const Definition *definition, KeyStrength wanted, KeyStrength now)
{
	bool is_lost =
		now < wanted || (now == KEY_NOT_UNIQUE && faults_of(definition->table, FAULT_KEY) != NIL);
	Definition *rekeyed =
		definition->follows_table_key && (is_lost || definition->key_columns == NIL)
			? with_table_key(definition)
			: NULL;

	if (rekeyed == NULL)
	{
		track(definition, FAULT_KEY,
			  !is_lost			  ? NULL
			  : now == KEY_UNIQUE ? "A column of the key may now be null."
								  : "No unique index enforces the key any more.");
		return false;
	}
	definition_lock(definition->table);
	rekeyed->table_name = definition->table_name;
	definition_store(rekeyed);

	Fault fault = {FAULT_STALE_KEYS, "The table has a new key, which its messages now have too."};

	if (table_has_rows(definition->table))
	{
		fault_report(definition, fault);
		fault.kind = FAULT_UNSENT_ROWS;
		fault_report(rekeyed, fault);
	}
	review_after_definition(rekeyed, true);
	return true;
}

/* A key that carries its schema, or a registry's id for it, changes with the type. */
static List *
review_key_type(Definition *definition, Relation relation, List *faults)
{
	Definition previous = *definition;

	if (definition->format->define != NULL)
		definition->format->define(definition, relation);
	if (key_has_schema(definition) &&
		(definition->key_schema == NULL || !same_keys(definition, &previous)))
		return add_value_faults(faults, definition, linitial(definition->key_columns),
								"is in a key whose schema has changed");
	return faults;
}

static void
review_columns(Definition *definition, const Dependencies *recorded, const Dependencies *now,
			   bool table_is_locked)
{
	bool key_retyped;
	List *faults = column_faults(definition, recorded, now, &key_retyped);

	/* Only a command on the table itself can add or retype its columns. */
	if (table_is_locked)
	{
		Relation relation = table_open(definition->table, AccessShareLock);

		masks_define(definition, definition, relation);
		if (key_retyped && now->key_strength >= recorded->key_strength)
			faults = review_key_type(definition, relation, faults);
		for (int i = recorded->column_count; i < RelationGetNumberOfAttributes(relation); i++)
			check_published_column(definition, TupleDescAttr(RelationGetDescr(relation), i));
		table_close(relation, NoLock);
		definition_store(definition);
	}
	report_if_not_empty(definition, faults, table_is_locked);
}

/* Fills in what version 0.1.0 did not store. */
static void
complete_released_definition(Definition *definition)
{
	Relation relation = table_open(definition->table, AccessShareLock);

	definition->table_name = table_sql_name(definition->table);
	definition->follows_table_key =
		!definition->format->is_log &&
		same_strings(definition->key_columns, table_key(relation, definition->format));
	if (definition->format == &debezium_format)
		definition->key_schema = derive_key_schema(definition, relation);
	table_close(relation, NoLock);
	definition_store(definition);
}

/* A row with no schema says that the topic was captured under 0.1.0, so its keys stay as they are.
 */
static void
keep_released_keys(const Definition *definition)
{
	if (definition->topic != NULL &&
		(definition->format == &row_format || definition->format == &cloudevents_format))
		topic_history_add(&(Schema){.topic = definition->topic, .is_key = true});
}

static void
record_first_dependencies(Oid table)
{
	Definition *definition = definition_load(table);

	if (definition->table_name == NULL)
	{
		update_released_triggers(definition);
		keep_released_keys(definition);
	}

	TriggerProblem problem = check_triggers(definition, table, true);

	if (problem.missing)
		return;
	definition_lock(table);
	if (definition->table_name == NULL)
		complete_released_definition(definition);
	if (problem.cause != NULL)
		fault_record(definition, (Fault){FAULT_TRIGGER, problem.cause});

	Dependencies now = dependencies_now(definition);

	dependencies_store(definition, &now);
}

void
review_capture(Oid table, Scope scope)
{
	Definition *definition =
		faults_are_tracked() && get_rel_name(table) != NULL ? definition_load(table) : NULL;
	Dependencies recorded;

	if (definition == NULL)
		return;
	if (!dependencies_load(table, &recorded))
	{
		record_first_dependencies(table);
		return;
	}
	if (OidIsValid(scope.subtree))
		review_triggers(definition, scope.subtree);

	Dependencies now = dependencies_now(definition);
	KeyStrength strength = now.key_strength;

	/* The strength that is recorded is the one that the key must regain. */
	now.key_strength = Max(strength, recorded.key_strength);
	if (!same_dependencies(&recorded, &now))
	{
		/* Another transaction may be recording a change too, so look again once it has ended. */
		definition_lock(table);
		definition = definition_load(table);
		if (definition == NULL || !dependencies_load(table, &recorded))
			return;
		now = dependencies_now(definition);
		strength = now.key_strength;
		review_columns(definition, &recorded, &now, scope.table_is_locked);
		now = dependencies_now(definition);
		now.key_strength = Max(strength, recorded.key_strength);
		dependencies_store(definition, &now);
	}
	if (!review_key(definition, now.key_strength, strength))
		review_condition(definition);
}

Definition *
review_before_redefinition(Oid table)
{
	definition_lock(table);
	review_capture(table, (Scope){InvalidOid, true});

	Definition *definition = definition_of_captured(table);

	review_triggers(definition, table);
	return definition;
}

void
review_after_definition(const Definition *definition, bool key_was_chosen)
{
	Dependencies now = dependencies_now(definition);
	Dependencies recorded;

	if (key_was_chosen)
		faults_clear(definition->table, FAULT_KEY);
	else if (dependencies_load(definition->table, &recorded) &&
			 now.key_strength < recorded.key_strength)
	{
		track(definition, FAULT_KEY,
			  "No unique index on NOT NULL columns enforces the key any more.");
		now.key_strength = recorded.key_strength;
	}
	dependencies_store(definition, &now);
	track(definition, FAULT_CONDITION, NULL);
	if (faults_of(definition->table, FAULT_TRIGGER) != NIL)
		review_triggers(definition, definition->table);
}

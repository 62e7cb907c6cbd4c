/* Creating and dropping a capture's triggers. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/value.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/format.h"
#include "capture/options.h"
#include "pg/owner.h"
#include "capture/rows.h"
#include "capture/triggers.h"
#include "pg/catalog.h"

#define TRUNCATE_SUFFIX "_truncate"

/*
 * Triggers fire in name order, so the underscore puts ours before most others.  The OID only makes
 * the name unique, so that a captured table can be a partition of another.
 */
char *
choose_trigger_name(Relation relation)
{
	const TriggerDesc *triggers = relation->trigdesc;
	size_t prefix_len = strlen(TRIGGER_NAME_PREFIX);

	/* Restoring only a schema leaves triggers with no definition.  They are taken over. */
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const char *name = triggers->triggers[i].tgname;

		if (!triggers->triggers[i].tgisclone && is_our_trigger_name(name) &&
			name[prefix_len + strspn(name + prefix_len, "0123456789")] == '\0' &&
			strlen(name) + strlen(TRUNCATE_SUFFIX) < NAMEDATALEN)
			return pstrdup(name);
	}
	return psprintf(TRIGGER_NAME_PREFIX "%u", RelationGetRelid(relation));
}

static char *
truncate_trigger_name(const Definition *definition)
{
	return psprintf("%s" TRUNCATE_SUFFIX, definition->trigger_name);
}

bool
is_trigger_of(const Definition *definition, const char *trigger_name)
{
	return strcmp(trigger_name, definition->trigger_name) == 0 ||
		   strcmp(trigger_name, truncate_trigger_name(definition)) == 0;
}

bool
has_truncate_trigger(const Definition *definition, Oid table)
{
	return OidIsValid(get_trigger_oid(table, truncate_trigger_name(definition), true));
}

static void
create_trigger(const Definition *definition, Oid table, char *name, int16 events)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	bool always = option_is_true(definition, OPTION_REPLICATED);

	statement->replace = true;
	statement->trigname = name;
	statement->funcname = list_make2(makeString("kproducer"), makeString("capture_trigger"));
	statement->row = events != TRIGGER_TYPE_TRUNCATE;
	statement->timing = statement->row ? TRIGGER_TYPE_AFTER : TRIGGER_TYPE_BEFORE;
	statement->events = events;

	/* Whoever adds a partition need have no role of ours, and may not own the other partitions. */
	Caller caller = become_role_in_fixed_style(extension_owner());

	CreateTriggerFiringOn(statement, NULL, table, InvalidOid, InvalidOid, InvalidOid, InvalidOid,
						  InvalidOid, NULL, false, false,
						  always ? TRIGGER_FIRES_ALWAYS : TRIGGER_FIRES_ON_ORIGIN);
	resume_caller(caller);
	CommandCounterIncrement();
}

static void
drop_trigger(Oid table, const char *name)
{
	ObjectAddress trigger = {TriggerRelationId, get_trigger_oid(table, name, true)};

	if (OidIsValid(trigger.objectId))
		performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

void
create_truncate_triggers(const Definition *definition, Oid partition)
{
	List *tree = partition_tree(partition, ShareRowExclusiveLock);
	ListCell *cell;

	foreach (cell, tree)
		if (lfirst_oid(cell) == definition->table ||
			get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			create_trigger(definition, lfirst_oid(cell), truncate_trigger_name(definition),
						   TRIGGER_TYPE_TRUNCATE);
}

void
drop_truncate_triggers(const Definition *definition, Oid partition)
{
	List *tree = partition_tree(partition, AccessExclusiveLock);
	ListCell *cell;

	foreach (cell, tree)
		drop_trigger(lfirst_oid(cell), truncate_trigger_name(definition));
}

/* An event's row that moves to another partition is recognized by its delete. */
static int16
row_events(const Definition *definition)
{
	if (!definition->format->is_log)
		return TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
	if (get_rel_relkind(definition->table) == RELKIND_PARTITIONED_TABLE)
		return TRIGGER_TYPE_INSERT | TRIGGER_TYPE_DELETE;
	return TRIGGER_TYPE_INSERT;
}

void
create_triggers(const Definition *definition)
{
	create_trigger(definition, definition->table, definition->trigger_name, row_events(definition));
	create_truncate_triggers(definition, definition->table);
}

void
drop_triggers(const Definition *definition)
{
	drop_truncate_triggers(definition, definition->table);
	drop_trigger(definition->table, definition->trigger_name);
}

/* NULL if there is none, or if CREATE OR REPLACE TRIGGER has made something else of it. */
static HeapTuple
find_trigger(List *triggers, const char *name, int16 events)
{
	ListCell *cell;

	foreach (cell, triggers)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (strcmp(NameStr(trigger->tgname), name) == 0 && (trigger->tgtype & events) == events &&
			trigger->tgattr.dim1 == 0 &&
			heap_attisnull(lfirst(cell), Anum_pg_trigger_tgqual, NULL) &&
			same_string(get_func_name(trigger->tgfoid), "capture_trigger"))
			return lfirst(cell);
	}
	return NULL;
}

/* Only this table's: ALTER TABLE has locked it, but perhaps not the others of the tree. */
static void
enable_always(HeapTuple tuple)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);

	trigger->tgenabled = TRIGGER_FIRES_ALWAYS;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	CacheInvalidateRelcacheByRelid(trigger->tgrelid);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

typedef struct Inspection
{
	bool always; /* the option include.replicated is on */
	bool restore_mode;
	TriggerProblem worst;
} Inspection;

static void
inspect(Inspection *inspection, Oid table, List *triggers, const char *name, int16 events)
{
	HeapTuple tuple = find_trigger(triggers, name, events);
	int mode = tuple != NULL ? ((Form_pg_trigger) GETSTRUCT(tuple))->tgenabled : 0;

	if (mode == TRIGGER_FIRES_ALWAYS || (mode == TRIGGER_FIRES_ON_ORIGIN && !inspection->always))
		return;
	if (mode == TRIGGER_FIRES_ON_ORIGIN && inspection->restore_mode)
		enable_always(tuple);
	else if (inspection->worst.cause == NULL || (tuple == NULL && !inspection->worst.missing))
		inspection->worst = (TriggerProblem){psprintf("Trigger %s on %s is %s.",
													  quote_identifier(name), table_sql_name(table),
													  tuple == NULL ? "missing" : "disabled"),
											 tuple == NULL};
}

TriggerProblem
check_triggers(const Definition *definition, Oid subtree, bool restore_mode)
{
	Inspection inspection = {option_is_true(definition, OPTION_REPLICATED), restore_mode};
	List *tree = partition_tree(subtree, NoLock);
	int16 events = row_events(definition);
	ListCell *cell;

	foreach (cell, tree)
	{
		Oid table = lfirst_oid(cell);
		List *triggers = catalog_rows(TriggerRelationId, TriggerRelidNameIndexId,
									  Anum_pg_trigger_tgrelid, table);
		char kind = get_rel_relkind(table);

		if (kind == '\0' || (kind == RELKIND_PARTITIONED_TABLE && table != definition->table))
			continue;
		inspect(&inspection, table, triggers, definition->trigger_name,
				(int16) (events | TRIGGER_TYPE_ROW));
		if (kind != RELKIND_FOREIGN_TABLE)
			inspect(&inspection, table, triggers, truncate_trigger_name(definition),
					TRIGGER_TYPE_TRUNCATE);
	}
	return inspection.worst;
}

void
update_released_triggers(const Definition *definition)
{
	List *triggers = catalog_rows(TriggerRelationId, TriggerRelidNameIndexId,
								  Anum_pg_trigger_tgrelid, definition->table);
	HeapTuple tuple = find_trigger(triggers, definition->trigger_name, TRIGGER_TYPE_INSERT);

	if (tuple != NULL && ((Form_pg_trigger) GETSTRUCT(tuple))->tgenabled != TRIGGER_DISABLED &&
		find_trigger(triggers, definition->trigger_name, row_events(definition)) == NULL)
		create_trigger(definition, definition->table, definition->trigger_name,
					   row_events(definition));
}

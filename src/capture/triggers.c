/* Creating and dropping a capture's triggers. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/value.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/format.h"
#include "capture/options.h"
#include "pg/owner.h"
#include "capture/triggers.h"
#include "pg/catalog.h"

#define NAME_PREFIX "_kproducer_"
#define TRUNCATE_SUFFIX "_truncate"

/*
 * Triggers fire in name order, so the underscore puts ours before most others.  The OID only makes
 * the name unique, so that a captured table can be a partition of another.
 */
char *
choose_trigger_name(Relation relation)
{
	const TriggerDesc *triggers = relation->trigdesc;
	size_t prefix_len = strlen(NAME_PREFIX);

	/* Restoring only a schema leaves triggers with no definition.  They are taken over. */
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const char *name = triggers->triggers[i].tgname;

		if (!triggers->triggers[i].tgisclone && strncmp(name, NAME_PREFIX, prefix_len) == 0 &&
			name[prefix_len + strspn(name + prefix_len, "0123456789")] == '\0' &&
			strlen(name) + strlen(TRUNCATE_SUFFIX) < NAMEDATALEN)
			return pstrdup(name);
	}
	return psprintf(NAME_PREFIX "%u", RelationGetRelid(relation));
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

static List *
partition_tree(Oid table, LOCKMODE lock)
{
	LockRelationOid(table, lock);
	if (get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
		return find_all_inheritors(table, lock, NULL);
	return list_make1_oid(table);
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

void
create_triggers(const Definition *definition)
{
	int16 changes = definition->format->is_log ? 0 : TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;

	create_trigger(definition, definition->table, definition->trigger_name,
				   (int16) (TRIGGER_TYPE_INSERT | changes));
	create_truncate_triggers(definition, definition->table);
}

void
drop_triggers(const Definition *definition)
{
	drop_truncate_triggers(definition, definition->table);
	drop_trigger(definition->table, definition->trigger_name);
}

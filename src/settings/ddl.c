/*
 * A setting keeps its functions by name, so PostgreSQL knows of no dependency on them.  Many
 * commands can take one away: dropping, renaming or giving away the function, its schema or its
 * argument's type.  So we list the unusable functions before and after such a command, and refuse
 * it if the list has grown.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/utility.h"
#include "utils/guc.h"

#include "pg/catalog.h"
#include "settings/ddl.h"
#include "settings/functions/lookup.h"
#include "settings/secrets.h"

static ProcessUtility_hook_type next_utility_hook;

static bool
may_affect_functions(const Node *statement)
{
	if (IsA(statement, DropStmt))
	{
		const DropStmt *drop = (const DropStmt *) statement;

		return drop->behavior == DROP_CASCADE || drop->removeType == OBJECT_FUNCTION ||
			   drop->removeType == OBJECT_ROUTINE || drop->removeType == OBJECT_EXTENSION;
	}
	return IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt) ||
		   IsA(statement, AlterOwnerStmt) || IsA(statement, DropOwnedStmt) ||
		   IsA(statement, ReassignOwnedStmt);
}

static void
refuse_newly_unusable(List *before)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach (cell, unusable_functions(NULL))
		if (!list_member(before, lfirst(cell)))
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop, rename or give away %s", strVal(lfirst(cell))),
					errdetail("Every message that passes through it would fail."),
					errhint("Change the setting with kproducer.configure() first."));
}

static void
process_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	bool creates_mapping =
		IsA(statement, CreateUserMappingStmt) &&
		strcmp(castNode(CreateUserMappingStmt, statement)->servername, EXTENSION_NAME) == 0;

	/* pg_restore --clean drops functions before the extension, with check_function_bodies off. */
	bool must_check = check_function_bodies && may_affect_functions(statement);
	List *before = must_check ? unusable_functions(NULL) : NIL;

	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		planned, query, read_only_tree, context, parameters, environment, destination, completion);

	if (must_check)
		refuse_newly_unusable(before);

	/* This is how pg_upgrade brings the secrets back. */
	if (creates_mapping && extension_is_installed())
		secrets_tie_to_server();
}

void
settings_ddl_init(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

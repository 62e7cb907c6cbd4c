/* How backends tell relays that something has changed, and keep them out of the way of DDL. */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "pg/compat.h"
#include "outbox/activation.h"
#include "outbox/publications.h"
#include "outbox/startup.h"
#include "outbox/store_server.h"
#include "pg/catalog.h"
#include "outbox/workers/control.h"
#include "outbox/workers/state.h"

#define STOP_POLL_MS 10
#define STOP_POLLS 400

static ProcessUtility_hook_type next_utility_hook;
static bool has_changed;
static bool has_suspended;

void
control_producer_created(int number)
{
	Slot *slot = slot_acquire(number);

	activation_resume(number, false);
	workers_clear(slot);
	wake_relays_at_commit();
}

void
wake_relays_at_commit(void)
{
	store_note_settings_change();
	has_changed = true;
}

/* A running relay notices by itself whatever has changed, once it is awake. */
static void
wake_relays(void)
{
	for (int i = 0; i < max_slots; i++)
		if (slot_at(i)->database == MyDatabaseId && slot_at(i)->is_kept)
			worker_request(slot_at(i), WORKER_RELAY);
}

/*
 * This is a resource callback because those run after the transaction's invalidations have been
 * sent. A relay that a transaction callback woke could still see the old settings.
 */
static void
after_transaction(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *argument)
{
	bool is_transaction = is_top_level && CurrentResourceOwner == TopTransactionResourceOwner;

	if (phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;

	/* A command that fails inside a savepoint does not end the transaction. */
	if (has_suspended && (is_transaction || !is_commit))
	{
		has_suspended = false;
		suspend_database(InvalidOid);
		wake_launcher();
	}
	if (!is_transaction)
		return;
	if (has_changed && is_commit)
		wake_relays();
	has_changed = false;
	slots_return_borrowed();
}

/* Returns how many workers there are.  Signal 0 only counts them. */
static int
signal_workers(Oid database, int signal)
{
	int count = 0;

	for (int i = 0; i < max_slots; i++)
	{
		for (int kind = 0; kind < WORKER_KINDS && slot_at(i)->database == database; kind++)
		{
			int pid = worker_state(slot_at(i), kind).pid;

			count += pid != 0 && kill(pid, signal) == 0;
		}
	}
	return count;
}

/*
 * Stops a database's workers, and keeps new ones out until the command has ended.  If they take too
 * long, the command itself reports that the database is in use.
 */
static void
stop_workers(Oid database)
{
	has_suspended = true;
	suspend_database(database);
	signal_workers(database, SIGTERM);
	for (int poll = 0; poll < STOP_POLLS && signal_workers(database, 0) > 0; poll++)
	{
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, STOP_POLL_MS,
						 extension_wait_event("KproducerStopRelay"));
		CHECK_FOR_INTERRUPTS();
	}
}

static const char *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (option->arg && strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return NULL;
}

/* The database that the statement needs to have to itself, if any. */
static const char *
database_needed_alone(Node *statement)
{
	if (IsA(statement, DropdbStmt))
		return castNode(DropdbStmt, statement)->dbname;
	if (IsA(statement, RenameStmt) &&
		castNode(RenameStmt, statement)->renameType == OBJECT_DATABASE)
		return castNode(RenameStmt, statement)->subname;
	if (IsA(statement, AlterDatabaseStmt) &&
		find_option(castNode(AlterDatabaseStmt, statement)->options, "tablespace"))
		return castNode(AlterDatabaseStmt, statement)->dbname;
	if (IsA(statement, CreatedbStmt))
	{
		const char *name = find_option(castNode(CreatedbStmt, statement)->options, "template");

		return name ? name : "template1";
	}
	return NULL;
}

static bool
has_createdb(void)
{
	HeapTuple role = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
	bool has = HeapTupleIsValid(role) && ((Form_pg_authid) GETSTRUCT(role))->rolcreatedb;

	if (HeapTupleIsValid(role))
		ReleaseSysCache(role);
	return has || superuser();
}

static bool
is_template(Oid database)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool is = HeapTupleIsValid(tuple) && ((Form_pg_database) GETSTRUCT(tuple))->datistemplate;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return is;
}

/* Repeats the command's own checks, so that one that will be refused disturbs no relay. */
static bool
will_be_allowed(Node *statement, Oid database)
{
	if (XactReadOnly || (IsTransactionBlock() && !IsA(statement, RenameStmt)))
		return false;
	if (IsA(statement, CreatedbStmt))
		return has_createdb() && (is_template(database) || owns_database(database));
	return database != MyDatabaseId && owns_database(database) &&
		   (!IsA(statement, RenameStmt) || has_createdb());
}

/* Whether the statement may bring a publication and the extension's tables together. */
static bool
may_publish_extension(Node *statement)
{
	if (IsA(statement, CreateExtensionStmt))
		return strcmp(castNode(CreateExtensionStmt, statement)->extname, EXTENSION_NAME) == 0;
	return IsA(statement, CreatePublicationStmt) || IsA(statement, AlterPublicationStmt);
}

static void
warn_of_new_publications(List *known)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach (cell, list_difference(publications_of_extension(), known))
		ereport(WARNING, errmsg(PUBLICATION_PROBLEM, strVal(lfirst(cell))),
				errhint(PUBLICATION_REMEDY));
}

static void
process_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	const char *name =
		context == PROCESS_UTILITY_TOPLEVEL ? database_needed_alone(statement) : NULL;
	Oid database = name ? get_database_oid(name, true) : InvalidOid;

	/* The command may free its statement, as a procedure that commits does. */
	bool commits_prepared =
		IsA(statement, TransactionStmt) &&
		castNode(TransactionStmt, statement)->kind == TRANS_STMT_COMMIT_PREPARED;
	bool may_publish = may_publish_extension(statement);
	List *publications = may_publish ? publications_of_extension() : NIL;

	if (OidIsValid(database) && will_be_allowed(statement, database))
		stop_workers(database);
	if (commits_prepared)
		startup_remember_prepared();

	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		planned, query, read_only_tree, context, parameters, environment, destination, completion);

	/* A prepared transaction commits without running its callbacks. */
	if (commits_prepared)
		wake_relays();
	if (may_publish)
		warn_of_new_publications(publications);
}

void
control_init(void)
{
	RegisterResourceReleaseCallback(after_transaction, NULL);
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

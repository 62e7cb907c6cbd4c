/* What the outbox does when PostgreSQL's own commands touch its tables. */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "outbox/hooks.h"
#include "outbox/schedule/scheduled.h"
#include "outbox/shared.h"
#include "outbox/write/backlog.h"
#include "pg/catalog.h"
#include "pg/compat.h"

#define EXACT_TRANSACTIONS 1000000

static object_access_hook_type next_access_hook;
static ProcessUtility_hook_type next_utility_hook;

static int64
count_undelivered(void)
{
	int64 count = 0;

	for (int producer = 0; producer < MAX_PRODUCERS_PER_DATABASE; producer++)
	{
		Ring *ring = ring_open(producer);
		Backlog backlog;

		backlog_measure(ring, SnapshotSelf, EXACT_TRANSACTIONS, &backlog);
		count += backlog.messages + backlog.held +
				 scheduled_count(ring, SnapshotSelf, PG_INT64_MAX, &(int64){0});
		ring_close(ring);
	}
	return count;
}

/*
 * A DROP locks all that it will delete, and then calls the hook before each object.  So at the
 * first call the lock on the extension shows that it is going, and its tables are still whole.
 */
static void
warn_if_dropping_extension(void)
{
	static FullTransactionId warned_in;
	static Oid warned_of;
	Oid extension = get_extension_oid(EXTENSION_NAME, true);
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, extension, 0);
	if (!holds_lock(&tag, AccessExclusiveLock) || !extension_is_installed() ||
		(extension == warned_of &&
		 FullTransactionIdEquals(warned_in, GetCurrentFullTransactionId())))
		return;
	warned_in = GetCurrentFullTransactionId();
	warned_of = extension;

	int64 count = count_undelivered();

	if (count > 0)
		ereport(WARNING,
				errmsg_plural("dropping extension kproducer deletes %lld undelivered message",
							  "dropping extension kproducer deletes %lld undelivered messages",
							  count, (long long) count));
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	if (next_access_hook)
		next_access_hook(access, class, object, column, argument);
	if (access == OAT_DROP)
		warn_if_dropping_extension();
}

/* The table of ours that a statement of pg_dump's has copied out, if any. */
static Oid
dumped_table(const CopyStmt *copy)
{
	const SelectStmt *select =
		copy->query && IsA(copy->query, SelectStmt) ? (SelectStmt *) copy->query : NULL;
	const RangeVar *name = copy->relation;

	if (select && select->fromClause && IsA(linitial(select->fromClause), RangeVar))
		name = linitial(select->fromClause);
	if (copy->is_from || !IsolationUsesXactSnapshot() || name == NULL || name->schemaname == NULL ||
		strcmp(name->schemaname, EXTENSION_NAME) != 0)
		return InvalidOid;
	return RangeVarGetRelid(name, NoLock, false);
}

/*
 * Changes when pg_repack rewrites the table, but not when the relay truncates it: a segment has a
 * TOAST table, and keeps it then.
 */
static Oid
storage_identity(Oid table, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));

	SysScanDesc scan = systable_beginscan(catalog, ClassOidIndexId, true, snapshot, 1, &key);
	HeapTuple tuple = systable_getnext(scan);
	Form_pg_class form = tuple ? (Form_pg_class) GETSTRUCT(tuple) : NULL;
	Oid identity = InvalidOid;

	if (form)
		identity = OidIsValid(form->reltoastrelid) ? form->reltoastrelid : form->relfilenode;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return identity;
}

/*
 * pg_dump locks users' tables when it starts, but an extension's only when it comes to them.  One
 * that pg_repack has rewritten in between looks empty to the dump's snapshot.
 */
static void
check_not_rewritten(Oid table)
{
	if (storage_identity(table, GetActiveSnapshot()) != storage_identity(table, NULL))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("table \"kproducer.%s\" has been rewritten since this transaction began",
					   get_rel_name(table)),
				errhint("Run the dump again, at a time when pg_repack is not running."));
}

/*
 * pg_dump keeps the lock on each table that it has copied.  On a standby that would stop the replay
 * of the relay's next TRUNCATE for the rest of the dump, which has no more use for the table.  With
 * hot_standby_feedback, its snapshot protects the segments that it still needs.
 */
static void
finish_dumping(Oid table)
{
	check_not_rewritten(table);
	if (hot_standby_feedback && RecoveryInProgress())
		UnlockRelationOid(table, AccessShareLock);
}

static void
on_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *destination, QueryCompletion *completion)
{
	bool is_copy = IsA(planned->utilityStmt, CopyStmt);

	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		planned, query, read_only_tree, context, parameters, environment, destination, completion);

	Oid table = is_copy ? dumped_table(castNode(CopyStmt, planned->utilityStmt)) : InvalidOid;

	if (OidIsValid(table))
		finish_dumping(table);
}

void
outbox_hooks_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}

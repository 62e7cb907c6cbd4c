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

#include "outbox/hooks.h"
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
		count += backlog.messages + backlog.held;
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

/*
 * pg_dump keeps the lock on each table that it has copied.  On a standby that would stop the replay
 * of the relay's next TRUNCATE for the rest of the dump, which has no more use for the segment.
 * With hot_standby_feedback, its snapshot protects the segments that it still needs.
 */
static void
unlock_segment(const RangeVar *name)
{
	LOCKTAG tag;

	if (name == NULL || name->schemaname == NULL || strcmp(name->schemaname, EXTENSION_NAME) != 0 ||
		(strncmp(name->relname, "chunks_", 7) != 0 && strncmp(name->relname, "receipts_", 9) != 0))
		return;
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, RangeVarGetRelid(name, NoLock, false));
	LockRelease(&tag, AccessShareLock, false);
}

static void
on_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *destination, QueryCompletion *completion)
{
	bool is_copy = IsA(planned->utilityStmt, CopyStmt);

	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		planned, query, read_only_tree, context, parameters, environment, destination, completion);
	if (is_copy && hot_standby_feedback && RecoveryInProgress())
		unlock_segment(castNode(CopyStmt, planned->utilityStmt)->relation);
}

void
outbox_hooks_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}

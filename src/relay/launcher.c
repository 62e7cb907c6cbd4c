/*
 * The launcher starts every other worker, and starts it again after an error.
 *
 * It is connected to no database, so it cannot see which have producers.  When it starts, it runs a
 * discovery worker in each database in turn, which requests a relay for every producer there.  From
 * then on, the backend that creates or resumes a producer makes that request.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "pg/compat.h"
#include "pg/catalog.h"
#include "relay/launcher.h"
#include "relay/worker.h"

#define RESTART_DELAY_MS 100
#define MOST_RESTART_DELAY_MS 3000
#define NO_WORKER_RETRY_MS 500
#define LOCK_CHECK_MS 500
#define INVALID_DATABASE_CONNECTION_LIMIT (-2)

typedef struct Child
{
	BackgroundWorkerHandle *handle;
	TimestampTz started_at;
	int failures;	 /* starts in a row that did not succeed; each doubles the delay */
	uint64 requests; /* the worker's count of requests when it was started */
} Child;

static const char *const roles[WORKER_KINDS] = {[WORKER_RELAY] = "relay",
												[WORKER_ACKNOWLEDGER] = "acknowledger",
												[WORKER_LEASE_KEEPER] = "lease_keeper",
												[WORKER_PULLER] = "puller"};

static Child (*children)[WORKER_KINDS];
static Child discovery;
static List *unsearched; /* the databases that have yet to be searched */

/* These two are worked out anew in each pass of the main loop. */
static bool found_no_worker;
static long sleep_ms; /* negative for no limit */

static void
describe_worker(BackgroundWorker *worker, const char *role)
{
	*worker = (BackgroundWorker){.bgw_flags =
									 BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
								 .bgw_start_time = BgWorkerStart_RecoveryFinished,
								 .bgw_restart_time = BGW_NEVER_RESTART,
								 .bgw_library_name = EXTENSION_NAME};
	snprintf(worker->bgw_function_name, BGW_MAXLEN, "kproducer_%s_main", role);
	snprintf(worker->bgw_type, BGW_MAXLEN, "kproducer %s", role);
	strlcpy(worker->bgw_name, worker->bgw_type, BGW_MAXLEN);
}

void
launcher_register(void)
{
	BackgroundWorker worker;

	describe_worker(&worker, "launcher");
	worker.bgw_restart_time = 1;
	RegisterBackgroundWorker(&worker);
}

static void
wake_in(long ms)
{
	if (sleep_ms < 0 || ms < sleep_ms)
		sleep_ms = ms;
}

static bool
is_alive(Child *child)
{
	pid_t pid;

	if (child->handle && GetBackgroundWorkerPid(child->handle, &pid) == BGWH_STOPPED)
	{
		pfree(child->handle);
		child->handle = NULL;
	}
	return child->handle != NULL;
}

/* Whether the delay before a restart is over.  If not, arranges to wake when it is. */
static bool
is_due(const Child *child)
{
	long delay_ms = Min(RESTART_DELAY_MS << Min(child->failures, 8), MOST_RESTART_DELAY_MS);
	long wait_ms = TimestampDifferenceMilliseconds(
		GetCurrentTimestamp(), TimestampTzPlusMilliseconds(child->started_at, delay_ms));

	if (wait_ms > 0)
		wake_in(wait_ms);
	return wait_ms == 0;
}

static bool
start(Child *child, const char *role, Datum argument)
{
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorker worker;

	host_assert(child->handle == NULL);
	describe_worker(&worker, role);
	worker.bgw_main_arg = argument;
	worker.bgw_notify_pid = MyProcPid;
	if (RegisterDynamicBackgroundWorker(&worker, &child->handle))
		child->started_at = GetCurrentTimestamp();
	else
	{
		found_no_worker = true;
		wake_in(NO_WORKER_RETRY_MS);
	}
	MemoryContextSwitchTo(outer);
	return child->handle != NULL;
}

/* An interrupted DROP DATABASE leaves a row behind that nobody can connect to. */
static bool
database_is_usable(Oid database)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));

	if (!HeapTupleIsValid(tuple))
		return false;

	Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
	bool is_usable = form->datconnlimit != INVALID_DATABASE_CONNECTION_LIMIT &&
					 (form->datallowconn || !form->datistemplate);

	ReleaseSysCache(tuple);
	return is_usable;
}

static void
list_databases(void)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)))
		unsearched = lappend_oid(unsearched, ((Form_pg_database) GETSTRUCT(tuple))->oid);
	MemoryContextSwitchTo(outer);
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/*
 * Searches one database at a time.  A database goes to the end of the list when its search starts,
 * and off the list when that succeeds, so one that cannot be entered holds up no other.
 */
static void
tend_discovery(void)
{
	if (is_alive(&discovery))
		return;
	if (list_member_oid(unsearched, launcher->searched_database))
	{
		unsearched = list_delete_oid(unsearched, launcher->searched_database);
		discovery = (Child){0};
	}
	launcher->searched_database = InvalidOid;

	while (unsearched != NIL && !database_is_usable(linitial_oid(unsearched)))
		unsearched = list_delete_first(unsearched);
	if (unsearched == NIL || !is_due(&discovery))
		return;

	Oid database = linitial_oid(unsearched);

	if (start(&discovery, "discovery", ObjectIdGetDatum(database)))
	{
		discovery.failures++;
		unsearched = list_delete_first(lappend_oid(unsearched, database));
	}
}

/* Starts the worker if it is wanted.  A new request ends the delay after a failure. */
static void
tend_worker(Slot *slot, WorkerKind kind, Child *child)
{
	WorkerState worker = worker_state(slot, kind);

	if (is_alive(child) || worker.pid != 0 || worker.requests == worker.declined)
		return;
	if (!worker.has_failed || worker.requests != child->requests)
		child->failures = 0;
	if (worker.requests == child->requests && !is_due(child))
		return;
	if (start(child, roles[kind], Int32GetDatum(slot_index(slot))))
	{
		child->failures++;
		child->requests = worker.requests;
	}
}

/* A relay cannot say that it is about to wait for a lock, so this looks from time to time. */
static void
watch_relays(void)
{
	static TimestampTz last_look;
	TimestampTz now = GetCurrentTimestamp();
	bool is_time = now < last_look || TimestampDifferenceExceeds(last_look, now, LOCK_CHECK_MS / 2);

	if (is_time)
		last_look = now;
	for (int i = 0; i < max_slots; i++)
	{
		if (!slot_at(i)->is_kept)
			continue;
		wake_in(LOCK_CHECK_MS);
		if (is_time && worker_state(slot_at(i), WORKER_LEASE_KEEPER).pid == 0 &&
			relay_waits_for_lock(slot_at(i)))
			worker_request(slot_at(i), WORKER_LEASE_KEEPER);
	}
}

static bool
any_is_alive(Child *its_children)
{
	for (int kind = 0; kind < WORKER_KINDS; kind++)
		if (is_alive(&its_children[kind]))
			return true;
	return false;
}

/* Starts a slot's workers, or frees the slot if its database has been dropped. */
static void
tend_slot(Slot *slot)
{
	Slot copy = slot_read(slot);
	Child *its_children = children[slot_index(slot)];

	if (!copy.is_kept || database_is_suspended(copy.database))
		return;
	if (database_is_usable(copy.database))
	{
		for (int kind = 0; kind < WORKER_KINDS; kind++)
			tend_worker(slot, kind, &its_children[kind]);
	}
	else if (!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(copy.database)) &&
			 !any_is_alive(its_children))
	{
		workers_clear(slot);
		slot_free(slot);
	}
}

static void
tend_all(void)
{
	sleep_ms = -1;
	found_no_worker = false;

	watch_relays();
	StartTransactionCommand();
	for (int i = 0; i < max_slots; i++)
		tend_slot(slot_at(i));
	tend_discovery();
	CommitTransactionCommand();

	if (found_no_worker && !launcher->is_out_of_workers)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("kproducer is out of background worker slots"),
				errhint("Raise \"max_worker_processes\"."));
	launcher->is_out_of_workers = found_no_worker;
}

void
kproducer_launcher_main(Datum argument)
{
	if (IsBinaryUpgrade)
		proc_exit(0);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	launcher->latch = MyLatch;
	children = MemoryContextAllocZero(TopMemoryContext, max_slots * sizeof(*children));
	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	list_databases();
	CommitTransactionCommand();

	for (;;)
	{
		ResetLatch(MyLatch);
		worker_handle_signals();
		tend_all();
		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (sleep_ms >= 0 ? WL_TIMEOUT : 0),
						 sleep_ms, extension_wait_event("KproducerLauncherMain"));
	}
}

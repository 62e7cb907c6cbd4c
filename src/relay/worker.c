/* How a slot's workers start, fail and exit, and the discovery worker, which requests relays. */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/host.h"
#include "settings/producers.h"
#include "outbox/activation.h"
#include "outbox/ring.h"
#include "pg/catalog.h"
#include "relay/launcher.h"
#include "relay/worker.h"

static Slot *my_slot;
static WorkerKind my_kind;

/*
 * ALTER DATABASE and ALTER ROLE ALL reach background workers too.  These are the settings that
 * could stop one, or change what it does.  NULL keeps the value of postgresql.conf.
 */
static const char *const overrides[][2] = {{"default_transaction_isolation", "read committed"},
										   {"default_transaction_read_only", "off"},
										   {"exit_on_error", "off"},
										   {"lock_timeout", "0"},
										   {"max_stack_depth", NULL},
										   {"search_path", "pg_catalog, pg_temp"},
										   {"session_replication_role", "origin"},
										   {"synchronous_commit", "off"},
										   {"temp_file_limit", "-1"},
										   {"transaction_timeout", "0"}};

static void
override_setting(const char *name, const char *value)
{
	const char *current = GetConfigOption(name, true, false);

	/* Not every major version has them all. */
	if (current)
		SetConfigOption(name, value ? value : current, PGC_SUSET, PGC_S_OVERRIDE);
}

/* Leaves a transaction open, with an active snapshot. */
static void
connect_to(Oid database)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (database_is_suspended(database))
		proc_exit(0);

	/* Before connecting, so that not even the first transaction runs under the database's values.
	 */
	for (size_t i = 0; i < lengthof(overrides); i++)
		override_setting(overrides[i][0], overrides[i][1]);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);

	StartTransactionCommand();
	override_setting("session_authorization", GetUserNameFromId(GetAuthenticatedUserId(), false));
	override_setting("role", "none");
	CommitTransactionCommand();

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
kproducer_discovery_main(Datum database)
{
	connect_to(DatumGetObjectId(database));
	if (extension_is_installed())
	{
		ListCell *cell;

		foreach (cell, all_producers())
		{
			int number = ((Producer *) lfirst(cell))->number;

			if (activation_was_seen(number, ring_identity(number)))
				worker_request(slot_acquire(number), WORKER_RELAY);
		}
	}
	PopActiveSnapshot();
	CommitTransactionCommand();
	launcher->searched_database = MyDatabaseId;
}

static void
unregister_worker(int code, Datum argument)
{
	Workers *workers = workers_of(my_slot);

	host_assert(workers->by_kind[my_kind].pid == MyProcPid);
	SpinLockAcquire(&workers->mutex);
	workers->by_kind[my_kind].pid = 0;
	workers->by_kind[my_kind].latch = NULL;
	if (my_kind == WORKER_RELAY)
		workers->state = RELAY_STARTING;
	SpinLockRelease(&workers->mutex);
	wake_launcher();
}

/*
 * Returns the count of requests.  A restarted launcher does not know the workers of the last one,
 * so it may start a second worker of a kind, which exits here.
 */
static uint64
register_worker(void)
{
	Workers *workers = workers_of(my_slot);
	WorkerState *worker = &workers->by_kind[my_kind];

	SpinLockAcquire(&workers->mutex);

	bool is_vacant = worker->pid == 0;
	uint64 requests = worker->requests;

	if (is_vacant)
	{
		worker->pid = MyProcPid;
		worker->latch = MyLatch;
	}
	SpinLockRelease(&workers->mutex);
	if (!is_vacant)
		proc_exit(0);

	/* Unlike before_shmem_exit, this runs after our transaction is aborted: no two overlap. */
	on_shmem_exit(unregister_worker, 0);
	return requests;
}

void
worker_decline(uint64 requests)
{
	Workers *workers = workers_of(my_slot);

	SpinLockAcquire(&workers->mutex);
	workers->by_kind[my_kind].declined = requests;
	workers->by_kind[my_kind].has_failed = false;
	SpinLockRelease(&workers->mutex);
	proc_exit(0);
}

static void
set_failed(bool has_failed)
{
	Workers *workers = workers_of(my_slot);

	SpinLockAcquire(&workers->mutex);
	workers->by_kind[my_kind].has_failed = has_failed;
	SpinLockRelease(&workers->mutex);
}

void
worker_succeeded(void)
{
	set_failed(false);
}

/* Shows the error in status and exits.  It is logged only once, though each restart may repeat it.
 */
static void
fail(void)
{
	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(TopMemoryContext);

	ErrorData *error = CopyErrorData();
	bool had_failed = worker_state(my_slot, my_kind).has_failed;
	char *message = psprintf(
		"%s%s%s%s", my_kind == WORKER_ACKNOWLEDGER ? "interceptors.on.acknowledgement: " : "",
		error->message, error->hint ? ". " : "", error->hint ? error->hint : "");

	if (workers_record_error(my_slot, message) || !had_failed)
		EmitErrorReport();
	set_failed(true);
	FlushErrorState();
	proc_exit(0);
}

static void
start(uint64 requests, void (*prepare)(Slot *slot))
{
	const Producer *producer = NULL;

	/* Waits for a DROP EXTENSION that is under way. */
	extension_lock(get_extension_oid(EXTENSION_NAME, true));
	if (extension_is_installed())
	{
		extension_check_version();
		producer = producer_by_number(my_slot->producer);
	}
	if (producer == NULL)
		worker_decline(requests);
	pgstat_report_appname(psprintf("kproducer %s", producer->name));
	prepare(slot_acquire(producer->number));
	PopActiveSnapshot();
	CommitTransactionCommand();
}

void
worker_main(Slot *slot, WorkerKind kind, void (*prepare)(Slot *slot), void (*run)(void))
{
	my_slot = slot;
	my_kind = kind;

	uint64 requests = register_worker();

	connect_to(slot_read(slot).database);
	PG_TRY();
	{
		start(requests, prepare);
		run();
	}
	PG_CATCH();
	{
		fail();
	}
	PG_END_TRY();
}

bool
worker_handle_signals(void)
{
	CHECK_FOR_INTERRUPTS();
	if (catchupInterruptPending)
		ProcessCatchupInterrupt();
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}

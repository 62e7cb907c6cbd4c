/* Loading the library: settings of the server, shared memory, hooks and the launcher. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/guc.h"

#include "send/commit_check.h"
#include "settings/ddl.h"
#include "settings/redact.h"
#include "capture/nesting.h"
#include "pg/compat.h"
#include "pg/catalog.h"
#include "outbox/startup.h"
#include "outbox/hooks.h"
#include "outbox/write/stage.h"
#include "outbox/workers/control.h"
#include "relay/launcher.h"
#include "outbox/workers/metrics.h"
#include "outbox/workers/state.h"

KPRODUCER_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_shared_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(add_size(add_size(shared_size(), workers_size()), startup_size()));
	RequestNamedLWLockTranche(EXTENSION_NAME, 1);
	metrics_request_memory();
}

static void
attach_shared_memory(void)
{
	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared_attach();
	workers_attach();
	startup_attach();
	metrics_attach();
	LWLockRelease(AddinShmemInitLock);
}

static void
define_server_settings(void)
{
	DefineCustomBoolVariable("kproducer.enabled", "Lets this server publish to Kafka.",
							 "While it is off, messages collect in the outboxes.",
							 &publishing_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("kproducer.max_producers",
							"Sets the number of producers that all databases may have together.",
							NULL, &max_slots, 64, 1, 4096, PGC_POSTMASTER, 0, NULL, NULL, NULL);
#ifdef KPRODUCER_TESTING
	DefineCustomIntVariable("kproducer.crash_step", "Kills relays at a step of the publisher.",
							NULL, &crash_step, -1, -1, INT_MAX, PGC_SIGHUP, 0, NULL, NULL, NULL);
#endif
	MarkGUCPrefixReserved(EXTENSION_NAME);
}

void
_PG_init(void)
{
	redact_init();
	settings_ddl_init();

	/* Restores and pg_upgrade load us on demand.  Whatever needs more says so when it is called. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	define_server_settings();
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;
	commit_check_init();
	stage_init();
	outbox_hooks_init();
	control_init();
	nesting_init();
	launcher_register();
}

/* The state of each slot's background workers, in shared memory. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "outbox/workers/state.h"

#define RATE_WINDOW_SECONDS 2.0

Launcher *launcher;
bool publishing_enabled = true;

static Workers *all_workers;
static pg_atomic_uint32 *suspensions; /* by backend */

Size
workers_size(void)
{
	return add_size(add_size(sizeof(Launcher), mul_size(max_slots, sizeof(Workers))),
					mul_size(MaxBackends, sizeof(pg_atomic_uint32)));
}

void
workers_attach(void)
{
	bool found;

	launcher = ShmemInitStruct("kproducer launcher", sizeof(Launcher), &found);
	all_workers = ShmemInitStruct("kproducer workers", max_slots * sizeof(Workers), &found);
	suspensions =
		ShmemInitStruct("kproducer suspensions", MaxBackends * sizeof(pg_atomic_uint32), &found);
	if (found)
		return;

	*launcher = (Launcher){0};
	memset(all_workers, 0, max_slots * sizeof(Workers));
	for (int i = 0; i < max_slots; i++)
		SpinLockInit(&all_workers[i].mutex);
	for (int i = 0; i < MaxBackends; i++)
		pg_atomic_init_u32(&suspensions[i], InvalidOid);
}

Workers *
workers_of(const Slot *slot)
{
	return &all_workers[slot_index(slot)];
}

WorkerState
worker_state(const Slot *slot, WorkerKind kind)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);

	WorkerState worker = workers->by_kind[kind];

	SpinLockRelease(&workers->mutex);
	return worker;
}

void
workers_read(const Slot *slot, Workers *copy)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);
	*copy = *workers;
	SpinLockRelease(&workers->mutex);
}

void
workers_clear(const Slot *slot)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);
	workers->state = RELAY_STARTING;
	workers->has_held_lease = false;
	workers->recent_messages = 0;
	workers->last_delivery_at = workers->last_error_at = 0;
	workers->problem[0] = workers->last_error[0] = '\0';
	for (int kind = 0; kind < WORKER_KINDS; kind++)
		workers->by_kind[kind].has_failed = false;
	SpinLockRelease(&workers->mutex);
}

const char *
relay_state_name(RelayState state)
{
	static const char *const names[] = {
		[RELAY_STARTING] = "starting",		 [RELAY_CONNECTING] = "connecting",
		[RELAY_TAKING_OVER] = "taking over", [RELAY_IDLE] = "idle",
		[RELAY_PUBLISHING] = "publishing",	 [RELAY_AWAITING_STANDBY] = "waiting for standby",
		[RELAY_RETRYING] = "retrying",		 [RELAY_RESTING] = "paused"};

	return names[state];
}

void
wake_launcher(void)
{
	Latch *latch = launcher->latch;

	if (latch)
		SetLatch(latch);
}

void
worker_request(const Slot *slot, WorkerKind kind)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);
	workers->by_kind[kind].requests++;

	Latch *latch = workers->by_kind[kind].latch;

	SpinLockRelease(&workers->mutex);

	/* If the worker is just exiting and misses this, its exit wakes the launcher. */
	if (latch)
		SetLatch(latch);
	else
		wake_launcher();
}

bool
relay_waits_for_lock(const Slot *slot)
{
	const PGPROC *relay = BackendPidGetProc(worker_state(slot, WORKER_RELAY).pid);

	return relay && relay->waitStatus == PROC_WAIT_STATUS_WAITING;
}

void
worker_wake(const Slot *slot, WorkerKind kind)
{
	Latch *latch = worker_state(slot, kind).latch;

	if (latch)
		SetLatch(latch);
}

void
relay_hurry(const Slot *slot)
{
	Workers *workers = workers_of(slot);

	SpinLockAcquire(&workers->mutex);
	workers->hurry = true;
	SpinLockRelease(&workers->mutex);
	worker_wake(slot, WORKER_RELAY);
	if (worker_state(slot, WORKER_RELAY).requests == 0)
		worker_request(slot, WORKER_RELAY);
}

bool
workers_record_error(const Slot *slot, const char *message)
{
	Workers *workers = workers_of(slot);
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&workers->mutex);

	bool is_new = strncmp(workers->last_error, message, WORKER_TEXT_SIZE - 1) != 0;

	strlcpy(workers->last_error, message, WORKER_TEXT_SIZE);
	workers->last_error_at = now;
	SpinLockRelease(&workers->mutex);
	return is_new;
}

/* An exponential moving sum, as it stands now. */
static double
faded_messages(const Workers *workers, TimestampTz now)
{
	double seconds = (double) Max(now - workers->last_delivery_at, 0) / USECS_PER_SEC;

	return workers->recent_messages * exp(-seconds / RATE_WINDOW_SECONDS);
}

void
workers_record_delivery(const Slot *slot, int64 messages, TimestampTz now)
{
	Workers *workers = workers_of(slot);
	double recent = faded_messages(workers, now) + (double) messages;

	SpinLockAcquire(&workers->mutex);
	workers->recent_messages = recent;
	workers->last_delivery_at = now;
	SpinLockRelease(&workers->mutex);
}

double
workers_messages_per_second(const Workers *workers, TimestampTz now)
{
	return faded_messages(workers, now) / RATE_WINDOW_SECONDS;
}

void
suspend_database(Oid database)
{
	pg_atomic_exchange_u32(&suspensions[MyProc - ProcGlobal->allProcs], database);
}

bool
database_is_suspended(Oid database)
{
	pg_memory_barrier();
	for (int i = 0; i < MaxBackends; i++)
		if (pg_atomic_read_u32(&suspensions[i]) == database)
			return true;
	return false;
}

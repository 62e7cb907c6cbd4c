/* Each slot's background workers, in shared memory. */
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

static Roster *rosters;
static pg_atomic_uint32 *suspensions; /* by backend */

Size
roster_size(void)
{
	return add_size(add_size(sizeof(Launcher), mul_size(max_slots, sizeof(Roster))),
					mul_size(MaxBackends, sizeof(pg_atomic_uint32)));
}

void
roster_attach(void)
{
	bool found;

	launcher = ShmemInitStruct("kproducer launcher", sizeof(Launcher), &found);
	rosters = ShmemInitStruct("kproducer rosters", max_slots * sizeof(Roster), &found);
	suspensions =
		ShmemInitStruct("kproducer suspensions", MaxBackends * sizeof(pg_atomic_uint32), &found);
	if (found)
		return;

	*launcher = (Launcher){0};
	memset(rosters, 0, max_slots * sizeof(Roster));
	for (int i = 0; i < max_slots; i++)
		SpinLockInit(&rosters[i].mutex);
	for (int i = 0; i < MaxBackends; i++)
		pg_atomic_init_u32(&suspensions[i], InvalidOid);
}

Roster *
roster_of(const Slot *slot)
{
	return &rosters[slot_index(slot)];
}

Post
roster_post(const Slot *slot, WorkerKind kind)
{
	Roster *roster = roster_of(slot);

	SpinLockAcquire(&roster->mutex);

	Post post = roster->posts[kind];

	SpinLockRelease(&roster->mutex);
	return post;
}

void
roster_read(const Slot *slot, Roster *copy)
{
	Roster *roster = roster_of(slot);

	SpinLockAcquire(&roster->mutex);
	*copy = *roster;
	SpinLockRelease(&roster->mutex);
}

void
roster_clear(const Slot *slot)
{
	Roster *roster = roster_of(slot);

	SpinLockAcquire(&roster->mutex);
	roster->state = RELAY_STARTING;
	roster->has_held_lease = false;
	roster->recent_messages = 0;
	roster->last_delivery_at = roster->last_error_at = 0;
	roster->problem[0] = roster->last_error[0] = '\0';
	for (int kind = 0; kind < WORKER_KINDS; kind++)
		roster->posts[kind].has_failed = false;
	SpinLockRelease(&roster->mutex);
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
roster_request(const Slot *slot, WorkerKind kind)
{
	Roster *roster = roster_of(slot);

	SpinLockAcquire(&roster->mutex);
	roster->posts[kind].requests++;

	Latch *latch = roster->posts[kind].latch;

	SpinLockRelease(&roster->mutex);

	/* A worker that is just leaving wakes the launcher itself. */
	if (latch)
		SetLatch(latch);
	else
		wake_launcher();
}

bool
relay_waits_for_lock(const Slot *slot)
{
	const PGPROC *relay = BackendPidGetProc(roster_post(slot, WORKER_RELAY).pid);

	return relay && relay->waitStatus == PROC_WAIT_STATUS_WAITING;
}

void
roster_wake(const Slot *slot, WorkerKind kind)
{
	Latch *latch = roster_post(slot, kind).latch;

	if (latch)
		SetLatch(latch);
}

void
roster_hurry(const Slot *slot)
{
	Roster *roster = roster_of(slot);

	SpinLockAcquire(&roster->mutex);
	roster->hurry = true;
	SpinLockRelease(&roster->mutex);
	roster_wake(slot, WORKER_RELAY);
	if (roster_post(slot, WORKER_RELAY).requests == 0)
		roster_request(slot, WORKER_RELAY);
}

bool
roster_note_error(const Slot *slot, const char *message)
{
	Roster *roster = roster_of(slot);
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&roster->mutex);

	bool is_new = strncmp(roster->last_error, message, ROSTER_TEXT_SIZE - 1) != 0;

	strlcpy(roster->last_error, message, ROSTER_TEXT_SIZE);
	roster->last_error_at = now;
	SpinLockRelease(&roster->mutex);
	return is_new;
}

static double
faded_messages(const Roster *roster, TimestampTz now)
{
	double seconds = (double) Max(now - roster->last_delivery_at, 0) / USECS_PER_SEC;

	return roster->recent_messages * exp(-seconds / RATE_WINDOW_SECONDS);
}

void
roster_note_delivery(const Slot *slot, int64 messages, TimestampTz now)
{
	Roster *roster = roster_of(slot);
	double recent = faded_messages(roster, now) + (double) messages;

	SpinLockAcquire(&roster->mutex);
	roster->recent_messages = recent;
	roster->last_delivery_at = now;
	SpinLockRelease(&roster->mutex);
}

double
roster_messages_per_second(const Roster *roster, TimestampTz now)
{
	return faded_messages(roster, now) / RATE_WINDOW_SECONDS;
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

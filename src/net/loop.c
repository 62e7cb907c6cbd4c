#include "postgres.h"

#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "pg/compat.h"
#include "net/loop.h"

/* WaitEventSetWait counts milliseconds.  Waits shorter than this use a timer that is exact. */
#define EXACT_WAIT_US (10 * US_PER_MS)
#define EVENTS_PER_WAIT 64

struct Loop
{
	dlist_head watches;
	int watch_count;
	WaitEventSet *set; /* NULL if it must be rebuilt: a set cannot drop a socket */
	int64 wake_at_us;
	int timer;
	int64 timer_deadline_us; /* 0 while disarmed */
	MemoryContextCallback cleanup;
};

static void
discard_set(Loop *loop)
{
	if (loop->set)
		FreeWaitEventSet(loop->set);
	loop->set = NULL;
}

static void
destroy_loop(void *argument)
{
	Loop *loop = argument;

	discard_set(loop);
	close(loop->timer);
	ReleaseExternalFD();
}

Loop *
loop_create(void)
{
	Loop *loop = palloc0(sizeof(Loop));

	dlist_init(&loop->watches);
	loop->wake_at_us = LOOP_NEVER;
	loop->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (loop->timer < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not create a timer: %m")));
	ReserveExternalFD();
	loop->cleanup = (MemoryContextCallback){.func = destroy_loop, .arg = loop};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &loop->cleanup);
	return loop;
}

int64
loop_now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000;
}

void
loop_add(Loop *loop, Watch *watch, pgsocket socket, uint32 wanted)
{
	*watch = (Watch){.socket = socket, .wanted = wanted};
	dlist_push_tail(&loop->watches, &watch->node);
	loop->watch_count++;
}

void
loop_remove(Loop *loop, Watch *watch)
{
	dlist_delete(&watch->node);
	loop->watch_count--;
	if (watch->registered)
		discard_set(loop);
}

static Watch *
find_watch(Loop *loop, const void *library, pgsocket socket)
{
	dlist_iter iter;

	dlist_foreach (iter, &loop->watches)
	{
		Watch *watch = dlist_container(Watch, node, iter.cur);

		if (watch->library == library && watch->socket == socket)
			return watch;
	}
	return NULL;
}

bool
loop_watch_for(Loop *loop, const void *library, pgsocket socket, uint32 wanted)
{
	Watch *watch = find_watch(loop, library, socket);

	if (watch && wanted)
		watch->wanted = wanted;
	else if (watch)
	{
		loop_remove(loop, watch);
		pfree(watch);
		ReleaseExternalFD();
	}
	else if (wanted)
	{
		watch = MemoryContextAllocExtended(GetMemoryChunkContext(loop), sizeof(Watch),
										   MCXT_ALLOC_NO_OOM);
		if (watch == NULL)
			return false;
		loop_add(loop, watch, socket, wanted);
		watch->library = library;
		ReserveExternalFD();
	}
	return true;
}

bool
loop_take_ready(Loop *loop, const void *library, pgsocket *socket, uint32 *ready)
{
	dlist_iter iter;

	dlist_foreach (iter, &loop->watches)
	{
		Watch *watch = dlist_container(Watch, node, iter.cur);

		if (watch->library == library && watch->ready)
		{
			*socket = watch->socket;
			*ready = watch->ready;
			watch->ready = 0;
			return true;
		}
	}
	return false;
}

void
loop_wake_at(Loop *loop, int64 time_us)
{
	loop->wake_at_us = Min(loop->wake_at_us, time_us);
}

/* Events that are already marked are left out, or every wait would return at once. */
static uint32
awaited_events(const Watch *watch)
{
	return watch->wanted & ~watch->ready;
}

static void
build_set(Loop *loop)
{
	dlist_iter iter;

	discard_set(loop);
	loop->set = lasting_wait_event_set(loop->watch_count + 3);
	AddWaitEventToSet(loop->set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	if (IsUnderPostmaster)
		AddWaitEventToSet(loop->set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	AddWaitEventToSet(loop->set, WL_SOCKET_READABLE, loop->timer, NULL, NULL);
	dlist_foreach (iter, &loop->watches)
	{
		Watch *watch = dlist_container(Watch, node, iter.cur);

		watch->registered = awaited_events(watch);
		if (watch->registered)
			watch->position =
				AddWaitEventToSet(loop->set, watch->registered, watch->socket, NULL, watch);
	}
}

/* False if a socket has to join or leave the set. */
static bool
adjust_set(Loop *loop)
{
	dlist_iter iter;

	dlist_foreach (iter, &loop->watches)
	{
		Watch *watch = dlist_container(Watch, node, iter.cur);
		uint32 events = awaited_events(watch);

		if (events == watch->registered)
			continue;
		if (events == 0 || watch->registered == 0)
			return false;
		ModifyWaitEvent(loop->set, watch->position, events, NULL);
		watch->registered = events;
	}
	return true;
}

/* Setting the timer also clears an expiry, so it is never read. */
static void
set_timer(Loop *loop, int64 deadline_us)
{
	struct itimerspec setting = {.it_value = {.tv_sec = deadline_us / US_PER_SECOND,
											  .tv_nsec = deadline_us % US_PER_SECOND * 1000}};

	if (deadline_us == loop->timer_deadline_us)
		return;
	if (timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &setting, NULL) < 0)
		elog(ERROR, "could not set a timer: %m");
	loop->timer_deadline_us = deadline_us;
}

static long
prepare_timeout_ms(Loop *loop, int64 deadline_us)
{
	int64 now_us = loop_now_us();

	if (deadline_us <= now_us)
		return 0;
	if (deadline_us - now_us < EXACT_WAIT_US)
	{
		set_timer(loop, deadline_us);
		return -1;
	}
	set_timer(loop, 0);
	return deadline_us == LOOP_NEVER ? -1
									 : Min((deadline_us - now_us) / US_PER_MS + 1, PG_INT32_MAX);
}

void
loop_wait(Loop *loop, int64 deadline_us, uint32 wait_event)
{
	WaitEvent events[EVENTS_PER_WAIT];

	if (loop->set == NULL || !adjust_set(loop))
		build_set(loop);

	/* A wait that finds the latch set skips the sockets, which busy writers would then starve. */
	if (MyLatch->is_set)
	{
		ResetLatch(MyLatch);
		deadline_us = 0;
	}

	long timeout_ms = prepare_timeout_ms(loop, Min(deadline_us, loop->wake_at_us));
	int count = WaitEventSetWait(loop->set, timeout_ms, events, lengthof(events), wait_event);

	for (int i = 0; i < count; i++)
	{
		Watch *watch = events[i].user_data;

		if (watch)
			watch->ready |= events[i].events;
		else if (events[i].events & WL_LATCH_SET)
			ResetLatch(MyLatch);
	}
	if (loop->wake_at_us != LOOP_NEVER && loop->wake_at_us <= loop_now_us())
		loop->wake_at_us = LOOP_NEVER;
}

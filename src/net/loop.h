/*
 * Waits for sockets, the process latch and a deadline.
 *
 * Nothing is called back: a wait marks what is ready, and each owner looks at its own marks when it
 * is next polled.
 */
#ifndef NET_LOOP_H
#define NET_LOOP_H

#include "lib/ilist.h"
#include "storage/latch.h"

#define LOOP_NEVER PG_INT64_MAX
#define US_PER_MS INT64_C(1000)
#define US_PER_SECOND INT64_C(1000000)

typedef struct Loop Loop;

typedef struct Watch
{
	pgsocket socket;
	uint32 wanted; /* WL_SOCKET_* events; the owner may change them at any time */
	uint32 ready;  /* set by waits, cleared by the owner; not waited for while set */

	/* The loop's own. */
	dlist_node node;
	const void *library;
	uint32 registered;
	int position;
} Watch;

/* Lasts as long as the current memory context. */
extern Loop *loop_create(void);

/* Monotonic. */
extern int64 loop_now_us(void);

extern void loop_add(Loop *loop, Watch *watch, pgsocket socket, uint32 wanted);
extern void loop_remove(Loop *loop, Watch *watch);

/* For sockets that a library opens and closes.  Never raises.  No events ends the watch. */
extern bool loop_watch_for(Loop *loop, const void *library, pgsocket socket, uint32 wanted);
extern bool loop_take_ready(Loop *loop, const void *library, pgsocket *socket, uint32 *ready);

/* Ends waits by then.  Only the earliest request is kept, so repeat it at every poll. */
extern void loop_wake_at(Loop *loop, int64 time_us);

/* Resets the latch.  With a deadline in the past it only marks what is ready. */
extern void loop_wait(Loop *loop, int64 deadline_us, uint32 wait_event);

#endif

/* What a slot's background workers have in common: starting, failing and leaving. */
#ifndef RELAY_WORKER_H
#define RELAY_WORKER_H

#include "pg/compat.h"
#include "outbox/workers/state.h"

/*
 * Registers this process as the slot's worker of that kind, and connects.  If the producer exists,
 * calls `prepare` inside a transaction and `run` outside it.  An error ends the process, and the
 * launcher starts another.
 */
extern void worker_main(Slot *slot, WorkerKind kind, void (*prepare)(Slot *slot),
						void (*run)(void));

/*
 * Ends the process because it has nothing to do.  The launcher starts another only once the count
 * of requests differs from this one, so read the count before deciding.
 */
pg_noreturn extern void worker_decline(uint64 requests);

/* Says that the worker has got past whatever made the last one fail. */
extern void worker_succeeded(void);

/* Handles interrupts.  True if the server's configuration was reloaded. */
extern bool worker_handle_signals(void);

#endif

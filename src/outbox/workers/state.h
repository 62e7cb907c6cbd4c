/* The state of each slot's background workers in shared memory, and waking them. */
#ifndef OUTBOX_WORKERS_STATE_H
#define OUTBOX_WORKERS_STATE_H

#include "outbox/workers/term_check.h"

typedef enum WorkerKind
{
	WORKER_RELAY,
	WORKER_ACKNOWLEDGER,
	WORKER_LEASE_KEEPER,
	WORKER_PULLER,
	WORKER_KINDS
} WorkerKind;

typedef enum RelayState
{
	RELAY_STARTING,
	RELAY_CONNECTING,
	RELAY_TAKING_OVER,
	RELAY_IDLE,
	RELAY_PUBLISHING,
	RELAY_AWAITING_STANDBY,
	RELAY_RETRYING,
	RELAY_RESTING /* paused, or publishing is switched off */
} RelayState;

#define WORKER_TEXT_SIZE 1024

/*
 * Whoever wants a worker to run raises `requests`.  A worker that finds nothing to do copies the
 * count that it saw to `declined`, and exits.  The launcher starts a worker whenever the two
 * differ, so no request is lost to one that is exiting.
 */
typedef struct WorkerState
{
	uint64 requests;
	uint64 declined;
	int pid;
	Latch *latch;
	bool has_failed; /* the last one ended with an error, and this one has not got further yet */
} WorkerState;

/* One for each slot.  Besides its workers, it holds what kproducer.status shows of the relay. */
typedef struct Workers
{
	slock_t mutex;
	WorkerState by_kind[WORKER_KINDS];
	bool hurry;			 /* somebody waits in flush() */
	bool has_held_lease; /* so this server is the original, and not a physical copy */
	TermCheck term_check;
	RelayState state;
	double recent_messages; /* delivered, fading with time */
	TimestampTz last_delivery_at;
	TimestampTz last_error_at;
	char problem[WORKER_TEXT_SIZE]; /* the current one; empty if there is none */
	char last_error[WORKER_TEXT_SIZE];
} Workers;

typedef struct Launcher
{
	Latch *latch;
	bool is_out_of_workers;
	Oid searched_database; /* set by a discovery worker that has succeeded */
} Launcher;

extern Launcher *launcher;
extern bool publishing_enabled; /* kproducer.enabled */

extern Size workers_size(void);
extern void workers_attach(void);

extern Workers *workers_of(const Slot *slot);
extern WorkerState worker_state(const Slot *slot, WorkerKind kind);
extern void workers_read(const Slot *slot, Workers *copy);
extern void workers_clear(const Slot *slot);
extern const char *relay_state_name(RelayState state);

/* Has the worker look at its settings again, and starts it if it is not running. */
extern void worker_request(const Slot *slot, WorkerKind kind);

extern bool relay_waits_for_lock(const Slot *slot);

/* Does nothing unless the worker is running. */
extern void worker_wake(const Slot *slot, WorkerKind kind);

/* Has the relay start its next round without lingering. */
extern void relay_hurry(const Slot *slot);

/* Returns false if the last error had the same text. */
extern bool workers_record_error(const Slot *slot, const char *message);

extern void workers_record_delivery(const Slot *slot, int64 messages, TimestampTz now);
extern double workers_messages_per_second(const Workers *workers, TimestampTz now);

extern void wake_launcher(void);

/* No worker connects to a database while any backend has it suspended.  InvalidOid ends that. */
extern void suspend_database(Oid database);
extern bool database_is_suspended(Oid database);

#endif

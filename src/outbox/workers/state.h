/* Each slot's background workers, and what they have to say about themselves, in shared memory. */
#ifndef OUTBOX_WORKERS_STATE_H
#define OUTBOX_WORKERS_STATE_H

#include "outbox/shared.h"

typedef enum WorkerKind
{
	WORKER_RELAY,
	WORKER_ACKNOWLEDGER,
	WORKER_LEASE_KEEPER,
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

#define ROSTER_TEXT_SIZE 1024

/* A worker should run while it has been asked for more recently than it found nothing to do. */
typedef struct Post
{
	uint64 requests;
	uint64 declined;
	int pid;
	Latch *latch;
	bool has_failed; /* the last one ended with an error, and this one has not got further yet */
} Post;

typedef struct Roster
{
	slock_t mutex;
	Post posts[WORKER_KINDS];
	bool hurry;
	bool has_held_lease; /* so this server is the original, and not a physical copy */
	RelayState state;
	double recent_messages; /* delivered, fading with time */
	TimestampTz last_delivery_at;
	TimestampTz last_error_at;
	char problem[ROSTER_TEXT_SIZE]; /* that lasts now */
	char last_error[ROSTER_TEXT_SIZE];
} Roster;

typedef struct Launcher
{
	Latch *latch;
	bool is_out_of_workers;
	Oid scouted_database;
} Launcher;

extern Launcher *launcher;

extern Size roster_size(void);
extern void roster_attach(void);

extern Roster *roster_of(const Slot *slot);
extern Post roster_post(const Slot *slot, WorkerKind kind);
extern void roster_read(const Slot *slot, Roster *copy);
extern void roster_clear(const Slot *slot);
extern const char *relay_state_name(RelayState state);

/* Has the worker look at its settings again, and starts it if it is not running. */
extern void roster_request(const Slot *slot, WorkerKind kind);

extern bool relay_waits_for_lock(const Slot *slot);

/* If it is running. */
extern void roster_wake(const Slot *slot, WorkerKind kind);

/* Has the relay start its next round without lingering. */
extern void roster_hurry(const Slot *slot);

/* False if that is the last error already. */
extern bool roster_note_error(const Slot *slot, const char *message);

extern void roster_note_delivery(const Slot *slot, int64 messages, TimestampTz now);
extern double roster_messages_per_second(const Roster *roster, TimestampTz now);

extern void wake_launcher(void);

/* No worker connects to a database while any backend has it suspended.  InvalidOid ends that. */
extern void suspend_database(Oid database);
extern bool database_is_suspended(Oid database);

#endif

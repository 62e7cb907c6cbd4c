/*
 * The relay's main loop.  It keeps a session open on the current settings, replaces it when they
 * change, and reclaims old segments once a second.  While kproducer.enabled is off there is no
 * session.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "pg/compat.h"
#include "outbox/read/acknowledged.h"
#include "outbox/activation.h"
#include "outbox/gateway.h"
#include "outbox/retention.h"
#include "outbox/schedule/due.h"
#include "outbox/store_server.h"
#include "relay/launcher.h"
#include "relay/report.h"
#include "relay/session.h"
#include "relay/worker.h"

#define UPKEEP_INTERVAL_US 1000000

static Slot *slot;
static Store *store;
static Session *session;
static uint64 generation; /* of the settings that the relay runs on */
static uint64 requests;	  /* the count that has been acted on */
static Retention retention;
static bool has_acknowledger;

static bool
settings_are_current(void)
{
	return generation == producers_generation();
}

/*
 * The first SIGTERM lets the round end cleanly, so that no open Kafka transaction blocks consumers.
 * A second one ends the process at once.  So does the first during a wait for a lock, because that
 * wait would not notice the request.
 */
static void
handle_termination(SIGNAL_ARGS)
{
	/* MyProc is null towards the end of an exit. */
	if (proc_exit_inprogress)
		return;
	if (ShutdownRequestPending || MyProc->waitStatus == PROC_WAIT_STATUS_WAITING)
		die(postgres_signal_arg);
	else
		SignalHandlerForShutdownRequest(postgres_signal_arg);
}

static void
prepare(Slot *relay_slot)
{
	slot = relay_slot;
	store = store_create(slot, settings_are_current);
	term_check_set(slot, TERM_CHECK_WITHDRAWN, false);
	report_init(slot, producer_by_number(slot->producer)->name);
}

/*
 * Until it has held the lease, this server may be a physical copy.  Its writes could then collide
 * with those that logical replication brings from the original.
 */
static bool
may_write(void)
{
	return workers_of(slot)->has_held_lease;
}

/* Reads the settings and the activation again, and opens or stops the session to match. */
static void
reconfigure(void)
{
	Activation activation;

	requests = worker_state(slot, WORKER_RELAY).requests;
	store_begin(store);
	generation = producers_generation();

	const Producer *producer = producer_by_number(slot->producer);

	activation_read(slot->producer, &activation);
	if (producer == NULL || !activation.is_valid || activation.pause_reason)
		worker_decline(requests);

	retention = (Retention){setting_int(producer->settings, SETTING_RETENTION_MS),
							setting_int(producer->settings, SETTING_RETENTION_BYTES)};
	has_acknowledger = producer_has_setting(producer, SETTING_INTERCEPTORS_ON_ACKNOWLEDGEMENT);
	if (may_write())
		acknowledged_set_wanted(slot->producer, has_acknowledger);

	/* A gateway's transactional.id comes from its source. */
	bool is_gateway = setting_is_set(producer->settings, SETTING_SOURCE_URL);
	StoredSource source;
	bool should_publish =
		publishing_enabled && !ShutdownRequestPending &&
		(!is_gateway || (stored_source_read(slot->producer, &source) && !source.doubted_at));

	if (session && !(should_publish && session_adapt(session, producer, &activation)))
		session_stop(session);
	else if (session == NULL && should_publish)
	{
		session = session_open(store, producer, &activation);
		due_start_over();
	}
	store_commit(store);

	if ((has_acknowledger && may_write()) || worker_state(slot, WORKER_ACKNOWLEDGER).pid != 0)
		worker_request(slot, WORKER_ACKNOWLEDGER);
	if (is_gateway || worker_state(slot, WORKER_PULLER).has_failed ||
		worker_state(slot, WORKER_PULLER).pid != 0)
		worker_request(slot, WORKER_PULLER);
}

/*
 * Changed settings arrive as invalidation messages, which are read only when a transaction starts.
 * A round that is waiting for Kafka starts none, so this starts an empty one after each request.
 */
static bool
settings_have_changed(void)
{
	uint64 latest = worker_state(slot, WORKER_RELAY).requests;

	if (requests != latest)
	{
		requests = latest;
		store_begin(store);
		store_commit(store);
	}
	return !settings_are_current();
}

/* Applies retention, and points writers at the segment that is current afterwards. */
static void
keep_up(void)
{
	store_begin(store);

	int segment = retention_step(&store->open.ring, &retention);

	store_commit(store);
	SpinLockAcquire(&slot->mutex);
	slot->segment = segment;
	SpinLockRelease(&slot->mutex);
	pgstat_report_stat(true);
}

/* Returns when to call again.  While the producer is paused, due messages can still be cancelled.
 */
static int64
send_due_messages(void)
{
	const char *problem;

	if (session == NULL || session_publisher(session) == NULL || !may_write() ||
		!settings_are_current())
		return KAFKA_NEVER;

	int64 wait_us = due_move(store, &problem);

	if (problem)
		report_warning(problem);
	return loop_now_us() + Min(wait_us, UPKEEP_INTERVAL_US);
}

static void
rest(int64 deadline_us)
{
	long ms = (long) Max((deadline_us - loop_now_us() + 999) / 1000, 0);

	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
					 extension_wait_event("KproducerRelayPaused"));
	ResetLatch(MyLatch);
}

static void
run(void)
{
	int64 upkeep_at = 0;
	bool must_reconfigure = true;

	pqsignal(SIGTERM, handle_termination);
	for (;;)
	{
		int64 deadline = KAFKA_NEVER;

		if (worker_handle_signals() || must_reconfigure || settings_have_changed())
			reconfigure();
		host_assert(store->open.ring == NULL);
		if (ShutdownRequestPending && session == NULL)
			proc_exit(0);
		if (ShutdownRequestPending)
			session_stop(session);

		must_reconfigure = session && !session_poll(session, &deadline);
		if (must_reconfigure)
		{
			session_close(session);
			session = NULL;
			continue;
		}

		/* From now on this server may write, so catch up on what has waited for that. */
		if (session && !may_write() && session_holds_lease(session))
		{
			workers_of(slot)->has_held_lease = must_reconfigure = true;
			upkeep_at = 0;
			continue;
		}

		int64 due_at = send_due_messages();
		int64 now = loop_now_us();

		deadline = Min(deadline, due_at);
		if (now >= upkeep_at)
		{
			if (may_write())
				keep_up();
			upkeep_at = now + UPKEEP_INTERVAL_US;
		}

		int64 report_at = report_state(session ? session_publisher(session) : NULL, now);

		deadline = settings_are_current() ? Min(deadline, Min(upkeep_at, report_at)) : now;

		/* The relay holds no snapshot or lock while it waits. */
		host_assert(!IsTransactionState());
		if (session)
			session_wait(session, deadline);
		else
			rest(deadline);
	}
}

void
kproducer_relay_main(Datum slot_number)
{
	worker_main(slot_at(DatumGetInt32(slot_number)), WORKER_RELAY, prepare, run);
}

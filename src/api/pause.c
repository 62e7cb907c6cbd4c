/*
 * kproducer.pause and kproducer.resume.  Relays learn of these as they learn of a changed setting,
 * so each applies to every message that commits with it or later.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/arguments.h"
#include "pg/compat.h"
#include "outbox/activation.h"
#include "settings/tables.h"
#include "connect/link.h"
#include "connect/publisher_options.h"

#define ANSWER_TIMEOUT_US 2000000
#define WATCH_TIMEOUT_US 8000000

PG_FUNCTION_INFO_V1(kproducer_pause);

Datum
kproducer_pause(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("kproducer.pause()");
	activation_pause(producer_argument(fcinfo, 0)->number);
	tables_announce_change();
	PG_RETURN_VOID();
}

/* Reads the lease until its state is known, or the time is up. */
static LeaseState
observe(Link *link, Lease *lease)
{
	int64 start = loop_now_us();

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();

		int64 now = loop_now_us();
		int64 due = lease_poll_alone(lease, now);
		LeaseState state = lease_state(lease);
		int64 deadline = start + (state == LEASE_WATCHING ? WATCH_TIMEOUT_US : ANSWER_TIMEOUT_US);

		if (state == LEASE_HELD || state == LEASE_LOST || now >= deadline)
			return state;
		link_wait(link, Min(deadline, due), extension_wait_event("KproducerLease"));
	}
}

/*
 * Whether another server is renewing the lease.  If Kafka does not answer, this says no, and the
 * relay makes the same check later.
 */
static bool
has_live_rival(const Producer *producer)
{
	LeaseConfig config = lease_options(producer);
	Link *link = link_open(producer);
	LeaseState state = LEASE_UNSURE;

	config.use = LEASE_OBSERVE_ONLY;

	Lease *lease = lease_create(link->client, &config);

	PG_TRY();
	{
		state = observe(link, lease);
	}
	PG_FINALLY();
	{
		lease_destroy(lease);
		link_close(link);
	}
	PG_END_TRY();
	return state == LEASE_LOST;
}

PG_FUNCTION_INFO_V1(kproducer_resume);

Datum
kproducer_resume(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("kproducer.resume()");

	const Producer *producer = producer_argument(fcinfo, 0);
	bool force = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);

	if (!force && has_live_rival(producer))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot resume producer \"%s\": %s", producer->name, PAUSED_FOR_RIVAL),
				errhint("Stop the other server first, or set kproducer.enabled = off there. To "
						"take over from it "
						"while it runs or is paused, call kproducer.resume(force => true)."));
	activation_resume(producer->number, force);
	tables_announce_change();
	PG_RETURN_VOID();
}

/*
 * A relay that waits for a lock cannot renew its lease, and a copy of the server would take it for
 * dead.  So the launcher starts this worker, which renews the lease until the wait is over.
 */
#include "postgres.h"

#include "relay/launcher.h"
#include "connect/publisher_options.h"
#include "relay/worker.h"
#include "connect/link.h"

#define RECHECK_US 500000

static Slot *slot;
static Link *kafka;
static Lease *lease;

static void
prepare(Slot *its_slot)
{
	const Producer *producer = producer_by_number(its_slot->producer);
	LeaseConfig config = lease_options(producer);

	config.use = LEASE_RENEW_ONLY;
	slot = its_slot;
	kafka = link_open(producer);
	lease = lease_create(kafka->client, &config);
}

static void
run(void)
{
	while (relay_waits_for_lock(slot))
	{
		int64 now = loop_now_us();
		int64 due = lease_poll_alone(lease, now);

		link_wait(kafka, Min(due, now + RECHECK_US), extension_wait_event("KproducerLease"));
		worker_handle_signals();
	}
	worker_decline(worker_state(slot, WORKER_LEASE_KEEPER).requests);
}

void
kproducer_lease_keeper_main(Datum slot_number)
{
	worker_main(slot_at(DatumGetInt32(slot_number)), WORKER_LEASE_KEEPER, prepare, run);
}

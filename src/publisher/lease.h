/*
 * The right to publish as a producer, kept in Kafka.
 *
 * A server cannot tell from its own files whether the server that it was copied from still runs. So
 * whoever publishes renews a lease every second, and a newcomer takes over only a lease that stands
 * still.  Exactly-once rests on Kafka's fencing, not on the lease, which only keeps two servers
 * from fencing each other in turn.
 */
#ifndef PUBLISHER_LEASE_H
#define PUBLISHER_LEASE_H

#include "format/store.h"
#include "kafka/client/client.h"

typedef struct Lease Lease;

typedef enum LeaseUse
{
	LEASE_ACQUIRE,
	LEASE_RENEW_ONLY,  /* a lease that names another server is LEASE_LOST at once */
	LEASE_OBSERVE_ONLY /* write nothing: LEASE_HELD then means that it could be had */
} LeaseUse;

typedef struct LeaseConfig
{
	const char *group;
	const char *topic;
	const char *server; /* no colon; the same after a restart, and different in any copy */
	bool force;			/* take the lease even if its holder is alive */
	bool optional;		/* go on without it if the cluster will not keep it */
	LeaseUse use;

	/* If set, the lease is taken only if this store has all that this group's cursor covers. */
	Store *store;
	const char *cursor_group;
	bool is_successor; /* spares it that check, until it has had the lease once */
} LeaseConfig;

typedef enum LeaseState
{
	LEASE_UNSURE,
	LEASE_WATCHING, /* another server has it, and may be gone */
	LEASE_HELD,
	LEASE_LOST,	  /* another server is renewing it; final */
	LEASE_REFUSED /* the store lacks something that was published; final */
} LeaseState;

extern Lease *lease_create(KafkaClient *client, const LeaseConfig *config);
extern void lease_destroy(Lease *lease);

/* Makes the state UNSURE until the lease has been read again. */
extern void lease_verify(Lease *lease);

/* Returns when to call again if the client has no news before then. */
extern int64_t lease_poll(Lease *lease, int64_t now_us);
extern bool lease_has_news(const Lease *lease);

/* For a lease that has its client to itself: polls both, and returns when to call again. */
extern int64_t lease_poll_alone(Lease *lease, int64_t now_us);

extern LeaseState lease_state(const Lease *lease);
extern const char *lease_problem(const Lease *lease); /* or NULL */

#endif

/* Joins the store, the link, the schema registry and the publisher.  See session.h. */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "pg/compat.h"
#include "outbox/startup.h"
#include "outbox/store_server.h"
#include "relay/captured_topics.h"
#include "relay/machine_load.h"
#include "outbox/workers/metrics.h"
#include "connect/publisher_options.h"
#include "connect/registry.h"
#include "relay/launcher.h"
#include "relay/report.h"
#include "relay/session.h"
#include "relay/worker.h"

#define STOP_GRACE_US 2000000
#define STANDBY_RECHECK_US 2000000

struct Session
{
	MemoryContext context;
	Store *store;
	Link *link;
	Registry *registry;
	Publisher *publisher;
	uint64 connection_hash;
	int64 linger_ms;
	pg_uuid_t identity;
	bool is_gateway;
	bool pulls_anew; /* resume(force => true) was called, and the puller has yet to act on it */
	Activation activation; /* as stored, with what this session has learned since */
	int64 retry_at;		   /* when a gateway that has lost the lease looks at it again */
	int64 in_doubt_below;  /* as in the slot */
	int64 stop_by;		   /* KAFKA_NEVER until it is told to stop */
	int64 delivered;	   /* messages, in this poll */
};

static const Settings *
settings_of(Session *session, Bytes topic)
{
	store_begin(session->store);

	const Producer *producer = producer_by_number(session->store->producer);

	if (producer == NULL)
		proc_exit(0);
	return topic_settings(producer, topic);
}

static void
topic_config(void *context, Bytes topic, KafkaTopicConfig *config)
{
	*config = topic_options(settings_of(context, topic));
}

static const char *
dead_letter_topic(void *context, Bytes topic)
{
	const char *name = setting_text(settings_of(context, topic), SETTING_DEAD_LETTER_TOPIC);

	/* Without one of its changes, a key would silently differ from the table. */
	return name != NULL && name[0] != '\0' && !topic_mirrors_table(topic) ? name : NULL;
}

static RegistryAnswer
schema_id(void *context, Bytes topic, bool is_key, int64 schema, int32 *id, Bytes *body,
		  const char **reason)
{
	return registry_schema_id(((Session *) context)->registry, topic, is_key, schema, id, body,
							  reason);
}

static void
warn(void *context, const char *message)
{
	report_warning(message);
}

static void
delivered(void *context, int64 committed_us, int64 count)
{
	Session *session = context;

	session->delivered += count;
	metrics_record_delivery(committed_us, count);
}

static void
save_activation(Session *session)
{
	store_begin(session->store);
	activation_save(session->store->producer, &session->activation);
	store_commit(session->store);
}

static bool
was_promoted_since_last_receipt(Store *store)
{
	Cursor receipt;
	int64 first_position;

	store_last_receipt(store, &receipt);
	return started_as_standby() && receipt.incarnation != store_incarnation(store, &first_position);
}

/*
 * A server that was promoted, or told to resume, takes over whatever it has lost.  Any other could
 * be a restored backup, and must have all that was published.  A promotion is stored at once, since
 * a restart would forget it.
 */
static void
guard_against_clones(Session *session, PublisherConfig *config)
{
	Activation *activation = &session->activation;

	if (!activation->is_successor && was_promoted_since_last_receipt(session->store))
	{
		activation->is_successor = true;
		activation_save(session->store->producer, activation);
	}
	config->lease.is_successor = activation->is_successor;
	if (config->producer.guarantee == KAFKA_EXACTLY_ONCE)
	{
		config->lease.store = session->store;
		config->lease.cursor_group = config->producer.offset_group;
	}
}

Session *
session_open(Store *store, const Producer *producer, const Activation *activation)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "kproducer session", ALLOCSET_SMALL_SIZES);
	Session *session = MemoryContextAllocZero(context, sizeof(Session));
	const char *servers = setting_text(producer->settings, SETTING_BOOTSTRAP_SERVERS);
	PublisherConfig config = publisher_options(producer);
	PublisherHost host = {session,	 topic_config, schema_id,		 warn,
						  delivered, machine_load, dead_letter_topic};

	host_assert(activation->is_valid && activation->pause_reason == NULL);
	session->context = context;
	session->store = store;
	session->connection_hash = settings_connection_hash(producer->settings);
	session->linger_ms = config.linger_ms;
	session->stop_by = session->retry_at = KAFKA_NEVER;

	/* A user who changes bootstrap.servers means to use the cluster there, so forget the old id. */
	session->activation = (Activation){.token = activation->token,
									   .is_paused = activation->is_paused,
									   .is_forced = activation->is_forced,
									   .is_successor = activation->is_successor,
									   .bootstrap_servers = MemoryContextStrdup(context, servers)};
	if (activation->cluster_id && strcmp(activation->bootstrap_servers, servers) == 0)
		session->activation.cluster_id = MemoryContextStrdup(context, activation->cluster_id);

	config.lease.force = activation->is_forced;
	session->identity = producer->identity;
	session->is_gateway = setting_is_set(producer->settings, SETTING_SOURCE_URL);
	session->pulls_anew = activation->is_forced;

	/* A new gateway has none of what was published, and the source tells whether it may go on. */
	if (!session->is_gateway)
	{
		term_check_set(store->slot, TERM_CHECK_NEEDLESS, false);
		guard_against_clones(session, &config);
	}
	else if (term_check_read(store->slot).state != TERM_CHECK_RIVALLED || activation->is_paused)
		term_check_set(store->slot, TERM_CHECK_WITHDRAWN, false);
	session->link = link_open(producer);
	session->registry = registry_create(session->link, producer->number);
	session->publisher = publisher_create(&config, &host, store, session->link->client);

	Slot slot = slot_read(store->slot);

	/* The slot hears of no single round, so it doubts everything while rounds may begin. */
	session->in_doubt_below = Min(slot.in_doubt_below, slot.next_position);
	slot_set_doubt(store->slot, activation->is_paused ? session->in_doubt_below : MAX_POSITION);

	/* A stopped publisher still renews the lease, which keeps copies quiet during a pause. */
	if (activation->is_paused && session->in_doubt_below == 0)
		publisher_stop(session->publisher);
	return session;
}

/*
 * Discarding a pending message is truthful only if no round that may hold it is in doubt.  So the
 * publisher of a paused producer first recovers, if one is, and is stopped before it begins
 * another.
 */
static void
follow_doubt(Session *session, PublisherStep before)
{
	PublisherStep step = publisher_step(session->publisher);
	Slot *slot = session->store->slot;

	if (before == STEP_BETWEEN_ROUNDS && step_is_in_round(step))
		session->in_doubt_below = slot_read(slot).next_position;
	if (before == STEP_BETWEEN_ROUNDS || step != STEP_BETWEEN_ROUNDS)
		return;
	session->in_doubt_below = 0;
	if (session->activation.is_paused)
	{
		publisher_stop(session->publisher);
		slot_set_doubt(slot, 0);
	}
}

bool
session_adapt(Session *session, const Producer *producer, const Activation *activation)
{
	publisher_reconfigure_topics(session->publisher);
	return session->connection_hash == settings_connection_hash(producer->settings) &&
		   session->linger_ms == setting_int(producer->settings, SETTING_LINGER_MS) &&
		   memcmp(&session->identity, &producer->identity, UUID_LEN) == 0 &&
		   session->activation.token == activation->token &&
		   session->activation.is_paused == activation->is_paused;
}

void
session_stop(Session *session)
{
	session->stop_by = Min(session->stop_by, loop_now_us() + STOP_GRACE_US);
	publisher_stop(session->publisher);
}

void
session_close(Session *session)
{
	if (session->is_gateway && term_check_read(session->store->slot).state != TERM_CHECK_RIVALLED)
		term_check_set(session->store->slot, TERM_CHECK_WITHDRAWN, false);
	slot_set_doubt(session->store->slot, session->in_doubt_below);
	metrics_publish(session->store->slot, NULL, NULL);
	publisher_destroy(session->publisher);
	registry_destroy(session->registry);
	link_close(session->link);
	MemoryContextDelete(session->context);
}

static bool
pause_producer(Session *session, char *reason)
{
	workers_of(session->store->slot)->has_held_lease = false;
	session->activation.pause_reason = reason;
	save_activation(session);
	report_warning(reason);
	return false;
}

/*
 * Keeps a gateway's term check in step with its publisher.  False if the session must start over.
 * One that has lost the lease starts over too, after a while, and so takes over when its rival
 * stops.
 */
static bool
follow_term_check(Session *session, int64 now)
{
	const Slot *slot = session->store->slot;
	PublisherStep step = publisher_step(session->publisher);
	LeaseState lease = publisher_lease_state(session->publisher);
	TermCheckState state = term_check_read(slot).state;
	bool has_epoch = step != STEP_BACK_OFF && step != STEP_AWAIT_LEASE &&
					 step != STEP_AWAIT_PRODUCER && step != STEP_AWAIT_CURSOR &&
					 step != STEP_STOPPED;
	bool has_asked = state != TERM_CHECK_WITHDRAWN && state != TERM_CHECK_RIVALLED;

	session->pulls_anew &= state != TERM_CHECK_PASSED && state != TERM_CHECK_FAILED;
	if (lease == LEASE_LOST)
	{
		if (state != TERM_CHECK_RIVALLED)
			term_check_set(slot, TERM_CHECK_RIVALLED, false);
		session->retry_at = Min(session->retry_at, now + STANDBY_RECHECK_US);
	}
	else if (has_epoch != has_asked || (lease == LEASE_HELD && state == TERM_CHECK_RIVALLED))
		term_check_set(slot, has_epoch ? TERM_CHECK_ASKED : TERM_CHECK_WITHDRAWN,
					   session->pulls_anew);
	return state != TERM_CHECK_FAILED && now < session->retry_at;
}

/*
 * Stores what has been learned about the right to publish.  Returns false after pausing the
 * producer, if it must not publish here until a user calls resume().
 */
static bool
check_right_to_publish(Session *session)
{
	Activation *activation = &session->activation;
	const char *cluster_id = kafka_client_cluster_id(session->link->client);
	LeaseState lease = publisher_lease_state(session->publisher);

	if (lease == LEASE_LOST && !session->is_gateway)
		return pause_producer(session, PAUSED_FOR_RIVAL);
	if (lease == LEASE_REFUSED)
		return pause_producer(session, PAUSED_FOR_HISTORY);
	if (cluster_id && activation->cluster_id && strcmp(cluster_id, activation->cluster_id) != 0)
		return pause_producer(session, PAUSED_FOR_CLUSTER);

	if (cluster_id && activation->cluster_id == NULL)
	{
		activation->cluster_id = MemoryContextStrdup(session->context, cluster_id);
		save_activation(session);
	}
	if (lease == LEASE_HELD && activation->is_forced)
	{
		activation->is_forced = false;
		save_activation(session);
	}

	/* Recovery has written a receipt by then. */
	if (activation->is_successor && publisher_step(session->publisher) == STEP_BETWEEN_ROUNDS)
	{
		activation->is_successor = false;
		save_activation(session);
	}
	return true;
}

#ifdef KPRODUCER_TESTING
int crash_step = -1;
#endif

bool
session_poll(Session *session, int64 *deadline_us)
{
	Slot *slot = session->store->slot;
	Workers *workers = workers_of(slot);
	PublisherStep before = publisher_step(session->publisher);
	int64 now = loop_now_us();

	/*
	 * This needs no lock.  If a backend sets the flag just as it is cleared, the round that is
	 * planned below includes that backend's messages anyway.
	 */
	if (workers->hurry && before == STEP_BETWEEN_ROUNDS)
	{
		workers->hurry = false;
		publisher_hurry(session->publisher);
	}
	*deadline_us = publisher_poll(session->publisher, now);
	*deadline_us = Min(*deadline_us, session->stop_by);
	follow_doubt(session, before);
	metrics_publish(slot, session->link->client, publisher_producer(session->publisher));

#ifdef KPRODUCER_TESTING
	if ((int) publisher_step(session->publisher) == crash_step)
		kill(MyProcPid, SIGKILL);
#endif

	if (before == STEP_WRITE_RECEIPT)
		worker_wake(slot, WORKER_ACKNOWLEDGER);
	if (session->delivered > 0)
		workers_record_delivery(slot, session->delivered, GetCurrentTimestamp());
	session->delivered = 0;
	if (before == STEP_WRITE_RECEIPT || publisher_is_idle(session->publisher))
		worker_succeeded();

	if (session->is_gateway && !follow_term_check(session, now))
		return false;
	*deadline_us = Min(*deadline_us, session->retry_at);

	bool has_stopped =
		session->stop_by != KAFKA_NEVER && publisher_step(session->publisher) == STEP_STOPPED;

	return check_right_to_publish(session) && now < session->stop_by && !has_stopped;
}

void
session_wait(Session *session, int64 deadline_us)
{
	uint32 event = extension_wait_event("KproducerRelayKafka");

	if (publisher_is_idle(session->publisher))
		event = extension_wait_event("KproducerRelayIdle");
	else if (session->activation.is_paused)
		event = extension_wait_event("KproducerRelayPaused");
	link_wait(session->link, deadline_us, event);
}

const Publisher *
session_publisher(const Session *session)
{
	return session->activation.is_paused ? NULL : session->publisher;
}

bool
session_holds_lease(const Session *session)
{
	return publisher_lease_state(session->publisher) == LEASE_HELD;
}

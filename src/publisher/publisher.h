/*
 * Moves messages from a store to a Kafka producer, round by round.
 *
 * Nothing in this folder includes a server header or reads a clock, so the simulator runs the same
 * code that the relay does.
 */
#ifndef PUBLISHER_PUBLISHER_H
#define PUBLISHER_PUBLISHER_H

#include "kafka/producer/producer.h"
#include "format/store.h"
#include "publisher/lease.h"

#define LINGER_AUTO (-1)

typedef struct Publisher Publisher;

typedef struct PublisherConfig
{
	KafkaProducerConfig producer;
	LeaseConfig lease;
	int32_t linger_ms;
	int64_t round_bytes; /* a round takes no more transactions once it has this much */
} PublisherConfig;

typedef enum RegistryAnswer
{
	REGISTRY_KNOWN,
	REGISTRY_ASKING,	  /* for at most a second: try again after the next wait */
	REGISTRY_UNAVAILABLE, /* *reason says why; later calls ask again, with back-off */
	REGISTRY_REFUSED	  /* the message does not fit the registry's schema; *reason says how */
} RegistryAnswer;

typedef struct PublisherHost
{
	void *context;
	/* These two are called with the store's transaction open. */
	void (*topic_config)(void *context, Bytes topic, KafkaTopicConfig *config);
	RegistryAnswer (*schema_id)(void *context, Bytes topic, bool is_key, int64_t schema,
								int32_t *id, Bytes *body, const char **reason);
	/* Something that an operator should hear of, though publishing goes on. */
	void (*warn)(void *context, const char *message);
	/* Called after a round for its messages, grouped by when they were committed. */
	void (*delivered)(void *context, int64_t committed_us, int64_t count);
	/* From 0 for an idle machine to 1. */
	double (*machine_load)(int64_t now_us);
	/* Where the topic's refused records go, or NULL.  The store's transaction is open. */
	const char *(*dead_letter_topic)(void *context, Bytes topic);
} PublisherHost;

/* docs/architecture.md has a diagram. */
typedef enum PublisherStep
{
	/* Recovery */
	STEP_BACK_OFF,
	STEP_AWAIT_LEASE,
	STEP_AWAIT_PRODUCER, /* a new epoch, which ends the last Kafka transaction */
	STEP_AWAIT_CURSOR,
	/* A round */
	STEP_BETWEEN_ROUNDS,
	STEP_AWAIT_DURABLE_MESSAGES,
	STEP_READ,
	STEP_AWAIT_ACKS, /* this and the next only in a round that holds or releases */
	STEP_AWAIT_DURABLE_SEAL,
	STEP_AWAIT_COMMIT,
	STEP_WRITE_RECEIPT,
	/* Stopping */
	STEP_AWAIT_ABORT,
	STEP_STOPPED
} PublisherStep;

static inline bool
step_is_recovery(PublisherStep step)
{
	return step == STEP_BACK_OFF || step == STEP_AWAIT_LEASE || step == STEP_AWAIT_PRODUCER ||
		   step == STEP_AWAIT_CURSOR;
}

static inline bool
step_is_in_transaction(PublisherStep step)
{
	return step == STEP_READ || step == STEP_AWAIT_ACKS || step == STEP_AWAIT_DURABLE_SEAL ||
		   step == STEP_AWAIT_COMMIT;
}

static inline bool
step_is_in_round(PublisherStep step)
{
	return step == STEP_AWAIT_DURABLE_MESSAGES || step_is_in_transaction(step) ||
		   step == STEP_WRITE_RECEIPT;
}

/* Copies config and host.  The store and the client must outlive the publisher. */
extern Publisher *publisher_create(const PublisherConfig *config, const PublisherHost *host,
								   Store *store, KafkaClient *client);
extern void publisher_destroy(Publisher *publisher);

/*
 * Polls the client and takes at most one step, of bounded length, leaving the store committed.
 * Returns when to call again if no stream becomes ready and nothing is committed before then.
 */
extern int64_t publisher_poll(Publisher *publisher, int64_t now_us);

/* Ends or aborts the current round, so that it blocks no consumer, and goes to STEP_STOPPED. */
extern void publisher_stop(Publisher *publisher);

/* Lets the next round start without lingering. */
extern void publisher_hurry(Publisher *publisher);

/* Has topic_config asked again before the next round. */
extern void publisher_reconfigure_topics(Publisher *publisher);

extern PublisherStep publisher_step(const Publisher *publisher);
extern LeaseState publisher_lease_state(const Publisher *publisher);
extern KafkaProducer *publisher_producer(const Publisher *publisher);

/* Whether it found nothing to send when it last looked. */
extern bool publisher_is_idle(const Publisher *publisher);

/* Why publishing is being retried, or NULL. */
extern const char *publisher_problem(const Publisher *publisher);

/* Names the quota that slows publishing, or NULL. */
extern const char *publisher_quota(const Publisher *publisher);

#endif

/* The inside of a KafkaClient, for the files of this folder. */
#ifndef KAFKA_CLIENT_INTERNAL_H
#define KAFKA_CLIENT_INTERNAL_H

#include "kafka/client/metadata.h"

struct KafkaClient
{
	KafkaClientConfig config;
	KafkaTransport transport;
	KafkaAuthenticator authenticator;
	uint64_t random_state;

	/* A poll repeats its steps while any of them sets "progressed". */
	int64_t now; /* the time that the last poll was given */
	int64_t wake_at;
	bool progressed;
	bool unfinished; /* input is left to read */

	KafkaBroker **brokers;
	int broker_count;
	int broker_capacity;
	KafkaCoordinator *coordinators;
	KafkaRequest *requests; /* the pending ones */
	KafkaMetadata metadata;
	bool metadata_wanted;
	bool without_acks;

	int64_t throttled_until; /* the latest of any connection that was throttled; 0 if none was */
	char quota[KAFKA_TEXT_SIZE];

	int64_t clock_stopped_at; /* KAFKA_NEVER while kafka_cluster_clock() runs */
	int64_t clock_lag;		  /* for how long it has stood still in all */

	KafkaCall *calls;

	/* The producer sets these.  Each pass of a poll calls on_poll, so that it can queue requests.
	 */
	void (*on_poll)(void *owner);
	void *owner;
	char owner_problem[KAFKA_TEXT_SIZE]; /* what it is retrying, or empty */

	KafkaNetworkMetrics metrics_of_gone_brokers;
};

static inline void
kafka_wake_at(KafkaClient *client, int64_t time)
{
	client->wake_at = min64(client->wake_at, time);
}

/* Whether the time has come.  If not, there will be a poll when it does. */
static inline bool
kafka_is_due(KafkaClient *client, int64_t time)
{
	if (time > client->now)
		kafka_wake_at(client, time);
	return time <= client->now;
}

/* client.c */
extern uint64_t kafka_random(KafkaClient *client, uint64_t bound);
/* In microseconds: doubles with each earlier failure, and varies by a fifth either way. */
extern int64_t kafka_backoff(KafkaClient *client, int32_t first_ms, int32_t max_ms, int failures);
extern int64_t kafka_retry_backoff(KafkaClient *client, int failures);

/*
 * The time, less that in which the whole cluster was silent: the clock stops when metadata is
 * requested, and runs again once any broker answers anything.  delivery.timeout.ms is measured with
 * it, so that an outage of the cluster is waited out and not blamed on a partition.
 */
extern int64_t kafka_cluster_clock(const KafkaClient *client);
extern void kafka_cluster_clock_stop(KafkaClient *client);
extern void kafka_cluster_clock_resume(KafkaClient *client);

/* brokers.c */
extern void kafka_brokers_bootstrap(KafkaClient *client, const char *servers);
extern KafkaBroker *kafka_broker_by_id(const KafkaClient *client, int32_t id); /* a listed one */
extern KafkaBroker *kafka_broker_learn(KafkaClient *client, const KafkaEndpoint *endpoint);
extern void kafka_brokers_update(KafkaClient *client, const KafkaEndpoint *endpoints, int count);
extern void kafka_brokers_forget(KafkaClient *client, const KafkaConnection *keep, const char *why);
extern void kafka_brokers_close_idle(KafkaClient *client, int64_t since);
extern void kafka_brokers_sweep(KafkaClient *client);
extern void kafka_brokers_free(KafkaClient *client);
/* The control connection that is likeliest to get an answer soon.  It need not be open. */
extern KafkaConnection *kafka_any_connection(KafkaClient *client);

/* calls.c */
extern void kafka_calls_poll(KafkaClient *client);
/* The end of OffsetCommit and TxnOffsetCommit. */
extern void kafka_write_offset(WireWriter *writer, const char *topic, int32_t partition,
							   int64_t offset, const char *metadata, bool with_leader_epoch);
extern void kafka_write_offset_commit(WireWriter *writer, const char *group, const char *topic,
									  int32_t partition, int64_t offset, const char *metadata);

/* topic_creation.c.  The number of brokers serves where they cannot be asked for their default. */
extern void kafka_write_create_topic(WireWriter *writer, const KafkaClient *client,
									 const char *topic, KafkaNewTopic wanted, int brokers,
									 bool validate_only);
extern int kafka_read_offset_error(WireReader *reader);

/* metrics.c */
extern void kafka_add_network_metrics(KafkaNetworkMetrics *total, const KafkaBroker *broker);

#endif

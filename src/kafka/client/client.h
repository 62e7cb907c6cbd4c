/*
 * Connections to one cluster, its metadata, and the requests that need no producer.
 *
 * Calls only queue work.  All of it happens in kafka_client_poll().
 */
#ifndef KAFKA_CLIENT_CLIENT_H
#define KAFKA_CLIENT_CLIENT_H

#include "kafka/client/transport.h"

#define KAFKA_NEVER INT64_MAX

typedef struct KafkaClient KafkaClient;

typedef struct KafkaClientConfig
{
	const char *bootstrap_servers; /* "host:port,[::1]:port" */
	const char *client_id;
	const char *software_version;
	bool rebootstrap; /* metadata.recovery.strategy */
	int32_t rebootstrap_trigger_ms;
	int32_t metadata_max_age_ms;
	int32_t metadata_max_idle_ms;
	int32_t request_timeout_ms;
	int32_t retry_backoff_ms;
	int32_t retry_backoff_max_ms;
	int32_t reconnect_backoff_ms;
	int32_t reconnect_backoff_max_ms;
	int32_t connection_setup_timeout_ms;
	int32_t connection_setup_timeout_max_ms;
	int32_t connections_max_idle_ms;
	int32_t max_in_flight;
	uint64_t random_seed; /* for jitter and the sticky partitioner */
} KafkaClientConfig;

/* Copies all three arguments. */
extern KafkaClient *kafka_client_create(const KafkaClientConfig *config,
										const KafkaTransport *transport,
										const KafkaAuthenticator *authenticator);
extern void kafka_client_destroy(KafkaClient *client);

/*
 * Does all that can be done without waiting, for the producer too.  Returns when to call again if
 * no stream becomes ready first, or KAFKA_NEVER.  The clock is monotonic, in microseconds.
 */
extern int64_t kafka_client_poll(KafkaClient *client, int64_t now_us);

/* As the latest metadata has it; NULL before the first. */
extern const char *kafka_client_cluster_id(const KafkaClient *client);

/* What is being retried, in words for an operator; NULL again once it has cleared. */
extern const char *kafka_client_problem(const KafkaClient *client);

/* When the last pause that a broker asked for ends or ended; 0 if there never was one. */
extern int64_t kafka_client_throttled_until(const KafkaClient *client);

/* Names the quota if a broker has throttled this client in the last half minute; otherwise NULL. */
extern const char *kafka_client_quota(const KafkaClient *client);

/* One request in progress.  Disconnects and retriable errors are retried until it is freed. */
typedef struct KafkaCall KafkaCall;

typedef struct KafkaCallResult
{
	int16_t error;		 /* a KafkaError; 0 for success */
	const char *message; /* with an error */
	int64_t offset;		 /* fetched; -1 if the group has none */
	const char *metadata;
} KafkaCallResult;

/*
 * Offsets are committed for partition 0 of the topic, in a group without members.  A commit for a
 * missing topic ends with UNKNOWN_TOPIC_OR_PARTITION.
 */
extern KafkaCall *kafka_fetch_offset(KafkaClient *client, const char *group, const char *topic,
									 bool require_stable);
extern KafkaCall *kafka_commit_offset(KafkaClient *client, const char *group, const char *topic,
									  int64_t offset, const char *metadata);

typedef struct KafkaNewTopic
{
	int32_t partitions;	 /* -1 for the broker's default */
	int16_t replicas;	 /* likewise */
	const char *configs; /* lines of name=value, each ended by a newline */
} KafkaNewTopic;

#define KAFKA_ONE_PARTITION (&(KafkaNewTopic){1, -1, ""})

/* Looks the topic up and, only if it is absent, creates it. */
extern KafkaCall *kafka_ensure_topic(KafkaClient *client, const char *topic,
									 const KafkaNewTopic *wanted);

/* NULL while the call is in progress. */
extern const KafkaCallResult *kafka_call_result(const KafkaCall *call);
/* Whether a fetch that requires a stable offset was last told that a transaction has one pending.
 */
extern bool kafka_call_is_unstable(const KafkaCall *call);
extern void kafka_call_free(KafkaCall *call);

#endif

/* The client's life and its poll. */
#include "kafka/client/internal.h"

/* With a fast peer there is always more to do, but the caller has interrupts to check. */
#define MAX_PASSES_PER_POLL 64

/* Longer than the bursts between a quota's pauses. */
#define QUOTA_REPORT_US (30 * US_PER_SECOND)

static char *
copy_or_null(const char *string)
{
	return string ? host_strdup(string) : NULL;
}

KafkaClient *
kafka_client_create(const KafkaClientConfig *config, const KafkaTransport *transport,
					const KafkaAuthenticator *authenticator)
{
	KafkaClient *client = host_alloc_zero(sizeof(KafkaClient));

	client->config = *config;
	client->config.bootstrap_servers = NULL;
	client->config.client_id = copy_or_null(config->client_id);
	client->config.software_version = host_strdup(config->software_version);
	client->transport = *transport;
	if (authenticator)
		client->authenticator = *authenticator;
	client->authenticator.mechanism = copy_or_null(client->authenticator.mechanism);
	client->random_state = config->random_seed;
	client->clock_stopped_at = KAFKA_NEVER;
	client->metadata.expires_at = KAFKA_NEVER;
	kafka_brokers_bootstrap(client, config->bootstrap_servers);
	return client;
}

void
kafka_client_destroy(KafkaClient *client)
{
	while (client->requests)
		kafka_request_cancel(client->requests);
	while (client->calls)
		kafka_call_free(client->calls);
	kafka_brokers_free(client);
	kafka_coordinators_forget(client);
	host_free(client->metadata.topics);
	host_free(client->metadata.cluster_id);
	host_free((void *) client->config.client_id);
	host_free((void *) client->config.software_version);
	host_free((void *) client->authenticator.mechanism);
	host_free(client);
}

static void
each_connection(KafkaClient *client, void (*step)(KafkaConnection *connection))
{
	for (int i = 0; i < client->broker_count; i++)
		for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
		{
			KafkaConnection *connection = &client->brokers[i]->connections[traffic];

			if (connection->state != KAFKA_CONNECTION_CLOSED || connection->wanted)
				step(connection);
		}
}

int64_t
kafka_client_poll(KafkaClient *client, int64_t now_us)
{
	int passes = 0;

	client->now = now_us;
	client->unfinished = false;
	each_connection(client, kafka_connection_receive);
	do
	{
		client->progressed = false;
		client->wake_at = KAFKA_NEVER;
		kafka_brokers_sweep(client);
		kafka_calls_poll(client);
		if (client->on_poll)
			client->on_poll(client->owner);
		kafka_metadata_poll(client);
		kafka_creation_poll(client);
		kafka_requests_poll(client);
		each_connection(client, kafka_connection_transmit);
	} while (client->progressed && ++passes < MAX_PASSES_PER_POLL);
	each_connection(client, kafka_connection_schedule);
	return client->progressed || client->unfinished ? now_us : client->wake_at;
}

const char *
kafka_client_cluster_id(const KafkaClient *client)
{
	return client->metadata.cluster_id;
}

const char *
kafka_client_problem(const KafkaClient *client)
{
	const KafkaRequest *lookup = &client->metadata.request;
	/* A look-up that ended in an error is soon repeated. */
	bool lookup_fails = lookup->message[0] != '\0' &&
						(lookup->state == KAFKA_REQUEST_PENDING || lookup->error != KAFKA_NONE);
	const char *problem = client->owner_problem[0] != '\0' ? client->owner_problem : NULL;

	for (const KafkaRequest *request = client->requests; request; request = request->next)
		if (request != lookup && request->message[0] != '\0')
			return request->message;
	/* While no broker is known, every partition lacks a leader for that one reason. */
	if (lookup_fails && (problem == NULL || client->clock_stopped_at != KAFKA_NEVER))
		return lookup->message;
	return problem;
}

int64_t
kafka_client_throttled_until(const KafkaClient *client)
{
	return client->throttled_until;
}

const char *
kafka_client_quota(const KafkaClient *client)
{
	return client->throttled_until > 0 && client->now < client->throttled_until + QUOTA_REPORT_US
			   ? client->quota
			   : NULL;
}

/* SplitMix64: the same seed must give the same run on every platform. */
uint64_t
kafka_random(KafkaClient *client, uint64_t bound)
{
	uint64_t bits = client->random_state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return (bits ^ bits >> 31) % bound;
}

int64_t
kafka_backoff(KafkaClient *client, int32_t first_ms, int32_t max_ms, int failures)
{
	int64_t us = min64(max64(first_ms, 1) << min64(failures, 24), max64(max_ms, 1)) * US_PER_MS;

	return us / 100 * (80 + (int64_t) kafka_random(client, 41));
}

int64_t
kafka_retry_backoff(KafkaClient *client, int failures)
{
	return kafka_backoff(client, client->config.retry_backoff_ms,
						 client->config.retry_backoff_max_ms, failures);
}

int64_t
kafka_cluster_clock(const KafkaClient *client)
{
	return min64(client->now, client->clock_stopped_at) - client->clock_lag;
}

void
kafka_cluster_clock_stop(KafkaClient *client)
{
	client->clock_stopped_at = min64(client->clock_stopped_at, client->now);
}

void
kafka_cluster_clock_resume(KafkaClient *client)
{
	if (client->clock_stopped_at != KAFKA_NEVER)
		client->clock_lag += client->now - client->clock_stopped_at;
	client->clock_stopped_at = KAFKA_NEVER;
}

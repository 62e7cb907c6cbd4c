/* Routing and retrying of requests. */
#include "kafka/client/internal.h"

#define FIRST_CONCURRENT_BACKOFF_US 200
#define QUIET_CONCURRENT_ATTEMPTS 12

void
kafka_request_start(KafkaClient *client, KafkaRequest *request)
{
	KafkaRequest **link = &client->requests;

	host_assert(request->state != KAFKA_REQUEST_PENDING && request->in_flight == NULL);
	while (*link)
		link = &(*link)->next;
	*link = request;
	request->client = client;
	request->next = NULL;
	request->state = KAFKA_REQUEST_PENDING;
	request->message[0] = '\0';
	request->attempts = 0;
	request->retry_at = INT64_MIN;
	client->progressed = true;
}

static void
abandon_in_flight(KafkaRequest *request)
{
	if (request->in_flight)
		kafka_in_flight_abandon(request->in_flight);
	request->in_flight = NULL;
}

void
kafka_request_cancel(KafkaRequest *request)
{
	if (request->state == KAFKA_REQUEST_PENDING)
	{
		KafkaRequest **link = &request->client->requests;

		while (*link != request)
			link = &(*link)->next;
		*link = request->next;
		abandon_in_flight(request);
	}
	request->state = KAFKA_REQUEST_IDLE;
}

static void
finish(KafkaRequest *request, int error)
{
	kafka_request_cancel(request);
	request->state = KAFKA_REQUEST_DONE;
	request->error = error;
	request->client->progressed = true;
}

/* The markers of the last transaction usually take well under a millisecond. */
int64_t
kafka_concurrent_backoff(const KafkaClient *client, int attempts)
{
	return min64((int64_t) FIRST_CONCURRENT_BACKOFF_US << min64(attempts / 2, 16),
				 max64(client->config.retry_backoff_ms, 1) * US_PER_MS);
}

static void
retry_later(KafkaRequest *request, int error)
{
	KafkaClient *client = request->client;
	bool awaits_markers =
		error == KAFKA_CONCURRENT_TRANSACTIONS || error == KAFKA_UNSTABLE_OFFSET_COMMIT;

	if (error == KAFKA_NOT_COORDINATOR || error == KAFKA_COORDINATOR_NOT_AVAILABLE)
		kafka_coordinator_forget(request);
	if (awaits_markers && request->attempts < QUIET_CONCURRENT_ATTEMPTS)
		request->message[0] = '\0';
	request->retry_at =
		client->now + (awaits_markers ? kafka_concurrent_backoff(client, request->attempts)
									  : kafka_retry_backoff(client, request->attempts));
	if (request->attempts < INT16_MAX)
		request->attempts++;
}

static void
answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	KafkaRequest *request = owner;
	KafkaApi api = request->in_flight->api;
	bool is_lookup = api != request->type->api;

	request->connection = connection;
	request->detail = NULL_BYTES;

	int error = is_lookup ? kafka_coordinator_read_lookup(request, reader)
						  : request->type->read(request, reader);

	if (reader->failed)
		return;
	request->in_flight = NULL;
	if (error == KAFKA_NONE)
	{
		if (!is_lookup)
			finish(request, KAFKA_NONE);
		return;
	}
	kafka_format(request->message, "%s answered %s%s%s%s with %s", connection->broker->name,
				 kafka_apis[api].name, request->key ? " for \"" : "",
				 request->key ? request->key : "", request->key ? "\"" : "",
				 kafka_error_name(error));
	kafka_append_remote(request->message, request->detail);
	if (kafka_error_class(error) == KAFKA_CLASS_RETRIABLE && error != request->final_error &&
		!(api == KAFKA_API_CREATE_TOPICS && error == KAFKA_POLICY_VIOLATION))
		retry_later(request, error);
	else
		finish(request, error);
}

static void
lost(void *owner, KafkaConnection *connection)
{
	KafkaRequest *request = owner;
	bool may_have_arrived =
		request->in_flight->api == request->type->api && request->in_flight->written;

	request->in_flight = NULL;
	kafka_format(request->message, "%s", connection->error);
	kafka_coordinator_forget(request);
	kafka_metadata_want_brokers(request->client);
	if (request->never_resend && may_have_arrived)
		finish(request, KAFKA_NETWORK_EXCEPTION);
}

static void
send_on(KafkaRequest *request, KafkaConnection *connection, bool is_lookup)
{
	static const KafkaResponseHandler handler = {answered, lost};
	KafkaApi api = is_lookup ? KAFKA_API_FIND_COORDINATOR : request->type->api;
	int version = connection->versions[api];

	if (!is_lookup && request->max_version > 0 && version > request->max_version)
		version = request->max_version;
	if (version < (is_lookup ? 0 : request->min_version))
	{
		kafka_format(request->message, "%s does not support %s%s", connection->broker->name,
					 version < 0 ? "" : "a recent enough version of ", kafka_apis[api].name);
		finish(request, KAFKA_UNSUPPORTED_VERSION);
		return;
	}
	request->in_flight = kafka_connection_send(connection, api, version, &handler, request);
	if (is_lookup)
		kafka_coordinator_write_lookup(request, &request->in_flight->writer);
	else
		request->type->write(request, &request->in_flight->writer);
}

/* If the broker keeps us waiting, says so and has the metadata checked for a successor. */
static void
watch(KafkaRequest *request, KafkaConnection *connection)
{
	KafkaClient *client = request->client;
	int64_t since = kafka_connection_waiting_since(connection);
	bool slow = since != KAFKA_NEVER && kafka_is_due(client, since + KAFKA_SLOW_US);

	if (connection->failing)
		kafka_format(request->message, "%s", connection->error);
	else if (slow && request->message[0] == '\0')
		kafka_format(request->message, "%s is slow to answer", connection->broker->name);
	if (slow || connection->failing)
		kafka_metadata_want_brokers(client);
}

/* Moves a request that any broker can serve away from one that is silent. */
static void
move_if_silent(KafkaRequest *request)
{
	KafkaClient *client = request->client;
	KafkaInFlight *in_flight = request->in_flight;
	int64_t timeout_us = KAFKA_SLOW_US << min64(request->attempts, 5);

	if (!kafka_is_due(client, in_flight->queued_at + timeout_us))
		return;

	KafkaConnection *other = kafka_any_connection(client);

	if (other == NULL || other == in_flight->connection || !kafka_connection_acquire(other))
		return;
	abandon_in_flight(request);
	request->attempts++;
	client->progressed = true;
}

static KafkaBroker *
destination(KafkaRequest *request)
{
	if (request->type->route == KAFKA_TO_ANY_BROKER)
		return NULL;
	if (request->type->route == KAFKA_TO_BROKER)
		return kafka_broker_by_id(request->client, request->broker_id);
	return kafka_coordinator_known(request);
}

static void
advance(KafkaRequest *request)
{
	KafkaClient *client = request->client;
	KafkaRoute route = request->type->route;

	if (request->in_flight)
	{
		watch(request, request->in_flight->connection);
		if (route == KAFKA_TO_ANY_BROKER || request->in_flight->api != request->type->api)
			move_if_silent(request);
		return;
	}
	if (!client->metadata.answered && request != &client->metadata.request)
	{
		kafka_metadata_want_brokers(client);
		return;
	}
	if (!kafka_is_due(client, request->retry_at))
		return;

	KafkaBroker *broker = destination(request);
	bool to_coordinator = route != KAFKA_TO_ANY_BROKER && route != KAFKA_TO_BROKER;
	KafkaConnection *connection =
		broker ? &broker->connections[request->type->traffic] : kafka_any_connection(client);

	if (connection == NULL)
		kafka_format(request->message, "bootstrap.servers names no broker");
	else if (kafka_connection_acquire(connection))
	{
		send_on(request, connection, to_coordinator && broker == NULL);
		kafka_wake_at(client, client->now + KAFKA_SLOW_US);
	}
	else
	{
		watch(request, connection);
		/* Before the next attempt to connect, ask whether it still is the coordinator. */
		if (broker && to_coordinator && connection->state == KAFKA_CONNECTION_CLOSED)
		{
			kafka_coordinator_forget(request);
			request->retry_at = connection->reconnect_at;
		}
	}
}

void
kafka_requests_poll(KafkaClient *client)
{
	KafkaRequest *next;

	for (KafkaRequest *request = client->requests; request; request = next)
	{
		next = request->next;
		advance(request);
	}
}

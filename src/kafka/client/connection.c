/* The life of a connection: opening, timeouts, failure and back-off. */
#include <stdarg.h>

#include "kafka/client/internal.h"

/* A proxy or NAT may have forgotten a connection that was idle for this long. */
#define PING_AFTER_IDLE_US (5 * US_PER_SECOND)
#define PING_TIMEOUT_US (3 * US_PER_SECOND)
#define BOOTSTRAP_IDLE_US (2 * US_PER_SECOND)

static void
open_when_due(KafkaConnection *connection)
{
	KafkaClient *client = connection->client;
	KafkaBroker *broker = connection->broker;

	if (connection->state != KAFKA_CONNECTION_CLOSED ||
		(connection->failing && !kafka_is_due(client, connection->reconnect_at)))
		return;
	host_assert(connection->stream == NULL && connection->first == NULL);
	connection->stream =
		client->transport.open(client->transport.context, broker->host, broker->port);
	connection->state = KAFKA_CONNECTION_CONNECTING;
	connection->used = false;
	connection->opened_at = connection->active_at = client->now;
	connection->round_trip_us = 0;
	connection->throttled_until = client->now;
	connection->session_ends_at = KAFKA_NEVER;
	connection->setup_deadline =
		client->now + kafka_backoff(client, client->config.connection_setup_timeout_ms,
									client->config.connection_setup_timeout_max_ms,
									connection->failures);
	broker->metrics.connections_created++;
}

void
kafka_connection_close(KafkaConnection *connection)
{
	if (connection->state == KAFKA_CONNECTION_CLOSED)
		return;
	kafka_handshake_end(connection);
	connection->client->transport.close(connection->stream);
	connection->stream = NULL;
	connection->state = KAFKA_CONNECTION_CLOSED;
	connection->broker->metrics.connections_closed++;
	host_free(connection->input);
	connection->input = NULL;
	connection->input_len = connection->input_capacity = 0;
	kafka_in_flight_lose(connection);
	host_assert(connection->in_flight_count == 0 && connection->last == NULL);
	connection->client->progressed = true;
}

void
kafka_connection_fail(KafkaConnection *connection, const char *format, ...)
{
	KafkaClient *client = connection->client;
	bool was_idle = connection->state == KAFKA_CONNECTION_READY && connection->first == NULL &&
					connection->used;
	char reason[KAFKA_TEXT_SIZE];
	va_list arguments;

	if (connection->state == KAFKA_CONNECTION_CLOSED ||
		connection->state == KAFKA_CONNECTION_BROKEN)
		return;
	connection->state = KAFKA_CONNECTION_BROKEN;
	client->progressed = true;
	/* With acks=0, closing the connection is a broker's only way to say that it no longer leads. */
	if (client->without_acks && connection == &connection->broker->connections[KAFKA_TRAFFIC_DATA])
		client->metadata.expires_at = client->now;
	/* Brokers close idle connections as a matter of course. */
	if (was_idle)
		return;

	va_start(arguments, format);
	(void) vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	kafka_format(connection->error, "%s: %s", connection->broker->name, reason);
	connection->failing = true;
	connection->reconnect_at =
		client->now + kafka_backoff(client, client->config.reconnect_backoff_ms,
									client->config.reconnect_backoff_max_ms, connection->failures);
	if (connection->failures < INT16_MAX)
		connection->failures++;
}

/*
 * Sends ApiVersions just ahead of the real request.  A live broker answers that at once, so it can
 * have a short timeout, and a dead connection is noticed early.  Nothing waits for its answer.
 */
static void
ping(KafkaConnection *connection)
{
	KafkaInFlight *in_flight = kafka_connection_send(connection, KAFKA_API_VERSIONS, 0, NULL, NULL);

	in_flight->timeout_us = min64(in_flight->timeout_us, PING_TIMEOUT_US);
}

bool
kafka_connection_acquire(KafkaConnection *connection)
{
	KafkaClient *client = connection->client;

	/* Instead of authenticating again (KIP-368), drain the connection and replace it. */
	if (connection->state == KAFKA_CONNECTION_READY && connection->used &&
		client->now >= connection->session_ends_at)
	{
		if (connection->first)
			return false;
		kafka_connection_close(connection);
	}
	open_when_due(connection);
	if (connection->state != KAFKA_CONNECTION_READY || connection->unwritten ||
		!kafka_is_due(client, connection->throttled_until))
		return false;
	if (connection->first == NULL && client->now - connection->active_at >= PING_AFTER_IDLE_US)
		ping(connection);
	return true;
}

int64_t
kafka_connection_waiting_since(const KafkaConnection *connection)
{
	if (connection->state == KAFKA_CONNECTION_CONNECTING ||
		connection->state == KAFKA_CONNECTION_HANDSHAKING)
		return connection->opened_at;
	if (connection->state != KAFKA_CONNECTION_READY || connection->first == NULL)
		return KAFKA_NEVER;
	/* The broker turns to a request only after the one before, and after any throttling. */
	return max64(connection->first->queued_at,
				 max64(connection->active_at, connection->throttled_until));
}

bool
kafka_connection_is_slow(const KafkaConnection *connection)
{
	return kafka_connection_waiting_since(connection) <= connection->client->now - KAFKA_SLOW_US;
}

static int64_t
deadline(const KafkaConnection *connection)
{
	int32_t max_idle_ms = connection->client->config.connections_max_idle_ms;

	if (connection->state == KAFKA_CONNECTION_CLOSED ||
		connection->state == KAFKA_CONNECTION_BROKEN)
		return KAFKA_NEVER;
	if (connection->state != KAFKA_CONNECTION_READY)
		return connection->setup_deadline;
	if (connection->first)
		return kafka_connection_waiting_since(connection) + connection->first->timeout_us;
	if (connection->broker->id < 0)
		return connection->active_at + BOOTSTRAP_IDLE_US;
	if (max_idle_ms < 0)
		return KAFKA_NEVER;
	/* Even with a limit of zero, whoever asked for the connection gets to use it. */
	return max64(connection->active_at, connection->throttled_until) +
		   max64(max_idle_ms, 1) * US_PER_MS;
}

static void
time_out(KafkaConnection *connection)
{
	if (connection->state != KAFKA_CONNECTION_READY)
		kafka_connection_fail(
			connection, "%s within %lld ms",
			connection->sasl_waiting						   ? "no credentials"
			: connection->state == KAFKA_CONNECTION_CONNECTING ? "no connection"
															   : "no answer to the handshake",
			(long long) ((connection->setup_deadline - connection->opened_at) / US_PER_MS));
	else if (connection->first == NULL)
		kafka_connection_close(connection);
	else
	{
		int64_t silent_since = kafka_connection_waiting_since(connection);

		kafka_connection_fail(connection, "no answer to %s within %lld ms",
							  kafka_apis[connection->first->api].name,
							  (long long) (connection->first->timeout_us / US_PER_MS));
		kafka_brokers_close_idle(connection->client, silent_since);
	}
}

static void
continue_connecting(KafkaConnection *connection)
{
	const KafkaTransport *transport = &connection->client->transport;
	int result = transport->connect(connection->stream);

	if (result == KAFKA_IO_FAILED)
		kafka_connection_fail(connection, "%s", transport->error(connection->stream));
	else if (result != KAFKA_IO_AGAIN)
	{
		connection->state = KAFKA_CONNECTION_HANDSHAKING;
		kafka_handshake_begin(connection);
		/* A first read tells the transport that we wait for input. */
		kafka_in_flight_write(connection);
		kafka_in_flight_read(connection);
	}
}

void
kafka_connection_receive(KafkaConnection *connection)
{
	if (connection->state == KAFKA_CONNECTION_HANDSHAKING)
		kafka_handshake_resume(connection);
	kafka_in_flight_read(connection);
	if (connection->client->now >= deadline(connection))
		time_out(connection);
	if (connection->state == KAFKA_CONNECTION_BROKEN)
		kafka_connection_close(connection);
}

void
kafka_connection_transmit(KafkaConnection *connection)
{
	if (connection->wanted)
	{
		open_when_due(connection);
		connection->wanted = connection->state == KAFKA_CONNECTION_CLOSED;
	}
	if (connection->state == KAFKA_CONNECTION_CONNECTING)
		continue_connecting(connection);
	kafka_in_flight_write(connection);
	if (connection->state == KAFKA_CONNECTION_BROKEN)
		kafka_connection_close(connection);
}

void
kafka_connection_schedule(KafkaConnection *connection)
{
	kafka_wake_at(connection->client, deadline(connection));
}

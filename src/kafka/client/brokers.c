/* The brokers that the client knows, and which of them to ask. */
#include "base/address.h"
#include "kafka/client/internal.h"

#define MAX_PORT 65535
#define MAX_HOST_LEN 255
#define MAX_KNOWN_BROKERS 8192

static void
set_address(KafkaBroker *broker, Bytes host, int32_t port)
{
	char name[KAFKA_TEXT_SIZE];
	char address[KAFKA_TEXT_SIZE];

	host_free(broker->host);
	host_free(broker->name);
	broker->host = kafka_copy_string(host);
	broker->port = port;
	kafka_format(address, strchr(broker->host, ':') ? "[%s]:%d" : "%s:%d", broker->host, port);
	if (broker->id < 0)
		kafka_format(name, "bootstrap server %s", address);
	else
		kafka_format(name, "broker %d at %s", broker->id, address);
	broker->name = host_strdup(name);
}

static KafkaBroker *
add_broker(KafkaClient *client, const KafkaEndpoint *endpoint)
{
	KafkaBroker *broker = host_alloc_zero(sizeof(KafkaBroker));

	broker->id = endpoint->id;
	set_address(broker, endpoint->host, endpoint->port);
	for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
	{
		broker->connections[traffic].client = client;
		broker->connections[traffic].broker = broker;
	}
	client->brokers =
		kafka_grow(client->brokers, client->broker_count, &client->broker_capacity, sizeof(void *));
	client->brokers[client->broker_count++] = broker;
	return broker;
}

void
kafka_brokers_bootstrap(KafkaClient *client, const char *servers)
{
	for (ServerAddress server; address_next(&servers, KAFKA_DEFAULT_PORT, &server);)
		if (server.problem == NULL)
			add_broker(client,
					   &(KafkaEndpoint){-1 - client->broker_count, server.host, server.port});
}

static KafkaBroker *
find_broker(const KafkaClient *client, int32_t id)
{
	for (int i = 0; i < client->broker_count; i++)
		if (client->brokers[i]->id == id)
			return client->brokers[i];
	return NULL;
}

KafkaBroker *
kafka_broker_by_id(const KafkaClient *client, int32_t id)
{
	KafkaBroker *broker = find_broker(client, id);

	return broker && broker->listed ? broker : NULL;
}

static bool
is_plausible(const KafkaEndpoint *endpoint)
{
	if (endpoint->id < 0 || endpoint->port <= 0 || endpoint->port > MAX_PORT ||
		endpoint->host.len <= 0 || endpoint->host.len > MAX_HOST_LEN)
		return false;
	for (int32_t i = 0; i < endpoint->host.len; i++)
		if (endpoint->host.data[i] <= ' ' || endpoint->host.data[i] > '~')
			return false;
	return true;
}

KafkaBroker *
kafka_broker_learn(KafkaClient *client, const KafkaEndpoint *endpoint)
{
	KafkaBroker *broker = find_broker(client, endpoint->id);

	if (!is_plausible(endpoint) || (broker == NULL && client->broker_count >= MAX_KNOWN_BROKERS))
		return NULL;
	if (broker == NULL)
		broker = add_broker(client, endpoint);
	else if (broker->port != endpoint->port || kafka_compare_name(endpoint->host, broker->host))
	{
		for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
			kafka_connection_fail(&broker->connections[traffic], "it has moved to another address");
		set_address(broker, endpoint->host, endpoint->port);
	}
	broker->listed = true;
	return broker;
}

void
kafka_brokers_update(KafkaClient *client, const KafkaEndpoint *endpoints, int count)
{
	for (int i = 0; i < client->broker_count; i++)
		client->brokers[i]->listed = false;
	for (int i = 0; i < count; i++)
		kafka_broker_learn(client, &endpoints[i]);
}

void
kafka_brokers_forget(KafkaClient *client, const KafkaConnection *keep, const char *why)
{
	kafka_coordinators_forget(client);
	for (int i = 0; i < client->broker_count; i++)
	{
		KafkaBroker *broker = client->brokers[i];

		broker->listed = false;
		for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT && broker->id >= 0; traffic++)
			if (&broker->connections[traffic] != keep)
				kafka_connection_fail(&broker->connections[traffic], "%s", why);
	}
}

/* If a proxy has dropped one idle connection silently, it has probably dropped the others too. */
void
kafka_brokers_close_idle(KafkaClient *client, int64_t since)
{
	for (int i = 0; i < client->broker_count; i++)
		for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
		{
			KafkaConnection *connection = &client->brokers[i]->connections[traffic];

			if (connection->state == KAFKA_CONNECTION_READY && connection->first == NULL &&
				connection->active_at <= since)
				kafka_connection_close(connection);
		}
}

static void
free_broker(KafkaClient *client, KafkaBroker *broker)
{
	for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
		kafka_connection_close(&broker->connections[traffic]);
	kafka_add_network_metrics(&client->metrics_of_gone_brokers, broker);
	host_free(broker->host);
	host_free(broker->name);
	host_free(broker);
}

/* A broker that has left the cluster is kept until it has answered, or has gone silent. */
static bool
has_drained(KafkaBroker *broker)
{
	bool drained = true;

	for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
	{
		KafkaConnection *connection = &broker->connections[traffic];

		/* A slow Produce is the sender's to judge, since it knows whether the leader has changed.
		 */
		bool awaits_produce = connection->first && connection->first->api == KAFKA_API_PRODUCE &&
							  connection->first->handler;

		if (!awaits_produce && kafka_connection_is_slow(connection))
			kafka_connection_fail(connection, "it is silent, and has left the cluster");
		drained &= connection->state != KAFKA_CONNECTION_READY || connection->first == NULL;
	}
	return drained;
}

void
kafka_brokers_sweep(KafkaClient *client)
{
	for (int i = client->broker_count - 1; i >= 0; i--)
	{
		KafkaBroker *broker = client->brokers[i];

		if (broker->id >= 0 && !broker->listed && has_drained(broker))
		{
			client->brokers[i] = client->brokers[--client->broker_count];
			free_broker(client, broker);
		}
	}
}

void
kafka_brokers_free(KafkaClient *client)
{
	while (client->broker_count > 0)
		free_broker(client, client->brokers[--client->broker_count]);
	host_free(client->brokers);
}

/* Best first. */
typedef enum Preference
{
	PREFER_READY,
	PREFER_OPENING,
	PREFER_UNTRIED,
	PREFER_BOOTSTRAP_READY,
	PREFER_BOOTSTRAP_OPENING,
	PREFER_BOOTSTRAP_UNTRIED,
	PREFER_REOPENING,
	PREFER_FAILED,
	PREFER_SLOW
} Preference;

static Preference
preference_of(const KafkaBroker *broker)
{
	const KafkaConnection *connection = &broker->connections[KAFKA_TRAFFIC_CONTROL];
	bool bootstrap = broker->id < 0;

	if (kafka_connection_is_slow(connection))
		return PREFER_SLOW;
	if (connection->state == KAFKA_CONNECTION_READY)
		return bootstrap ? PREFER_BOOTSTRAP_READY : PREFER_READY;
	if (connection->state == KAFKA_CONNECTION_CONNECTING ||
		connection->state == KAFKA_CONNECTION_HANDSHAKING)
		return connection->failing ? PREFER_REOPENING
			   : bootstrap		   ? PREFER_BOOTSTRAP_OPENING
								   : PREFER_OPENING;
	if (connection->failing)
		return PREFER_FAILED;
	return bootstrap ? PREFER_BOOTSTRAP_UNTRIED : PREFER_UNTRIED;
}

/* Bootstrap addresses rank below brokers that may work, which is all that KIP-899 asks. */
KafkaConnection *
kafka_any_connection(KafkaClient *client)
{
	KafkaConnection *best = NULL;
	Preference best_preference = PREFER_SLOW;
	bool may_bootstrap = client->config.rebootstrap || !client->metadata.answered;
	int start = (int) kafka_random(client, (uint64_t) max64(client->broker_count, 1));

	for (int i = 0; i < client->broker_count; i++)
	{
		KafkaBroker *broker = client->brokers[(start + i) % client->broker_count];
		KafkaConnection *connection = &broker->connections[KAFKA_TRAFFIC_CONTROL];
		Preference preference = preference_of(broker);

		if (broker->id < 0 ? !may_bootstrap : !broker->listed)
			continue;
		if (best == NULL || preference < best_preference ||
			(preference == best_preference && preference >= PREFER_FAILED &&
			 connection->reconnect_at < best->reconnect_at))
		{
			best = connection;
			best_preference = preference;
		}
	}
	return best;
}

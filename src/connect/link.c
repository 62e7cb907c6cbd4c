#include "postgres.h"

#include "utils/memutils.h"

#include "connect/link.h"
#include "connect/link_transport.h"
#include "settings/address.h"

StaticAssertDecl(KAFKA_NEVER == LOOP_NEVER, "deadlines pass from the client to the loop");

static int32
int_setting(const Settings *settings, SettingId id)
{
	return (int32) setting_int(settings, id);
}

static Network
network_of(const Settings *settings)
{
	return (Network){
		.memory = CurrentMemoryContext,
		.loop = loop_create(),
		.dns_servers = setting_text(settings, SETTING_DNS_SERVERS),
		.address_family = setting_enum(settings, SETTING_BROKER_ADDRESS_FAMILY),
		.send_buffer_bytes = int_setting(settings, SETTING_SEND_BUFFER_BYTES),
		.receive_buffer_bytes = int_setting(settings, SETTING_RECEIVE_BUFFER_BYTES),
		.keepalive = setting_bool(settings, SETTING_SOCKET_KEEPALIVE_ENABLE),
	};
}

static KafkaClientConfig
client_config_of(const Settings *settings)
{
	char *error = "bootstrap.servers is not set";
	KafkaClientConfig config = {
		.bootstrap_servers = resolve_bootstrap_servers(settings, &error),
		.client_id = setting_text(settings, SETTING_CLIENT_ID),
		.software_version = KPRODUCER_VERSION,
		.rebootstrap = setting_enum(settings, SETTING_METADATA_RECOVERY_STRATEGY) != 0,
		.rebootstrap_trigger_ms =
			int_setting(settings, SETTING_METADATA_RECOVERY_REBOOTSTRAP_TRIGGER_MS),
		.metadata_max_age_ms = int_setting(settings, SETTING_METADATA_MAX_AGE_MS),
		.metadata_max_idle_ms = int_setting(settings, SETTING_METADATA_MAX_IDLE_MS),
		.request_timeout_ms = int_setting(settings, SETTING_REQUEST_TIMEOUT_MS),
		.retry_backoff_ms = int_setting(settings, SETTING_RETRY_BACKOFF_MS),
		.retry_backoff_max_ms = int_setting(settings, SETTING_RETRY_BACKOFF_MAX_MS),
		.reconnect_backoff_ms = int_setting(settings, SETTING_RECONNECT_BACKOFF_MS),
		.reconnect_backoff_max_ms = int_setting(settings, SETTING_RECONNECT_BACKOFF_MAX_MS),
		.connection_setup_timeout_ms =
			int_setting(settings, SETTING_SOCKET_CONNECTION_SETUP_TIMEOUT_MS),
		.connection_setup_timeout_max_ms =
			int_setting(settings, SETTING_SOCKET_CONNECTION_SETUP_TIMEOUT_MAX_MS),
		.connections_max_idle_ms = int_setting(settings, SETTING_CONNECTIONS_MAX_IDLE_MS),
		.max_in_flight = int_setting(settings, SETTING_MAX_IN_FLIGHT_REQUESTS_PER_CONNECTION),
	};

	if (config.bootstrap_servers == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg_internal("%s", error));
	if (!pg_strong_random(&config.random_seed, sizeof(config.random_seed)))
		elog(ERROR, "could not generate a random seed");
	return config;
}

Link *
link_open(const Producer *producer)
{
	/* Until the link is whole it belongs to the caller's context, so an error takes it along. */
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "kproducer link", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const Settings *settings = settings_copy(producer->settings);
	KafkaClientConfig config = client_config_of(settings);
	Link *link = palloc0(sizeof(Link));

	link->settings = settings;
	link->network = network_of(settings);
	link->http = http_create(&link->network);
	link->transport = transport_create(&link->network, settings);
	link->login = login_create(&link->network, link->http, settings, &link->authenticator);
	link->client = kafka_client_create(&config, &link->transport, &link->authenticator);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(memory, TopMemoryContext);
	return link;
}

void
link_close(Link *link)
{
	kafka_client_destroy(link->client);
	MemoryContextDelete(link->network.memory);
}

void
link_wait(Link *link, int64 deadline_us, uint32 wait_event)
{
	loop_wait(link->network.loop, deadline_us, wait_event);
	http_poll(link->http);
	if (link->login)
		login_poll(link->login);
}

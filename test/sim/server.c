/* A database server and its relay, which the launcher restarts whenever it ends. */
#include "sim/world.h"

#define RELAY_RESTART_US (100 * US_PER_MS)

static void
topic_config(void *context, Bytes topic, KafkaTopicConfig *config)
{
	*config = ((Server *) context)->world->topic_config;
}

static RegistryAnswer
schema_id(void *context, Bytes topic, bool is_key, int64_t schema, int32_t *id, Bytes *body,
		  const char **reason)
{
	*id = 7;
	*reason = "the registry is down";
	return ((Server *) context)->world->registry_down ? REGISTRY_UNAVAILABLE : REGISTRY_KNOWN;
}

static void
warn(void *context, const char *message)
{
	Server *server = context;

	trace(server->world, "%s warns: %s", server->name, message);
}

static void
delivered(void *context, int64_t committed_us, int64_t count)
{
}

static const char *
dead_letter_topic(void *context, Bytes topic)
{
	int number = ((Server *) context)->world->dead_letter_topic;

	return number >= 0 ? topic_names[number] : NULL;
}

static double
machine_load(int64_t now_us)
{
	return (double) (now_us / 1000000 % 2);
}

/* The relay's last poll runs to its end, but what it does after its death must stay unseen. */
static const Server *polling;
static KafkaTransport network;

static ssize_t
write_if_alive(void *stream, const struct iovec *parts, int count)
{
	return polling->store.died_at_lsn >= 0 ? KAFKA_IO_AGAIN : network.write(stream, parts, count);
}

static void
start_relay(Server *server)
{
	World *world = server->world;
	PublisherHost host = {server,	 topic_config, schema_id,		 warn,
						  delivered, machine_load, dead_letter_topic};
	PublisherConfig config = world->config;
	KafkaTransport transport = network = model_transport(&world->model);

	trace(world, "%s starts its relay", server->name);
	transport.write = write_if_alive;
	config.lease.server = server->name;
	config.lease.force = server->force;
	config.lease.is_successor = server->force;
	if (config.producer.guarantee == KAFKA_EXACTLY_ONCE)
	{
		config.lease.store = &server->store;
		config.lease.cursor_group = config.producer.offset_group;
	}
	server->force = false;
	world->client_config.random_seed = (uint64_t) draw(world, INT32_MAX);
	server->client = kafka_client_create(&world->client_config, &transport, NULL);
	store_init(&server->store, &server->db);
	server->publisher = publisher_create(&config, &host, &server->store, server->client);
}

void
server_kill_relay(Server *server)
{
	if (server->publisher == NULL)
		return;
	trace(server->world, "%s loses its relay in step %d", server->name,
		  publisher_step(server->publisher));
	publisher_destroy(server->publisher);
	kafka_client_destroy(server->client);
	server->publisher = NULL;
	server->wake_at = server->world->model.now + draw_duration(server->world, RELAY_RESTART_US);
}

void
server_crash(Server *server, int surviving_lsn)
{
	trace(server->world, "%s recovers to %d of %d, of which %d was durable", server->name,
		  surviving_lsn, server->db.lsn, server->db.durable_lsn);
	server_kill_relay(server);
	db_recover(&server->db, surviving_lsn, 1 + (uint64_t) draw(server->world, INT64_C(1) << 47));
	for (int i = 0; i < server->world->workload.transaction_count; i++)
		server->world->was_durable[i] |= server->db.tables.states[i] == ROW_COMMITTED;
}

Server *
server_create(World *world, const Database *copy_of)
{
	Server *server = host_alloc_zero(sizeof(Server));

	server->world = world;
	(void) snprintf(server->name, sizeof(server->name), "server%d", ++world->servers);
	if (copy_of)
		db_copy(&server->db, copy_of);
	else
	{
		db_init(&server->db, &world->workload);
		server_crash(server, 0);
	}
	return server;
}

void
server_destroy(Server *server)
{
	server_kill_relay(server);
	db_free(&server->db);
	host_free(server);
}

static void
note_step(Server *server, PublisherStep before)
{
	World *world = server->world;
	PublisherStep step = publisher_step(server->publisher);
	const char *problem = publisher_problem(server->publisher);
	int64_t timeout_us = world->config.producer.transaction_timeout_ms * US_PER_MS;

	if (!step_is_in_transaction(before) && before != STEP_WRITE_RECEIPT)
		server->round_began_at = world->model.now;
	else if (world->model.now - server->round_began_at > timeout_us / 2)
		world->may_split = true;
	if (step != before)
		trace(world, "%s step %d, lsn %d%s%s", server->name, step, server->db.lsn,
			  problem ? ": " : "", problem ? problem : "");
}

/* The operator stops the former primary for good, and resumes the new one by force. */
static void
settle_rivalry(Server *server)
{
	World *world = server->world;

	trace(world, "%s has lost the lease", server->name);
	server_kill_relay(server);
	server->force = server == world->primary;
	if (world->deposed)
	{
		server_kill_relay(world->deposed);
		world->deposed->frozen_until = KAFKA_NEVER;
	}
}

static void
die(Server *server)
{
	World *world = server->world;
	Database *db = &server->db;

	db_undo(db, server->store.died_at_lsn);
	if (has_hazard(world, HAZARD_SERVER_CRASHES) && one_in(world, 2))
		server_crash(server, db->durable_lsn + (int) draw(world, db->lsn - db->durable_lsn + 1));
	else
		server_kill_relay(server);
}

void
server_poll(Server *server)
{
	int64_t now = server->world->model.now;

	if (server->publisher == NULL && now < server->wake_at)
		return;
	if (server->publisher == NULL)
		start_relay(server);

	PublisherStep before = publisher_step(server->publisher);

	polling = server;
	server->store.began_at_lsn = server->db.lsn;
	server->wake_at = publisher_poll(server->publisher, now);
	note_step(server, before);
	if (server->store.died_at_lsn >= 0)
		die(server);
	else if (publisher_step(server->publisher) == STEP_STOPPED)
		server_kill_relay(server);
	else if (publisher_lease_state(server->publisher) == LEASE_LOST)
		settle_rivalry(server);
	else if (publisher_lease_state(server->publisher) == LEASE_REFUSED)
	{
		if (server == server->world->primary && !server->world->may_repeat)
			violation("%s has lost nothing, but is taken for a restored backup", server->name);
		settle_rivalry(server);
	}
}

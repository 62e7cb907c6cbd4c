/* Drawing a world from its seed, and running its clock. */
#include "sim/world.h"

#include <stdarg.h>

#define MAX_POLLS_AT_ONE_TIME 20000

void
trace(const World *world, const char *format, ...)
{
	va_list arguments;

	if (!world->tracing)
		return;
	printf("%12.6f ", (double) world->model.now / US_PER_SECOND);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

static void
draw_settings(World *world)
{
	static const int levels[] = {0, 1, 0, 9, 1};
	KafkaCodec codec = one_in(world, 8) ? (KafkaCodec) draw(world, 5) : KAFKA_CODEC_NONE;

	world->client_config = model_client_config(&world->model);
	world->client_config.request_timeout_ms = one_in(world, 2) ? 1500 : 4000;
	world->client_config.connection_setup_timeout_ms = 2000;
	world->client_config.connection_setup_timeout_max_ms = 4000;
	world->client_config.metadata_max_age_ms = one_in(world, 3) ? 2000 : 300000;
	world->client_config.max_in_flight = one_in(world, 4) ? 1 + (int) draw(world, 5) : 5;
	world->config = (PublisherConfig){
		.producer = {.guarantee = one_in(world, 5) ? KAFKA_AT_LEAST_ONCE : KAFKA_EXACTLY_ONCE,
					 .acks = -1,
					 .transactional_id = "id",
					 .offset_group = "cursor",
					 .offset_topic = CURSOR_TOPIC,
					 .max_request_size = one_in(world, 2) ? 4000 : 1 << 20},
		.lease = {.group = "lease", .topic = CURSOR_TOPIC}};
	world->config.producer.transaction_timeout_ms = one_in(world, 3) ? 4000 : 20000;
	world->config.producer.delivery_timeout_ms = one_in(world, 2) ? 1000 : 3000;
	world->config.producer.retries = one_in(world, 5) ? 2 : INT32_MAX;
	world->config.producer.buffer_memory = one_in(world, 3) ? 8192 : 1 << 20;
	world->config.linger_ms = one_in(world, 2) ? LINGER_AUTO : (int32_t) draw(world, 50);
	world->config.round_bytes = one_in(world, 3) ? 500 : 1 << 20;
	world->topic_config = (KafkaTopicConfig){.batch_size = 64 << draw(world, 7),
											 .codec = codec,
											 .compression_level = levels[codec],
											 .adaptive_partitioning = true};
}

static void
draw_cluster(World *world)
{
	Model *model = &world->model;

	model->release = (ModelRelease) draw(world, MODEL_RELEASE_COUNT);
	model->broker_count = 1 + (int) draw(world, MODEL_MAX_BROKERS);
	if (has_hazard(world, HAZARD_OFFLINE_PARTITIONS) && one_in(world, 2))
	{
		model->release = MODEL_KAFKA_4;
		model->broker_count = MODEL_MAX_BROKERS;
	}
	model->group_coordinator = (int) draw(world, model->broker_count);
	model->latency_us = 50 << draw(world, 9);
	model->marker_delay_us = 200 << draw(world, 8);
	model->choppy = one_in(world, 4);
	model->context = world;
	model->fault = fault_for_request;
	model->appended = check_appended;

	ModelTopic *plain = model_create_topic(model, topic_names[0], 1 + (int) draw(world, 4));
	ModelTopic *strict = model_create_topic(model, topic_names[1], 2);

	plain->has_one_replica = strict->has_one_replica = has_hazard(world, HAZARD_OFFLINE_PARTITIONS);
	strict->rejects_marked = has_hazard(world, HAZARD_REFUSALS);
	strict->hides_config = one_in(world, 2);
	if (strict->rejects_marked)
		strict->max_batch_size = 1000;
	if (!has_hazard(world, HAZARD_TOPIC_CHANGES))
		model_create_topic(model, topic_names[2], 2);
}

void
world_init(World *world, uint64_t seed, bool tracing)
{
	*world = (World){.tracing = tracing, .flush_at = KAFKA_NEVER};
	model_init(&world->model, MODEL_KAFKA_4, 1, seed * UINT64_C(0x9e3779b97f4a7c15));
	for (int hazard = 0; hazard < HAZARD_COUNT; hazard++)
		world->hazards |= (uint32_t) one_in(world, hazard < HAZARD_CURSOR_LOSS ? 2 : 12) << hazard;
	world->fault_per_mille = 10 << draw(world, 4);
	draw_cluster(world);
	draw_settings(world);
	world->dead_letter_topic = one_in(world, 3) ? (int) draw(world, TOPIC_COUNT) : -1;
	world->primary = server_create(world, NULL);
	trace(world, "release %d, %d brokers, guarantee %d, hazards %#x", world->model.release,
		  world->model.broker_count, world->config.producer.guarantee, world->hazards);
}

void
world_free(World *world)
{
	server_destroy(world->primary);
	if (world->deposed)
		server_destroy(world->deposed);
	model_free(&world->model);
}

void
world_flush_wal(World *world)
{
	Database *db = &world->primary->db;

	db->durable_lsn = db->lsn;
	world->flush_at = KAFKA_NEVER;
	for (int i = 0; i < world->workload.transaction_count; i++)
		world->was_durable[i] |= db->tables.states[i] == ROW_COMMITTED;
}

static void
run_wal_writer(World *world)
{
	const Database *db = &world->primary->db;
	int64_t now = world->model.now;

	if (now >= world->flush_at && now >= world->wal_stalled_until)
		world_flush_wal(world);
	if (world->flush_at == KAFKA_NEVER && db->durable_lsn < db->lsn)
		world->flush_at = now + draw_duration(world, 200 * US_PER_MS);
}

static int64_t
poll_server(World *world, Server *server, bool network_moved)
{
	if (server == NULL)
		return KAFKA_NEVER;
	if (world->model.now < server->frozen_until)
		return server->frozen_until;
	if (network_moved || world->model.now >= server->wake_at ||
		world->model.now == server->frozen_until)
		server_poll(server);
	return server->wake_at;
}

void
world_run(World *world, int64_t duration_us)
{
	Model *model = &world->model;
	int64_t limit = model->now + duration_us;
	bool network_moved = true;

	for (int polls = 0;; polls++)
	{
		int64_t next = min64(limit, poll_server(world, world->primary, network_moved));

		next = min64(next, poll_server(world, world->deposed, network_moved));
		run_wal_writer(world);
		if (model->now == limit)
			return;

		int64_t network_event = model_next_event(model);

		next = min64(next, max64(world->flush_at, world->wal_stalled_until));
		next = max64(min64(next, network_event), model->now);
		network_moved = network_event <= next;
		polls = next > model->now ? 0 : polls;
		if (polls > MAX_POLLS_AT_ONE_TIME)
			violation("the relay spins in step %d", publisher_step(world->primary->publisher));
		model_advance(model, next);
	}
}

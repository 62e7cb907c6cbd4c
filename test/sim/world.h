/*
 * The simulator: the real publisher, cursor and producer, between a modelled database and a
 * modelled cluster.  One seed decides the settings, the workload and every fault.
 */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "publisher/publisher.h"
#include "sim/database.h"

#define CURSOR_TOPIC "cursor"

/* A seed turns on some of these, since faults that always come together hide each other. */
typedef enum Hazard
{
	HAZARD_LOST_REQUESTS,
	HAZARD_LATE_REQUESTS,
	HAZARD_RETRIABLE_ERRORS,
	HAZARD_ANY_ERROR,
	HAZARD_MOVES,
	HAZARD_BROKER_FAILURES,
	HAZARD_OFFLINE_PARTITIONS,
	HAZARD_EXPIRY,
	HAZARD_REFUSALS,
	HAZARD_TOPIC_CHANGES,
	HAZARD_RELAY_DEATHS,
	HAZARD_SERVER_CRASHES,
	HAZARD_FAILOVER,
	HAZARD_SLOW_WAL,
	/* With these, the promise is only that nothing is skipped. */
	HAZARD_CURSOR_LOSS,
	HAZARD_ASYNCHRONOUS_FAILOVER,
	HAZARD_COUNT
} Hazard;

typedef struct Server
{
	struct World *world;
	Database db;
	char name[16];
	Store store;
	KafkaClient *client;
	Publisher *publisher; /* NULL while the relay is not running */
	int64_t wake_at;
	int64_t frozen_until;
	int64_t round_began_at;
	bool force;
} Server;

typedef struct World
{
	Model model;
	Workload workload;
	KafkaClientConfig client_config;
	PublisherConfig config;
	KafkaTopicConfig topic_config;
	int dead_letter_topic; /* of all others; -1 for none */
	uint32_t hazards;
	int fault_per_mille; /* of requests */
	bool tracing;

	Server *primary;
	Server *deposed; /* a former primary that was only frozen, or NULL */
	int servers;
	int64_t flush_at;
	int64_t wal_stalled_until;
	bool registry_down;
	bool was_durable[MAX_TRANSACTIONS];

	/* What limits the promises, once it has happened: */
	bool may_repeat;
	bool may_split;
	bool had_stragglers; /* a request outlived the producer id that it was sent under */

	int64_t faults;
} World;

static inline bool
has_hazard(const World *world, Hazard hazard)
{
	return world->hazards >> hazard & 1;
}

static inline int64_t
draw(World *world, int64_t bound)
{
	return model_random(&world->model, bound);
}

static inline bool
one_in(World *world, int64_t n)
{
	return draw(world, n) == 0;
}

/* From microseconds up to the limit, with every order of magnitude as likely. */
static inline int64_t
draw_duration(World *world, int64_t limit_us)
{
	return 1 + draw(world, 1 + (limit_us >> draw(world, 14)));
}

/* world.c */
extern void world_init(World *world, uint64_t seed, bool tracing);
extern void world_free(World *world);
extern void world_run(World *world, int64_t duration_us);
extern void world_flush_wal(World *world);
extern void trace(const World *world, const char *format, ...) KAFKA_PRINTF(2, 3);

/* server.c */
extern Server *server_create(World *world, const Database *copy_of);
extern void server_destroy(Server *server);
extern void server_kill_relay(Server *server);
extern void server_crash(Server *server, int surviving_lsn);
extern void server_poll(Server *server);

/* application.c */
extern void application_act(World *world);
extern void application_finish(World *world);
extern void operator_decide(World *world, bool may_discard);

/* faults.c */
extern void fault_for_request(void *context, KafkaApi api, int broker, ModelFault *fault);
extern void inject_fault(World *world);
extern void end_outages(World *world);
extern void end_refusals(World *world);

/* checks.c */
extern void check_appended(void *context, const ModelRecord *record);
/* The first committed message that is neither delivered nor held for good reason, or -1. */
extern int first_overdue_message(World *world);
extern bool has_open_records(World *world);
extern void check_logs(World *world);

#endif

/*
 * A Kafka cluster and its network, in memory and on a virtual clock.  It keeps the rules that
 * delivery rests on (sequences, epochs, transactions, offsets) and misbehaves on request.
 */
#ifndef TEST_MODEL_H
#define TEST_MODEL_H

#include "kafka/protocol/apis.h"
#include "kafka/protocol/errors.h"
#include "kafka/producer/producer.h"
#include "kafka/protocol/wire.h"

#define MODEL_MAX_BROKERS 3
#define MODEL_MAX_TOPICS 8
#define MODEL_MAX_GROUPS 4
#define MODEL_NAME_SIZE 64
#define MODEL_FIRST_PORT 9000
#define MODEL_WINDOW 5

typedef enum ModelRelease
{
	MODEL_KAFKA_2_8, /* transactions v1, unverified */
	MODEL_KAFKA_3_9, /* transactions v1 */
	MODEL_KAFKA_4,	 /* transactions v2 */
	MODEL_CLASSIC,	 /* another implementation, mostly on versions that are not flexible */
	MODEL_RELEASE_COUNT
} ModelRelease;

typedef enum ModelVisibility
{
	MODEL_OPEN,
	MODEL_COMMITTED,
	MODEL_ABORTED
} ModelVisibility;

typedef struct ModelRecord
{
	Bytes key;
	Bytes value;
	int64_t timestamp;
	int header_count;
	KafkaCodec codec;
	ModelVisibility visibility;
	int64_t transaction; /* a serial number; 0 outside one */
} ModelRecord;

typedef struct ModelBatch
{
	int64_t producer_id;
	int16_t epoch;
	int32_t sequence;
	bool transactional;
	KafkaCodec codec;
	int32_t count;
	ModelRecord *records;
	int64_t base_offset;
} ModelBatch;

typedef struct ModelWriter
{
	struct ModelWriter *next;
	int64_t producer_id;
	int16_t epoch;
	ModelBatch recent[MODEL_WINDOW]; /* newest first, without their records */
	int recent_count;
	int64_t wrote_at;
} ModelWriter;

typedef struct ModelPartition
{
	int leader;
	int former_leader;
	int32_t leader_epoch;
	int epoch_start; /* the log's length when that epoch began */
	bool enlisted;
	int last_markers; /* they have no place in this log, but move the stable offset */
	ModelWriter *writers;
	ModelRecord *log;
	int count;
	int capacity;
} ModelPartition;

typedef struct ModelTopic
{
	char name[MODEL_NAME_SIZE];
	bool exists;
	bool denied;
	bool has_one_replica; /* its partitions go offline with their brokers */
	int32_t id;
	int32_t max_batch_size;
	bool hides_config;
	bool rejects_marked; /* values that start with '!' are invalid */
	int partition_count;
	ModelPartition *partitions;
} ModelTopic;

typedef struct ModelOffset
{
	int64_t offset;
	char *metadata; /* NULL if there is none */
} ModelOffset;

typedef struct ModelGroup
{
	char name[MODEL_NAME_SIZE];
	ModelOffset committed;
	ModelOffset pending;
} ModelGroup;

typedef enum ModelPhase
{
	MODEL_EMPTY,
	MODEL_ONGOING,
	MODEL_PREPARE_COMMIT,
	MODEL_PREPARE_ABORT,
	MODEL_COMPLETE_COMMIT,
	MODEL_COMPLETE_ABORT
} ModelPhase;

/* There is one transactional id, whatever it is called. */
typedef struct ModelTransaction
{
	int64_t producer_id; /* -1 for none */
	int16_t epoch;
	ModelPhase phase;
	bool group_enlisted;
	int64_t serial;
	int64_t timeout_us;
	int64_t due_at; /* of its timeout or its markers */
} ModelTransaction;

/* What goes wrong with one request. */
typedef struct ModelFault
{
	int error;		   /* answered instead of acting, */
	bool acts_anyway;  /* or as well */
	bool lose_request; /* these two reset the connection, */
	bool lose_response;
	bool silently;	  /* or leave it hanging */
	int64_t delay_us; /* before the broker sees it; with lose_response, the reset comes first */
	int32_t throttle_ms;
	bool stale; /* metadata names former leaders */
} ModelFault;

typedef struct ModelLink ModelLink;

typedef struct Model
{
	int64_t now;
	uint64_t random_state;
	ModelRelease release;
	int broker_count;
	bool down[MODEL_MAX_BROKERS];
	bool frozen[MODEL_MAX_BROKERS];
	bool unlisted[MODEL_MAX_BROKERS];
	int transaction_coordinator;
	int group_coordinator;
	const char *cluster_id;
	bool auto_create;
	int64_t latency_us;
	int64_t marker_delay_us;
	bool choppy; /* moves few bytes at a time */

	ModelTopic topics[MODEL_MAX_TOPICS];
	ModelGroup groups[MODEL_MAX_GROUPS];
	ModelTransaction transaction;
	int64_t next_id;
	ModelLink *links;

	int dropped_markers;
	bool drops_group_marker; /* once */
	int requests[KAFKA_API_COUNT];
	int largest_request;
	int most_in_flight; /* on one connection */

	/* All optional. */
	void *context;
	void (*fault)(void *context, KafkaApi api, int broker, ModelFault *fault);
	void (*tamper)(void *context, WireWriter *frame);
	void (*appended)(void *context, const ModelRecord *record);
} Model;

/* model_cluster.c */
extern void model_init(Model *model, ModelRelease release, int brokers, uint64_t seed);
extern void model_free(Model *model);
extern int64_t model_random(Model *model, int64_t bound);
extern ModelTopic *model_find_topic(Model *model, Bytes name); /* NULL unless it exists */
extern ModelTopic *model_create_topic(Model *model, const char *name, int partitions);
extern void model_add_partitions(Model *model, ModelTopic *topic, int count);
extern void model_delete_topic(ModelTopic *topic);
extern void model_move_leader(ModelPartition *partition, int broker);
/* Gives all that a broker leads or coordinates to the next one, if that has a replica. */
extern void model_depose(Model *model, int broker);
/* Ends a broker's outage.  The partitions that went offline with it get a new leader epoch. */
extern void model_revive(Model *model, int broker);
extern ModelGroup *model_group(Model *model, Bytes name);
extern void model_set_offset(ModelOffset *target, int64_t offset, Bytes metadata);

/* model_network.c */
extern KafkaTransport model_transport(Model *model);
extern KafkaClientConfig model_client_config(const Model *model);
extern int64_t model_next_event(const Model *model);
/* Sets the clock, and serves the requests that have arrived by then. */
extern void model_advance(Model *model, int64_t now);
extern void model_cut_connections(Model *model, int broker, bool silently);
extern int model_open_connections(const Model *model);
/* Whether a request is still on its way from a connection that has been closed. */
extern bool model_has_stragglers(const Model *model);
extern void model_free_links(Model *model);

/* model_broker.c */
typedef struct ModelExchange
{
	Model *model;
	int broker;
	ModelFault fault;
	WireReader *in;
	WireWriter *out;
	bool unanswered; /* acks=0 */
	bool failed;
} ModelExchange;

extern void model_serve(ModelExchange *exchange, KafkaApi api);
extern void model_put_endpoint(WireWriter *out, int broker);

static inline bool
model_acts(const ModelExchange *exchange)
{
	return exchange->fault.error == KAFKA_NONE || exchange->fault.acts_anyway;
}

static inline int
model_answer(const ModelExchange *exchange, int error)
{
	return exchange->fault.error != KAFKA_NONE ? exchange->fault.error : error;
}

/* model_configs.c */
extern void model_serve_configs(ModelExchange *exchange);

/* model_log.c */
extern void model_serve_produce(ModelExchange *exchange);
extern void model_write_marker(Model *model, ModelPartition *partition, bool commit);
extern void model_expire_writers(ModelPartition *partition, int64_t idle_since);

/* model_offsets.c */
extern void model_serve_offsets(ModelExchange *exchange, KafkaApi api);
extern int model_stable_offset(const ModelPartition *partition);

/* model_records.c: aborts on a batch that a broker would call corrupt */
extern void model_decode_batch(Bytes wire, ModelBatch *batch);
extern void model_free_records(ModelRecord *records, int count);
extern _Noreturn void model_violation(const char *what);

/* model_coordinator.c */
extern void model_serve_coordinator(ModelExchange *exchange, KafkaApi api);

/* model_transaction.c */
extern int model_init_transactions(Model *model, int32_t timeout_ms);
extern int model_commit_transaction(Model *model, int64_t producer_id, int epoch, bool version_2);
extern int model_join_transaction(Model *model, int64_t producer_id, int epoch);
extern bool model_is_ongoing(const Model *model, int64_t producer_id, int epoch);
extern void model_advance_transaction(Model *model);

#endif

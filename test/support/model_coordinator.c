/* The requests that the modelled transaction and group coordinators answer. */
#include "support/model.h"

#define FIRST_V2_VERSION 5

typedef struct Identity
{
	int64_t id;
	int16_t epoch;
} Identity;

static Identity
get_identity(WireReader *in)
{
	Identity identity = {.id = wire_get_int64(in)};

	identity.epoch = wire_get_int16(in);
	return identity;
}

/* An error that keeps the request from having any effect. */
static int
obstacle(const ModelExchange *exchange, int coordinator)
{
	if (!model_acts(exchange))
		return exchange->fault.error;
	return exchange->broker == coordinator ? KAFKA_NONE : KAFKA_NOT_COORDINATOR;
}

static void
put_result(ModelExchange *exchange, int error, const Identity *identity)
{
	wire_put_int32(exchange->out, exchange->fault.throttle_ms);
	wire_put_int16(exchange->out, model_answer(exchange, error));
	if (identity)
	{
		wire_put_int64(exchange->out, identity->id);
		wire_put_int16(exchange->out, identity->epoch);
	}
	wire_put_end(exchange->out);
}

static void
serve_init(ModelExchange *exchange)
{
	Model *model = exchange->model;
	bool transactional = !bytes_is_null(wire_get_string(exchange->in));
	int32_t timeout_ms = wire_get_int32(exchange->in);
	int error = obstacle(exchange, model->transaction_coordinator);

	if (exchange->in->version >= 3)
		get_identity(exchange->in);
	if (!transactional)
	{
		put_result(exchange, KAFKA_NONE, &(Identity){model->next_id++, 0});
		return;
	}
	if (error == KAFKA_NONE)
		error = model_init_transactions(model, timeout_ms);
	put_result(exchange, error,
			   &(Identity){model->transaction.producer_id, model->transaction.epoch});
}

static int
join(ModelExchange *exchange)
{
	int error = obstacle(exchange, exchange->model->transaction_coordinator);

	wire_get_string(exchange->in);

	Identity identity = get_identity(exchange->in);

	return error ? error : model_join_transaction(exchange->model, identity.id, identity.epoch);
}

static void
serve_add_offsets(ModelExchange *exchange)
{
	int error = join(exchange);

	wire_get_string(exchange->in);
	exchange->model->transaction.group_enlisted |= error == KAFKA_NONE;
	put_result(exchange, error, NULL);
}

static int
enlist(ModelTopic *topic, int32_t index)
{
	if (topic == NULL || index >= topic->partition_count)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (topic->denied)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	topic->partitions[index].enlisted = true;
	return KAFKA_NONE;
}

static void
serve_add_partitions(ModelExchange *exchange)
{
	WireReader *in = exchange->in;
	WireWriter *out = exchange->out;
	int error = join(exchange);
	int32_t topics = wire_get_count(in, 1);

	wire_put_int32(out, exchange->fault.throttle_ms);
	wire_put_count(out, topics);
	for (; topics > 0; topics--)
	{
		char *name = kafka_copy_string(wire_get_string(in));
		ModelTopic *topic = model_find_topic(exchange->model, bytes_of_string(name));
		int32_t partitions = wire_get_count(in, 1);

		wire_put_string(out, name);
		wire_put_count(out, partitions);
		for (; partitions > 0; partitions--)
		{
			int32_t index = wire_get_int32(in);

			wire_put_int32(out, index);
			wire_put_int16(out, model_answer(exchange, error ? error : enlist(topic, index)));
			wire_put_end(out);
		}
		wire_get_end(in);
		wire_put_end(out);
		host_free(name);
	}
	wire_put_end(out);
}

static void
serve_end(ModelExchange *exchange)
{
	Model *model = exchange->model;
	bool version_2 = exchange->in->version >= FIRST_V2_VERSION;
	int error = obstacle(exchange, model->transaction_coordinator);

	wire_get_string(exchange->in);

	Identity identity = get_identity(exchange->in);

	if (!wire_get_int8(exchange->in))
		model_violation("the producer aborts by InitProducerId only");
	if (error == KAFKA_NONE)
		error = model_commit_transaction(model, identity.id, identity.epoch, version_2);
	identity.epoch = model->transaction.epoch;
	put_result(exchange, error, version_2 ? &identity : NULL);
}

/* Copies the one topic and partition from the request to the response; true if they exist. */
static bool
echo_partition(ModelExchange *exchange)
{
	wire_get_count(exchange->in, 1);

	char *name = kafka_copy_string(wire_get_string(exchange->in));
	bool exists = model_find_topic(exchange->model, bytes_of_string(name)) != NULL;

	wire_get_count(exchange->in, 1);
	wire_put_count(exchange->out, 1);
	wire_put_string(exchange->out, name);
	wire_put_count(exchange->out, 1);
	wire_put_int32(exchange->out, wire_get_int32(exchange->in));
	host_free(name);
	return exists;
}

static void
store_offset(ModelExchange *exchange, ModelOffset *target, bool has_epoch, int error)
{
	bool exists = echo_partition(exchange);
	int64_t offset = wire_get_int64(exchange->in);

	wire_get_raw(exchange->in, has_epoch ? 4 : 0);

	Bytes metadata = wire_get_string(exchange->in);

	wire_get_end(exchange->in);
	wire_get_end(exchange->in);
	if (error == KAFKA_NONE && !exists)
		error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (error == KAFKA_NONE)
		model_set_offset(target, offset, metadata);
	wire_put_int16(exchange->out, model_answer(exchange, error));
	for (int level = 0; level < 3; level++)
		wire_put_end(exchange->out);
}

static void
serve_transactional_offset(ModelExchange *exchange)
{
	Model *model = exchange->model;
	WireReader *in = exchange->in;
	int error = obstacle(exchange, model->group_coordinator);

	wire_get_string(in);

	ModelGroup *group = model_group(model, wire_get_string(in));
	Identity identity = get_identity(in);

	if (in->version >= 3)
	{
		wire_get_int32(in);
		wire_get_string(in);
		wire_get_string(in);
	}
	if (error == KAFKA_NONE && in->version >= FIRST_V2_VERSION)
		error = model_join_transaction(model, identity.id, identity.epoch);
	else if (error == KAFKA_NONE && !(model->transaction.group_enlisted &&
									  model_is_ongoing(model, identity.id, identity.epoch)))
		error = KAFKA_INVALID_PRODUCER_EPOCH;
	wire_put_int32(exchange->out, exchange->fault.throttle_ms);
	store_offset(exchange, &group->pending, in->version >= 2, error);
}

static void
serve_offset_commit(ModelExchange *exchange)
{
	WireReader *in = exchange->in;
	ModelGroup *group = model_group(exchange->model, wire_get_string(in));

	wire_get_int32(in);
	wire_get_string(in);
	if (in->version >= 7)
		wire_get_string(in);
	wire_get_raw(in, in->version <= 4 ? 8 : 0);
	wire_put_int32(exchange->out, exchange->fault.throttle_ms);
	store_offset(exchange, &group->committed, in->version >= 6,
				 obstacle(exchange, exchange->model->group_coordinator));
}

static void
serve_offset_fetch(ModelExchange *exchange)
{
	WireWriter *out = exchange->out;
	ModelGroup *group = model_group(exchange->model, wire_get_string(exchange->in));
	int error = model_answer(exchange, obstacle(exchange, exchange->model->group_coordinator));

	wire_put_int32(out, exchange->fault.throttle_ms);
	echo_partition(exchange);
	wire_get_end(exchange->in);

	bool unstable = wire_get_int8(exchange->in) && group->pending.metadata;
	bool found = group->committed.metadata && !unstable && error == KAFKA_NONE;

	wire_put_int64(out, found ? group->committed.offset : -1);
	wire_put_int32(out, -1);
	wire_put_string(out, found ? group->committed.metadata : "");
	wire_put_int16(out, unstable ? KAFKA_UNSTABLE_OFFSET_COMMIT : KAFKA_NONE);
	wire_put_end(out);
	wire_put_end(out);
	wire_put_int16(out, error);
	wire_put_end(out);
}

void
model_serve_coordinator(ModelExchange *exchange, KafkaApi api)
{
	static void (*const servers[KAFKA_API_COUNT])(ModelExchange *) = {
		[KAFKA_API_INIT_PRODUCER_ID] = serve_init,
		[KAFKA_API_ADD_OFFSETS_TO_TXN] = serve_add_offsets,
		[KAFKA_API_ADD_PARTITIONS_TO_TXN] = serve_add_partitions,
		[KAFKA_API_END_TXN] = serve_end,
		[KAFKA_API_TXN_OFFSET_COMMIT] = serve_transactional_offset,
		[KAFKA_API_OFFSET_COMMIT] = serve_offset_commit,
		[KAFKA_API_OFFSET_FETCH] = serve_offset_fetch};

	if (servers[api] == NULL)
		model_violation("a request that is not modelled");
	servers[api](exchange);
}

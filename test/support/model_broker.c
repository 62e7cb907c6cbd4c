/* What any modelled broker answers: versions, metadata, coordinators and new topics. */
#include "support/model.h"

static int
max_version(ModelRelease release, KafkaApi api)
{
	static const int16_t versions[MODEL_RELEASE_COUNT][KAFKA_API_COUNT] = {
		/* In the order of KafkaApi. */
		[MODEL_KAFKA_2_8] = {9, 11, 8, 7, 3, 1, 3, 7, 4, 3, 3, 3, 3, 2, 4, 6, 4},
		[MODEL_KAFKA_3_9] = {11, 12, 9, 9, 6, 1, 4, 7, 5, 5, 4, 4, 4, 2, 4, 9, 4},
		[MODEL_KAFKA_4] = {13, 13, 10, 10, 6, 1, 5, 7, 5, 5, 4, 5, 6, 2, 4, 11, 4},
		[MODEL_CLASSIC] = {7, 8, 4, 7, 2, 1, 2, 3, 1, 1, 1, 1, 2, 1, 2, 3, 2}};

	return versions[release][api];
}

static void
put_transaction_feature(WireWriter *out)
{
	WireWriter features = {.flexible = true};

	wire_put_count(&features, 1);
	wire_put_string(&features, "transaction.version");
	wire_put_int16(&features, 2);
	wire_put_int16(&features, 2);
	wire_put_end(&features);
	wire_put_uvarint(out, 2);
	wire_put_uvarint(out, 1);
	wire_put_uvarint(out, 8);
	wire_put_int64(out, 77);
	wire_put_uvarint(out, 2);
	wire_put_uvarint(out, (uint32_t) features.len);
	wire_put_raw(out, features.data, features.len);
	wire_writer_free(&features);
}

static void
serve_versions(ModelExchange *exchange)
{
	ModelRelease release = exchange->model->release;
	WireWriter *out = exchange->out;
	int error = KAFKA_NONE;

	if (out->version >= 3)
	{
		wire_get_string(exchange->in);
		wire_get_string(exchange->in);
	}
	if (out->version > max_version(release, KAFKA_API_VERSIONS))
	{
		error = KAFKA_UNSUPPORTED_VERSION;
		out->version = 0;
		out->flexible = false;
	}
	wire_put_int16(out, model_answer(exchange, error));
	wire_put_count(out, KAFKA_API_COUNT);
	for (int api = 0; api < KAFKA_API_COUNT; api++)
	{
		wire_put_int16(out, kafka_apis[api].key);
		wire_put_int16(out, 0);
		wire_put_int16(out, max_version(release, api));
		wire_put_end(out);
	}
	if (out->version >= 1)
		wire_put_int32(out, 0);
	if (out->flexible && release == MODEL_KAFKA_4)
		put_transaction_feature(out);
	else
		wire_put_end(out);
}

void
model_put_endpoint(WireWriter *out, int broker)
{
	wire_put_int32(out, broker);
	wire_put_string(out, "model");
	wire_put_int32(out, MODEL_FIRST_PORT + broker);
}

static void
put_partition(ModelExchange *exchange, const ModelPartition *partition, int index)
{
	WireWriter *out = exchange->out;
	bool stale = exchange->fault.stale && partition->leader_epoch > 0;
	int leader = stale ? partition->former_leader : partition->leader;

	if (leader >= 0 && exchange->model->unlisted[leader])
		leader = -1;
	wire_put_int16(out, leader < 0 ? KAFKA_LEADER_NOT_AVAILABLE : KAFKA_NONE);
	wire_put_int32(out, index);
	wire_put_int32(out, leader);
	if (out->version >= 7)
		wire_put_int32(out, partition->leader_epoch - stale);
	for (int list = 0; list < (out->version >= 5 ? 3 : 2); list++)
	{
		wire_put_count(out, 1);
		wire_put_int32(out, partition->leader);
	}
	wire_put_end(out);
}

static void
put_topic(ModelExchange *exchange, const char *name, bool may_create)
{
	WireWriter *out = exchange->out;
	ModelTopic *topic = model_find_topic(exchange->model, bytes_of_string(name));
	int error = model_answer(exchange, topic == NULL   ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
									   : topic->denied ? KAFKA_TOPIC_AUTHORIZATION_FAILED
													   : KAFKA_NONE);
	int partitions = topic && error == KAFKA_NONE ? topic->partition_count : 0;

	wire_put_int16(out, error);
	wire_put_string(out, name);
	if (out->version >= 10)
	{
		wire_put_int64(out, 0);
		wire_put_int64(out, partitions > 0 ? topic->id : 0);
	}
	wire_put_int8(out, false);
	wire_put_count(out, partitions);
	for (int i = 0; i < partitions; i++)
		put_partition(exchange, &topic->partitions[i], i);
	if (out->version >= 8)
		wire_put_int32(out, INT32_MIN);
	wire_put_end(out);
	if (topic == NULL && may_create && exchange->model->auto_create)
		model_create_topic(exchange->model, name, 1);
}

static void
put_cluster(const Model *model, WireWriter *out)
{
	int listed = 0;

	for (int broker = 0; broker < model->broker_count; broker++)
		listed += !model->unlisted[broker];
	wire_put_count(out, listed);
	for (int broker = 0; broker < model->broker_count; broker++)
		if (!model->unlisted[broker])
		{
			model_put_endpoint(out, broker);
			wire_put_string(out, NULL);
			wire_put_end(out);
		}
	wire_put_string(out, model->cluster_id);
	wire_put_int32(out, model->transaction_coordinator);
}

static void
serve_metadata(ModelExchange *exchange)
{
	WireReader *in = exchange->in;
	WireWriter *out = exchange->out;
	int count = wire_get_count(in, 1);
	char **names = host_alloc((size_t) (count + 1) * sizeof(char *));

	for (int i = 0; i < count; i++)
	{
		wire_get_raw(in, in->version >= 10 ? 16 : 0);
		names[i] = kafka_copy_string(wire_get_string(in));
		wire_get_end(in);
	}

	bool may_create = wire_get_int8(in);

	wire_get_raw(in, (in->version >= 8) + (in->version >= 8 && in->version <= 10));
	wire_put_int32(out, exchange->fault.throttle_ms);
	put_cluster(exchange->model, out);
	wire_put_count(out, count);
	for (int i = 0; i < count; i++)
	{
		put_topic(exchange, names[i], may_create);
		host_free(names[i]);
	}
	host_free(names);
	if (out->version >= 8 && out->version <= 10)
		wire_put_int32(out, INT32_MIN);
	if (out->version >= 13)
		wire_put_int16(out, exchange->fault.error == KAFKA_REBOOTSTRAP_REQUIRED
								? KAFKA_REBOOTSTRAP_REQUIRED
								: KAFKA_NONE);
	wire_put_end(out);
}

static void
serve_find_coordinator(ModelExchange *exchange)
{
	Model *model = exchange->model;

	wire_get_string(exchange->in);

	int broker =
		wire_get_int8(exchange->in) ? model->transaction_coordinator : model->group_coordinator;
	int error = model->unlisted[broker] ? KAFKA_COORDINATOR_NOT_AVAILABLE : KAFKA_NONE;

	wire_put_int32(exchange->out, exchange->fault.throttle_ms);
	wire_put_int16(exchange->out, model_answer(exchange, error));
	wire_put_string(exchange->out, NULL);
	model_put_endpoint(exchange->out, broker);
	wire_put_end(exchange->out);
}

static void
serve_create_topic(ModelExchange *exchange)
{
	WireReader *in = exchange->in;

	wire_get_count(in, 1);

	char *name = kafka_copy_string(wire_get_string(in));
	int32_t partitions = wire_get_int32(in);
	bool exists = model_find_topic(exchange->model, bytes_of_string(name)) != NULL;

	wire_get_int16(in);
	wire_get_count(in, 1);
	wire_get_count(in, 1);
	wire_get_end(in);
	wire_get_raw(in, 5);
	if (!exists && model_acts(exchange))
		model_create_topic(exchange->model, name, partitions);
	wire_put_int32(exchange->out, exchange->fault.throttle_ms);
	wire_put_count(exchange->out, 1);
	wire_put_string(exchange->out, name);
	wire_put_int16(exchange->out,
				   model_answer(exchange, exists ? KAFKA_TOPIC_ALREADY_EXISTS : KAFKA_NONE));
	wire_put_string(exchange->out, NULL);
	host_free(name);
}

/* Accepts anybody, for a session of five seconds. */
static void
serve_sasl(ModelExchange *exchange, KafkaApi api)
{
	WireWriter *out = exchange->out;

	wire_put_int16(out, exchange->fault.error);
	if (api == KAFKA_API_SASL_HANDSHAKE)
	{
		wire_get_string(exchange->in);
		wire_put_count(out, 1);
		wire_put_string(out, "PLAIN");
		return;
	}
	wire_get_bytes(exchange->in);
	wire_put_string(out, exchange->fault.error ? "wrong password" : NULL);
	wire_put_bytes(out, bytes_of_string(""));
	if (out->version >= 1)
		wire_put_int64(out, 5000);
	wire_put_end(out);
}

void
model_serve(ModelExchange *exchange, KafkaApi api)
{
	switch (api)
	{
		case KAFKA_API_VERSIONS:
			serve_versions(exchange);
			break;
		case KAFKA_API_METADATA:
			serve_metadata(exchange);
			break;
		case KAFKA_API_FIND_COORDINATOR:
			serve_find_coordinator(exchange);
			break;
		case KAFKA_API_CREATE_TOPICS:
			serve_create_topic(exchange);
			break;
		case KAFKA_API_SASL_HANDSHAKE:
		case KAFKA_API_SASL_AUTHENTICATE:
			serve_sasl(exchange, api);
			break;
		case KAFKA_API_DESCRIBE_CONFIGS:
			model_serve_configs(exchange);
			break;
		case KAFKA_API_LIST_OFFSETS:
		case KAFKA_API_OFFSET_FOR_LEADER_EPOCH:
			model_serve_offsets(exchange, api);
			break;
		case KAFKA_API_PRODUCE:
			model_serve_produce(exchange);
			break;
		default:
			model_serve_coordinator(exchange, api);
	}
}

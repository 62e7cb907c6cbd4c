/* A modelled leader: ListOffsets for the last stable offset, and OffsetForLeaderEpoch. */
#include "support/model.h"

int
model_stable_offset(const ModelPartition *partition)
{
	int offset = 0;

	while (offset < partition->count && partition->log[offset].visibility != MODEL_OPEN)
		offset++;
	return offset == partition->count ? offset + partition->last_markers : offset;
}

static int
check_leader(const ModelExchange *exchange, const ModelTopic *topic, int32_t index, int32_t epoch)
{
	if (topic == NULL || index >= topic->partition_count)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (topic->denied)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;

	const ModelPartition *partition = &topic->partitions[index];

	if (epoch >= 0 && epoch != partition->leader_epoch)
		return epoch < partition->leader_epoch ? KAFKA_FENCED_LEADER_EPOCH
											   : KAFKA_UNKNOWN_LEADER_EPOCH;
	return partition->leader == exchange->broker ? KAFKA_NONE : KAFKA_NOT_LEADER_OR_FOLLOWER;
}

static void
serve_partition(ModelExchange *exchange, KafkaApi api, const ModelTopic *topic)
{
	WireReader *in = exchange->in;
	WireWriter *out = exchange->out;
	int32_t index = wire_get_int32(in);
	int32_t epoch = api != KAFKA_API_LIST_OFFSETS || in->version >= 4 ? wire_get_int32(in) : -1;
	int error = model_answer(exchange, check_leader(exchange, topic, index, epoch));
	const ModelPartition *partition = error == KAFKA_NONE ? &topic->partitions[index] : NULL;

	if (api == KAFKA_API_LIST_OFFSETS)
	{
		if (wire_get_int64(in) != -1)
			model_violation("only the latest offset is modelled");
		wire_put_int32(out, index);
		wire_put_int16(out, error);
		wire_put_int64(out, -1);
		wire_put_int64(out, partition ? model_stable_offset(partition) : -1);
		if (out->version >= 4)
			wire_put_int32(out, epoch);
	}
	else
	{
		if (wire_get_int32(in) != epoch - 1)
			model_violation("only the end of the previous epoch is modelled");
		wire_put_int16(out, error);
		wire_put_int32(out, index);
		wire_put_int32(out, epoch - 1);
		wire_put_int64(out, partition ? partition->epoch_start : -1);
	}
	wire_get_end(in);
	wire_put_end(out);
}

void
model_serve_offsets(ModelExchange *exchange, KafkaApi api)
{
	WireReader *in = exchange->in;
	WireWriter *out = exchange->out;

	wire_get_int32(in);
	if (api == KAFKA_API_LIST_OFFSETS && wire_get_int8(in) != 1)
		model_violation("only read_committed is modelled");

	int32_t topics = wire_get_count(in, 1);

	wire_put_int32(out, exchange->fault.throttle_ms);
	wire_put_count(out, topics);
	for (; topics > 0; topics--)
	{
		char *name = kafka_copy_string(wire_get_string(in));
		const ModelTopic *topic = model_find_topic(exchange->model, bytes_of_string(name));
		int32_t partitions = wire_get_count(in, 1);

		wire_put_string(out, name);
		wire_put_count(out, partitions);
		for (; partitions > 0; partitions--)
			serve_partition(exchange, api, topic);
		wire_get_end(in);
		wire_put_end(out);
		host_free(name);
	}
	wire_put_end(out);
}

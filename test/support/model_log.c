/* A modelled leader: Produce, with the checks of epochs and sequences. */
#include "support/model.h"

#define FIRST_V2_PRODUCE 12

static ModelWriter *
find_writer(ModelPartition *partition, int64_t producer_id)
{
	ModelWriter *writer = partition->writers;

	while (writer && writer->producer_id != producer_id)
		writer = writer->next;
	return writer;
}

static ModelWriter *
note_epoch(Model *model, ModelPartition *partition, int64_t producer_id, int16_t epoch)
{
	ModelWriter *writer = find_writer(partition, producer_id);

	if (writer == NULL)
	{
		writer = host_alloc(sizeof(ModelWriter));
		*writer = (ModelWriter){.next = partition->writers, .producer_id = producer_id};
		partition->writers = writer;
	}
	if (writer->epoch != epoch)
		writer->recent_count = 0;
	writer->epoch = epoch;
	writer->wrote_at = model->now;
	return writer;
}

void
model_expire_writers(ModelPartition *partition, int64_t idle_since)
{
	for (ModelWriter **link = &partition->writers; *link;)
	{
		ModelWriter *writer = *link;

		if (writer->wrote_at >= idle_since)
			link = &writer->next;
		else
		{
			*link = writer->next;
			host_free(writer);
		}
	}
}

void
model_write_marker(Model *model, ModelPartition *partition, bool commit)
{
	note_epoch(model, partition, model->transaction.producer_id, model->transaction.epoch);
	partition->enlisted = false;
	partition->last_markers++;
	for (int i = 0; i < partition->count; i++)
		if (partition->log[i].visibility == MODEL_OPEN)
			partition->log[i].visibility = commit ? MODEL_COMMITTED : MODEL_ABORTED;
}

/* Sets the base offset if the batch is a repeat.  A writer that is unknown may start anywhere. */
static int
check_sequence(ModelPartition *partition, ModelBatch *batch)
{
	const ModelWriter *writer = find_writer(partition, batch->producer_id);
	int64_t expected = 0;

	if (writer == NULL)
		return KAFKA_NONE;
	if (batch->epoch < writer->epoch)
		return KAFKA_INVALID_PRODUCER_EPOCH;
	for (int i = 0; batch->epoch == writer->epoch && i < writer->recent_count; i++)
		if (writer->recent[i].sequence == batch->sequence &&
			writer->recent[i].count == batch->count)
		{
			batch->base_offset = writer->recent[i].base_offset;
			return KAFKA_NONE;
		}
	if (batch->epoch == writer->epoch && writer->recent_count > 0)
		expected = ((int64_t) writer->recent[0].sequence + writer->recent[0].count) % (1LL << 31);
	return batch->sequence == expected ? KAFKA_NONE : KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
}

static int
check_transaction(ModelExchange *exchange, ModelPartition *partition, const ModelBatch *batch)
{
	Model *model = exchange->model;

	if (exchange->in->version >= FIRST_V2_PRODUCE)
	{
		int error = model_join_transaction(model, batch->producer_id, batch->epoch);

		partition->enlisted |= error == KAFKA_NONE;
		return error == KAFKA_PRODUCER_FENCED ? KAFKA_INVALID_PRODUCER_EPOCH : error;
	}
	/* A coordinator enlists by name, so its marker reaches a topic that was created again. */
	if (model->release == MODEL_KAFKA_2_8)
		partition->enlisted |= model_is_ongoing(model, batch->producer_id, batch->epoch);
	if (model->release == MODEL_KAFKA_2_8 ||
		(partition->enlisted && model_is_ongoing(model, batch->producer_id, batch->epoch)))
		return KAFKA_NONE;
	return KAFKA_INVALID_TXN_STATE;
}

static void
append(Model *model, ModelPartition *partition, ModelBatch *batch)
{
	batch->base_offset = partition->count;
	partition->last_markers = 0;
	for (int32_t i = 0; i < batch->count; i++)
	{
		ModelRecord *record = &batch->records[i];

		record->visibility = batch->transactional ? MODEL_OPEN : MODEL_COMMITTED;
		record->transaction = batch->transactional ? model->transaction.serial : 0;
		partition->log =
			kafka_grow(partition->log, partition->count, &partition->capacity, sizeof(ModelRecord));
		partition->log[partition->count++] = *record;
		if (model->appended)
			model->appended(model->context, record);
		record->key = record->value = NULL_BYTES;
	}
	if (batch->producer_id < 0)
		return;

	ModelWriter *writer = note_epoch(model, partition, batch->producer_id, batch->epoch);

	memmove(&writer->recent[1], &writer->recent[0], (MODEL_WINDOW - 1) * sizeof(ModelBatch));
	writer->recent[0] = *batch;
	writer->recent_count += writer->recent_count < MODEL_WINDOW;
}

static int
count_marked(const ModelBatch *batch)
{
	int count = 0;

	for (int32_t i = 0; i < batch->count; i++)
		count += batch->records[i].value.len > 0 && batch->records[i].value.data[0] == '!';
	return count;
}

static int
produce(ModelExchange *exchange, ModelTopic *topic, int32_t index, int32_t size, ModelBatch *batch)
{
	if (topic == NULL || index >= topic->partition_count)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;

	ModelPartition *partition = &topic->partitions[index];
	int error = KAFKA_NONE;

	if (topic->denied)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	if (partition->leader != exchange->broker)
		return KAFKA_NOT_LEADER_OR_FOLLOWER;
	if (batch->transactional)
		error = check_transaction(exchange, partition, batch);
	if (error != KAFKA_NONE)
		return error;
	if (size > topic->max_batch_size)
		return KAFKA_MESSAGE_TOO_LARGE;
	if (topic->rejects_marked && count_marked(batch) > 0)
		return KAFKA_INVALID_RECORD;
	error = check_sequence(partition, batch);
	if (error == KAFKA_NONE && batch->base_offset < 0)
		append(exchange->model, partition, batch);
	return error;
}

static void
put_record_errors(WireWriter *out, const ModelBatch *batch, int error)
{
	wire_put_count(out, error == KAFKA_INVALID_RECORD ? count_marked(batch) : 0);
	for (int32_t i = 0; error == KAFKA_INVALID_RECORD && i < batch->count; i++)
		if (batch->records[i].value.len > 0 && batch->records[i].value.data[0] == '!')
		{
			wire_put_int32(out, i);
			wire_put_string(out, "it is marked");
			wire_put_end(out);
		}
	wire_put_string(out, error != KAFKA_NONE ? "so the model says" : NULL);
}

/* Returns the broker that it pointed the client to, or -1. */
static int
serve_partition(ModelExchange *exchange, ModelTopic *topic)
{
	WireWriter *out = exchange->out;
	int32_t index = wire_get_int32(exchange->in);
	Bytes wire = wire_get_bytes(exchange->in);
	ModelBatch batch;

	wire_get_end(exchange->in);
	model_decode_batch(wire, &batch);
	batch.base_offset = -1;

	int found = model_acts(exchange) ? produce(exchange, topic, index, wire.len, &batch) : 0;
	int error = model_answer(exchange, found);

	exchange->failed |= error != KAFKA_NONE;
	wire_put_int32(out, index);
	wire_put_int16(out, error);
	wire_put_int64(out, batch.base_offset);
	wire_put_int64(out, -1);
	wire_put_int64(out, 0);
	if (out->version >= 8)
		put_record_errors(out, &batch, error);
	model_free_records(batch.records, batch.count);
	if (found != KAFKA_NOT_LEADER_OR_FOLLOWER || out->version < 10)
	{
		wire_put_end(out);
		return -1;
	}
	wire_put_raw(out, "\1\0\11", 3);
	wire_put_int32(out, topic->partitions[index].leader);
	wire_put_int32(out, topic->partitions[index].leader_epoch);
	wire_put_end(out);
	return topic->partitions[index].leader;
}

static void
put_new_endpoint(WireWriter *out, int broker)
{
	WireWriter endpoints = {.flexible = true};

	wire_put_count(&endpoints, 1);
	model_put_endpoint(&endpoints, broker);
	wire_put_string(&endpoints, NULL);
	wire_put_end(&endpoints);
	wire_put_raw(out, "\1\0", 2);
	wire_put_uvarint(out, (uint32_t) endpoints.len);
	wire_put_raw(out, endpoints.data, endpoints.len);
	wire_writer_free(&endpoints);
}

void
model_serve_produce(ModelExchange *exchange)
{
	WireReader *in = exchange->in;
	WireWriter *out = exchange->out;
	int new_leader = -1;

	wire_get_string(in);
	exchange->unanswered = wire_get_int16(in) == 0;
	wire_get_int32(in);

	int32_t topics = wire_get_count(in, 1);

	wire_put_count(out, topics);
	for (; topics > 0; topics--)
	{
		char *name = kafka_copy_string(wire_get_string(in));
		ModelTopic *topic = model_find_topic(exchange->model, bytes_of_string(name));
		int32_t partitions = wire_get_count(in, 1);

		wire_put_string(out, name);
		wire_put_count(out, partitions);
		for (; partitions > 0; partitions--)
			new_leader = (int) max64(new_leader, serve_partition(exchange, topic));
		wire_get_end(in);
		wire_put_end(out);
		host_free(name);
	}
	wire_put_int32(out, exchange->fault.throttle_ms);
	if (new_leader >= 0)
		put_new_endpoint(out, new_leader);
	else
		wire_put_end(out);
}

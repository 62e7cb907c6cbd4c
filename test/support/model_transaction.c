/* The states of the modelled transaction. */
#include "support/model.h"

#define MARKER_RETRY_US (100 * US_PER_MS)

static bool
is_preparing(const ModelTransaction *transaction)
{
	return transaction->phase == MODEL_PREPARE_COMMIT || transaction->phase == MODEL_PREPARE_ABORT;
}

static void
prepare(Model *model, ModelPhase phase, bool raise_epoch)
{
	model->transaction.phase = phase;
	model->transaction.epoch = (int16_t) (model->transaction.epoch + raise_epoch);
	model->transaction.due_at = model->now + 1 + model_random(model, model->marker_delay_us);
}

/* False if the coordinator has to try again.  Kafka 4 gives up on an offline partition instead. */
static bool
deliver_marker(Model *model, const ModelTopic *topic, ModelPartition *partition, bool commit)
{
	int leader = partition->leader;

	if (!topic->has_one_replica || !(model->down[leader] || model->frozen[leader]))
		model_write_marker(model, partition, commit);
	else if (model->unlisted[leader] && model->release == MODEL_KAFKA_4)
	{
		partition->enlisted = false;
		model->dropped_markers++;
	}
	return !partition->enlisted;
}

static void
write_markers(Model *model, bool commit)
{
	bool is_complete = true;

	for (ModelTopic *topic = model->topics; topic < model->topics + MODEL_MAX_TOPICS; topic++)
		for (int i = 0; i < topic->partition_count; i++)
			if (topic->partitions[i].enlisted)
				is_complete &= deliver_marker(model, topic, &topic->partitions[i], commit);
	if (!is_complete)
	{
		model->transaction.due_at = model->now + MARKER_RETRY_US;
		return;
	}
	for (ModelGroup *group = model->groups;
		 group < model->groups + MODEL_MAX_GROUPS && !model->drops_group_marker; group++)
	{
		if (commit && group->pending.metadata)
			model_set_offset(&group->committed, group->pending.offset,
							 bytes_of_string(group->pending.metadata));
		model_set_offset(&group->pending, -1, NULL_BYTES);
	}
	model->dropped_markers += model->drops_group_marker;
	model->transaction.group_enlisted = model->drops_group_marker = false;
	model->transaction.phase = commit ? MODEL_COMPLETE_COMMIT : MODEL_COMPLETE_ABORT;
	model->transaction.due_at = KAFKA_NEVER;
}

void
model_advance_transaction(Model *model)
{
	if (model->now < model->transaction.due_at)
		return;
	if (model->transaction.phase == MODEL_ONGOING)
		prepare(model, MODEL_PREPARE_ABORT, true);
	else
		write_markers(model, model->transaction.phase == MODEL_PREPARE_COMMIT);
}

int
model_init_transactions(Model *model, int32_t timeout_ms)
{
	ModelTransaction *transaction = &model->transaction;

	if (transaction->phase == MODEL_ONGOING)
		prepare(model, MODEL_PREPARE_ABORT, true);
	if (is_preparing(transaction))
		return KAFKA_CONCURRENT_TRANSACTIONS;
	if (transaction->producer_id < 0)
	{
		transaction->producer_id = model->next_id++;
		transaction->epoch = -1;
	}
	transaction->epoch++;
	transaction->phase = MODEL_EMPTY;
	transaction->timeout_us = timeout_ms * US_PER_MS;
	return KAFKA_NONE;
}

int
model_join_transaction(Model *model, int64_t producer_id, int epoch)
{
	ModelTransaction *transaction = &model->transaction;

	if (producer_id != transaction->producer_id)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	if (epoch != transaction->epoch)
		return KAFKA_PRODUCER_FENCED;
	if (is_preparing(transaction))
		return KAFKA_CONCURRENT_TRANSACTIONS;
	if (transaction->phase != MODEL_ONGOING)
	{
		transaction->phase = MODEL_ONGOING;
		transaction->serial++;
		transaction->due_at = model->now + transaction->timeout_us;
	}
	return KAFKA_NONE;
}

bool
model_is_ongoing(const Model *model, int64_t producer_id, int epoch)
{
	return model->transaction.phase == MODEL_ONGOING &&
		   model->transaction.producer_id == producer_id && model->transaction.epoch == epoch;
}

/* Under version 1 nothing tells a late EndTxn from one that is meant for the open transaction. */
int
model_commit_transaction(Model *model, int64_t producer_id, int epoch, bool version_2)
{
	ModelTransaction *transaction = &model->transaction;
	bool is_repeat = epoch == transaction->epoch - version_2;

	if (producer_id != transaction->producer_id)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	if (model_is_ongoing(model, producer_id, epoch))
	{
		prepare(model, MODEL_PREPARE_COMMIT, version_2);
		return KAFKA_NONE;
	}
	if (is_repeat && transaction->phase == MODEL_PREPARE_COMMIT)
		return KAFKA_CONCURRENT_TRANSACTIONS;
	if (is_repeat && transaction->phase == MODEL_COMPLETE_COMMIT)
		return KAFKA_NONE;
	return epoch != transaction->epoch ? KAFKA_PRODUCER_FENCED : KAFKA_INVALID_TXN_STATE;
}

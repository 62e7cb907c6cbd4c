/* The modelled cluster's topics, leaders and groups. */
#include "support/model.h"

#define DEFAULT_MAX_BATCH_SIZE 1048588

void
model_init(Model *model, ModelRelease release, int brokers, uint64_t seed)
{
	*model = (Model){.now = US_PER_SECOND,
					 .random_state = seed,
					 .release = release,
					 .broker_count = brokers,
					 .group_coordinator = brokers - 1,
					 .cluster_id = "model",
					 .latency_us = 200,
					 .marker_delay_us = 800,
					 .transaction = {.producer_id = -1, .due_at = KAFKA_NEVER},
					 .next_id = 1000};
}

void
model_free(Model *model)
{
	model_free_links(model);
	for (int i = 0; i < MODEL_MAX_TOPICS; i++)
		model_delete_topic(&model->topics[i]);
	for (int i = 0; i < MODEL_MAX_GROUPS; i++)
	{
		host_free(model->groups[i].committed.metadata);
		host_free(model->groups[i].pending.metadata);
	}
}

int64_t
model_random(Model *model, int64_t bound)
{
	model->random_state = model->random_state * UINT64_C(6364136223846793005) + 1442695040888963407;

	uint64_t bits =
		(model->random_state ^ model->random_state >> 29) * UINT64_C(0x2545f4914f6cdd1d);

	return (int64_t) (bits >> 16) % bound;
}

ModelTopic *
model_find_topic(Model *model, Bytes name)
{
	for (int i = 0; i < MODEL_MAX_TOPICS; i++)
		if (model->topics[i].exists && kafka_compare_name(name, model->topics[i].name) == 0)
			return &model->topics[i];
	return NULL;
}

ModelTopic *
model_create_topic(Model *model, const char *name, int partitions)
{
	ModelTopic *topic = model->topics;

	while (topic->exists)
		if (++topic == model->topics + MODEL_MAX_TOPICS)
			model_violation("too many topics");
	*topic = (ModelTopic){
		.exists = true, .id = (int32_t) model->next_id++, .max_batch_size = DEFAULT_MAX_BATCH_SIZE};
	(void) snprintf(topic->name, sizeof(topic->name), "%s", name);
	model_add_partitions(model, topic, partitions);
	return topic;
}

void
model_add_partitions(Model *model, ModelTopic *topic, int count)
{
	topic->partitions = host_realloc(topic->partitions, (size_t) (topic->partition_count + count) *
															sizeof(ModelPartition));
	for (; count > 0; count--, topic->partition_count++)
	{
		int leader = topic->partition_count % model->broker_count;

		topic->partitions[topic->partition_count] =
			(ModelPartition){.leader = leader, .former_leader = leader};
	}
}

void
model_delete_topic(ModelTopic *topic)
{
	for (int i = 0; i < topic->partition_count; i++)
	{
		model_expire_writers(&topic->partitions[i], KAFKA_NEVER);
		model_free_records(topic->partitions[i].log, topic->partitions[i].count);
	}
	host_free(topic->partitions);
	*topic = (ModelTopic){0};
}

void
model_move_leader(ModelPartition *partition, int broker)
{
	partition->former_leader = partition->leader;
	partition->leader = broker;
	partition->leader_epoch++;
	partition->epoch_start = partition->count;
}

void
model_depose(Model *model, int broker)
{
	int successor = (broker + 1) % model->broker_count;

	for (ModelTopic *topic = model->topics; topic < model->topics + MODEL_MAX_TOPICS; topic++)
		for (int i = 0; i < topic->partition_count; i++)
			if (topic->partitions[i].leader == broker)
				model_move_leader(&topic->partitions[i],
								  topic->has_one_replica ? broker : successor);
	if (model->transaction_coordinator == broker)
		model->transaction_coordinator = successor;
	if (model->group_coordinator == broker)
		model->group_coordinator = successor;
}

void
model_revive(Model *model, int broker)
{
	for (ModelTopic *topic = model->topics; topic < model->topics + MODEL_MAX_TOPICS; topic++)
		for (int i = 0; i < topic->partition_count && model->unlisted[broker]; i++)
			if (topic->partitions[i].leader == broker)
				model_move_leader(&topic->partitions[i], broker);
	model->down[broker] = model->frozen[broker] = model->unlisted[broker] = false;
}

ModelGroup *
model_group(Model *model, Bytes name)
{
	for (ModelGroup *group = model->groups; group < model->groups + MODEL_MAX_GROUPS; group++)
	{
		if (group->name[0] == '\0')
			(void) snprintf(group->name, sizeof(group->name), "%.*s", name.len, name.data);
		if (kafka_compare_name(name, group->name) == 0)
			return group;
	}
	model_violation("too many groups");
}

void
model_set_offset(ModelOffset *target, int64_t offset, Bytes metadata)
{
	host_free(target->metadata);
	*target = (ModelOffset){offset, bytes_is_null(metadata) ? NULL : kafka_copy_string(metadata)};
}

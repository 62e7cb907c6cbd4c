/* Everything that goes wrong. */
#include "sim/world.h"

#define HIGHEST_ERROR_CODE 140

static int
draw_retriable_error(World *world, KafkaApi api, ModelFault *fault)
{
	static const int of_leaders[] = {KAFKA_REQUEST_TIMED_OUT, KAFKA_NOT_LEADER_OR_FOLLOWER,
									 KAFKA_NOT_ENOUGH_REPLICAS_AFTER_APPEND,
									 KAFKA_UNKNOWN_SERVER_ERROR};
	static const int of_coordinators[] = {KAFKA_REQUEST_TIMED_OUT, KAFKA_NOT_COORDINATOR,
										  KAFKA_COORDINATOR_NOT_AVAILABLE,
										  KAFKA_UNKNOWN_SERVER_ERROR};

	/* With any of these, the write may have happened all the same. */
	fault->acts_anyway = one_in(world, 2);
	return (api == KAFKA_API_PRODUCE ? of_leaders : of_coordinators)[draw(world, 4)];
}

/* Any code but those that would be a lie about success. */
static int
draw_any_error(World *world, KafkaApi api)
{
	int error = (int) draw(world, HIGHEST_ERROR_CODE + 2) - 1;

	if (error == KAFKA_DUPLICATE_SEQUENCE_NUMBER ||
		(api == KAFKA_API_OFFSET_FETCH &&
		 (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_GROUP_ID_NOT_FOUND)))
		return KAFKA_UNKNOWN_SERVER_ERROR;
	return error;
}

/* A real cluster takes seconds over this, and by then the producer trusts no old connection. */
static void
take_offline(World *world, int broker)
{
	Model *model = &world->model;

	trace(world, "the partitions of broker %d go offline", broker);
	if (has_hazard(world, HAZARD_OFFLINE_PARTITIONS))
	{
		model->down[broker] = true;
		model_cut_connections(model, broker, false);
	}
	model->unlisted[broker] = true;
	model_depose(model, broker);
}

/* Markers get lost if a broker goes as a transaction ends.  A lost EndTxn interrupts a settlement.
 */
static void
upset_ending(World *world, int coordinator, ModelFault *fault)
{
	int next = (coordinator + 1) % world->model.broker_count;

	fault->lose_request = one_in(world, 6);
	if (next == coordinator || world->model.unlisted[next] || !one_in(world, 4))
		return;
	take_offline(world, next);
	/* One power cut can take both, and with them the last receipts. */
	if (has_hazard(world, HAZARD_SERVER_CRASHES) && one_in(world, 2))
		world->primary->store.commits_to_live = 0;
}

void
fault_for_request(void *context, KafkaApi api, int broker, ModelFault *fault)
{
	World *world = context;
	int weight = api == KAFKA_API_END_TXN || api == KAFKA_API_TXN_OFFSET_COMMIT ? 2 : 1;
	Hazard hazard = (Hazard) draw(world, HAZARD_MOVES + 1);

	if (api == KAFKA_API_INIT_PRODUCER_ID)
		world->had_stragglers |= model_has_stragglers(&world->model);
	if (has_hazard(world, HAZARD_OFFLINE_PARTITIONS) && world->fault_per_mille > 0 &&
		(api == KAFKA_API_END_TXN || api == KAFKA_API_INIT_PRODUCER_ID))
		upset_ending(world, broker, fault);
	if (draw(world, 1000) >= world->fault_per_mille * weight || !has_hazard(world, hazard))
		return;
	if (hazard == HAZARD_LOST_REQUESTS)
	{
		fault->lose_request = one_in(world, 3);
		fault->lose_response = !fault->lose_request;
		fault->silently = one_in(world, 5);
	}
	else if (hazard == HAZARD_LATE_REQUESTS)
	{
		fault->delay_us = 50 * US_PER_MS + draw_duration(world, 6 * US_PER_SECOND);
		fault->lose_response = !one_in(world, 4);
	}
	else if (hazard == HAZARD_RETRIABLE_ERRORS)
		fault->error = draw_retriable_error(world, api, fault);
	else if (hazard == HAZARD_ANY_ERROR)
		fault->error = draw_any_error(world, api);
	else
	{
		fault->stale = true;
		fault->throttle_ms = (int32_t) draw(world, 300);
	}
	world->faults++;
	trace(world, "%s to broker %d: %s%s%s%s%s, delay %lld", kafka_apis[api].name, broker,
		  kafka_error_name(fault->error), fault->acts_anyway ? ", yet done" : "",
		  fault->lose_request ? ", request lost" : "",
		  fault->lose_response ? ", response lost" : "", fault->silently ? " silently" : "",
		  (long long) fault->delay_us);
}

static ModelTopic *
topic_numbered(World *world, int64_t number)
{
	return model_find_topic(&world->model, bytes_of_string(topic_names[number]));
}

static void
move_something(World *world)
{
	Model *model = &world->model;
	ModelTopic *topic = topic_numbered(world, draw(world, TOPIC_COUNT));
	int broker = (int) draw(world, model->broker_count);

	trace(world, "a leader or coordinator moves to broker %d", broker);
	if (topic && !topic->has_one_replica && one_in(world, 2))
		model_move_leader(&topic->partitions[draw(world, topic->partition_count)], broker);
	else if (one_in(world, 2))
		model->transaction_coordinator = broker;
	else
		model->group_coordinator = broker;
}

static void
return_partitions(World *world)
{
	Model *model = &world->model;

	for (int broker = 0; broker < model->broker_count; broker++)
		if (model->unlisted[broker])
			model_revive(model, broker);
	trace(world, "offline partitions return");
}

static void
upset_broker(World *world)
{
	Model *model = &world->model;
	int broker = (int) draw(world, model->broker_count);
	bool is_out = model->down[broker] || model->frozen[broker];

	if (is_out && !model->unlisted[broker] && one_in(world, 3))
		take_offline(world, broker);
	else if (is_out)
		model_revive(model, broker);
	else if (one_in(world, 3))
		model->frozen[broker] = true;
	else
	{
		model->down[broker] = one_in(world, 2);
		model_cut_connections(model, broker, one_in(world, 6));
	}
	trace(world, "broker %d: down %d, frozen %d, unlisted %d", broker, model->down[broker],
		  model->frozen[broker], model->unlisted[broker]);
}

/* A real cluster waits for days; what matters is that nothing sent is still on its way. */
static void
expire_ids(World *world)
{
	Model *model = &world->model;

	if (model->transaction.due_at != KAFKA_NEVER || model_has_stragglers(model) || world->deposed ||
		!world->primary->publisher || !publisher_is_idle(world->primary->publisher))
		return;
	/* No client can end the open transaction of an id that has expired. */
	if (has_open_records(world))
		return;
	trace(world, "ids expire");
	if (one_in(world, 2))
		model->transaction.producer_id = -1;
	for (ModelTopic *topic = model->topics; topic < model->topics + MODEL_MAX_TOPICS; topic++)
		for (int i = 0; i < topic->partition_count; i++)
			model_expire_writers(&topic->partitions[i], model->now - 2 * US_PER_SECOND);
}

static void
change_topics(World *world)
{
	ModelTopic *topic = topic_numbered(world, 2);

	if (topic == NULL)
		topic = model_create_topic(&world->model, topic_names[2], 1 + (int) draw(world, 3));
	else if (one_in(world, 3))
		world->registry_down = !world->registry_down;
	else if (one_in(world, 2))
		topic->denied = !topic->denied;
	else if (one_in(world, 2))
		model_add_partitions(&world->model, topic, 1);
	else
	{
		for (int i = 0; i < topic->partition_count; i++)
			for (int offset = 0; offset < topic->partitions[i].count; offset++)
				world->workload.messages[message_of_value(topic->partitions[i].log[offset].value)]
					.excused = true;
		/* Before KIP-890 a write could land where its transaction's marker had been deleted. */
		world->may_repeat |=
			world->model.release == MODEL_KAFKA_2_8 &&
			(world->model.transaction.due_at != KAFKA_NEVER || model_has_stragglers(&world->model));
		model_delete_topic(topic);
	}
	trace(world, "%s has %d partitions, denied %d; registry down %d", topic_names[2],
		  topic->partition_count, topic->denied, world->registry_down);
}

static void
end_relay(World *world)
{
	Server *server = world->primary;

	if (server->publisher == NULL)
		return;
	if (one_in(world, 5))
		publisher_stop(server->publisher);
	else if (one_in(world, 5))
		publisher_reconfigure_topics(server->publisher);
	else if (one_in(world, 8))
		server->frozen_until = world->model.now + draw_duration(world, 8 * US_PER_SECOND);
	else
		server->store.commits_to_live = (int) draw(world, 30);
	server->wake_at = world->model.now;
}

static int
draw_surviving_lsn(World *world)
{
	const Database *db = &world->primary->db;

	return db->durable_lsn + (int) draw(world, db->lsn - db->durable_lsn + 1);
}

/* The old primary may only be frozen.  It has no standby then, so its WAL is never durable. */
static void
fail_over(World *world, bool synchronous)
{
	Server *old = world->primary;
	int lsn =
		synchronous ? draw_surviving_lsn(world) : (int) max64(old->db.lsn - draw(world, 300), 0);

	world->may_repeat |= lsn < old->db.durable_lsn;
	world->primary = server_create(world, &old->db);
	server_crash(world->primary, lsn);
	if (world->deposed)
		server_destroy(world->deposed);
	world->deposed = NULL;
	if (synchronous && world->config.producer.guarantee == KAFKA_EXACTLY_ONCE && one_in(world, 3))
	{
		old->frozen_until = world->model.now + 1 + draw(world, 8 * US_PER_SECOND);
		old->store.commits_to_live = -1;
		world->deposed = old;
		trace(world, "%s is only frozen", old->name);
	}
	else
		server_destroy(old);
}

static void
lose_cursor(World *world)
{
	Model *model = &world->model;
	ModelTopic *topic = model_find_topic(model, bytes_of_string(CURSOR_TOPIC));

	trace(world, "Kafka loses the cursor");
	world->may_repeat = true;
	model->drops_group_marker = one_in(world, 2);
	if (model->drops_group_marker)
		return;
	model_set_offset(&model_group(model, bytes_of_string("cursor"))->committed, -1, NULL_BYTES);
	if (topic && one_in(world, 2))
		model_delete_topic(topic);
}

void
inject_fault(World *world)
{
	Hazard hazard = (Hazard) (HAZARD_MOVES + draw(world, HAZARD_COUNT - HAZARD_MOVES));

	if (!has_hazard(world, hazard))
		return;
	world->faults++;
	if (hazard == HAZARD_MOVES)
		move_something(world);
	else if (hazard == HAZARD_BROKER_FAILURES)
		upset_broker(world);
	else if (hazard == HAZARD_OFFLINE_PARTITIONS)
		return_partitions(world);
	else if (hazard == HAZARD_EXPIRY)
		expire_ids(world);
	else if (hazard == HAZARD_REFUSALS)
		operator_decide(world, true);
	else if (hazard == HAZARD_TOPIC_CHANGES)
		change_topics(world);
	else if (hazard == HAZARD_RELAY_DEATHS)
		end_relay(world);
	else if (hazard == HAZARD_SERVER_CRASHES)
		server_crash(world->primary, draw_surviving_lsn(world));
	else if (hazard == HAZARD_SLOW_WAL)
		world->wal_stalled_until = world->model.now + draw_duration(world, 5 * US_PER_SECOND);
	else if (hazard == HAZARD_CURSOR_LOSS)
		lose_cursor(world);
	else if (one_in(world, 3))
		fail_over(world, hazard == HAZARD_FAILOVER);
}

void
end_outages(World *world)
{
	trace(world, "all outages end");
	world->fault_per_mille = 0;
	world->primary->store.user_has_lock = false;
	for (int broker = 0; broker < world->model.broker_count; broker++)
		model_revive(&world->model, broker);
}

void
end_refusals(World *world)
{
	trace(world, "all refusals end");
	world->registry_down = false;
	for (int number = 0; number < TOPIC_COUNT; number++)
	{
		ModelTopic *topic = topic_numbered(world, number);

		if (topic == NULL)
			topic = model_create_topic(&world->model, topic_names[number], 1);
		topic->denied = topic->rejects_marked = false;
		topic->max_batch_size = INT32_MAX;
		model_add_partitions(&world->model, topic, (int) max64(3 - topic->partition_count, 0));
	}
}

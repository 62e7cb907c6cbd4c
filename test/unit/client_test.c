/* Connections and metadata, timed on a virtual clock. */
#include "unit/delivery.h"

static Session *
warm(ModelRelease release, int brokers, KafkaGuarantee guarantee)
{
	Session *session = started(session_create(release, brokers, brokers, guarantee));

	for (int i = 0; i < brokers; i++)
		assert_true(session_round(session, 1, 10, i));
	return session;
}

static void
an_idle_client_falls_silent(void **state)
{
	Session *session = warm(MODEL_KAFKA_4, 3, KAFKA_EXACTLY_ONCE);
	Model *model = &session->model;
	int wake_ups = 0;

	session_run(session, SECONDS(5));
	for (int64_t at; (at = min64(kafka_client_poll(session->client, model->now),
								 model_next_event(model))) != KAFKA_NEVER;)
	{
		assert_true(++wake_ups < 20);
		model_advance(model, at);
	}
	assert_int_equal(model_open_connections(model), 0);
	assert_true(session_round(session, 1, 10, 0));
	session_destroy(session);
}

static void
an_outage_is_no_refusal(void **state)
{
	for (int frozen = 0; frozen < 2; frozen++)
	{
		Session *session = warm(MODEL_KAFKA_4, 3, KAFKA_AT_LEAST_ONCE);
		bool *out = frozen ? session->model.frozen : session->model.down;

		session->patience_us = SECONDS(3600);
		for (int broker = 0; broker < 3; broker++)
		{
			out[broker] = true;
			model_cut_connections(&session->model, broker, frozen);
		}
		assert_false(session_round(session, 100, 100, 1));
		assert_contains(kafka_client_problem(session->client), frozen ? "no answer" : "refused");
		memset(out, 0, sizeof(session->model.down));

		int64_t start = session->model.now;

		assert_true(session_settle(session));
		assert_true(session->model.now - start < SECONDS(2));
		assert_int_equal(session->refusals, 0);
		assert_null(kafka_client_problem(session->client));
		session_destroy(session);
	}
}

static void
a_silent_leader_is_refused_in_time(void **state)
{
	Session *session = warm(MODEL_KAFKA_4, 3, KAFKA_EXACTLY_ONCE);
	int64_t start = session->model.now;

	session->model.frozen[1] = true;
	session_begin(session);
	kafka_producer_limit_round(session->producer, 3000);
	session_send(session, 1, 10, 1);
	assert_false(session_commit(session));
	assert_in_range(session->model.now - start, SECONDS(3), SECONDS(5));
	assert_int_equal(session->refusal.scope, KAFKA_REFUSED_PARTITION);
	assert_int_equal(session->refusal.partition, 1);
	assert_null(kafka_topic_unavailable(session->topic, 0));
	assert_contains(kafka_topic_unavailable(session->topic, 1), "broker 1 at model:9001");
	session_run(session, SECONDS(2));
	assert_non_null(kafka_topic_unavailable(session->topic, 1));
	session->model.frozen[1] = false;
	session_run(session, SECONDS(1));
	assert_null(kafka_topic_unavailable(session->topic, 1));
	session_destroy(session);
}

/* Whatever it led or coordinated, and long before request.timeout.ms. */
static void
a_frozen_broker_is_left_once_it_is_replaced(void **state)
{
	for (int broker = 0; broker < 3; broker++)
	{
		Session *session = warm(MODEL_KAFKA_4, 3, KAFKA_EXACTLY_ONCE);
		int64_t start = session->model.now;

		session->model.frozen[broker] = session->model.unlisted[broker] = true;
		model_depose(&session->model, broker);
		if (!session_round(session, 1, 10, broker))
			assert_true(session_start(session) && session_round(session, 1, 10, broker));
		assert_true(session->model.now - start < SECONDS(3));
		assert_int_equal(session->refusals, 0);
		session_destroy(session);
	}
}

static void
a_leader_hint_spares_the_back_off(void **state)
{
	Session *session = warm(MODEL_KAFKA_4, 3, KAFKA_AT_LEAST_ONCE);
	int64_t start = session->model.now;

	inject(session, &(Injection){KAFKA_API_METADATA, 0, 1000, {.stale = true}});
	model_move_leader(&session->log->partitions[0], 2);
	assert_true(session_round(session, 1000, 100, 0));
	assert_true(session->model.now - start < 15 * US_PER_MS);
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static void
without_acks_a_new_leader_is_still_found(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 2, 1, KAFKA_NO_GUARANTEE);

	session->config.acks = 0;
	assert_true(session_round(started(session), 1, 10, 0));
	session_run(session, SECONDS(1));
	model_move_leader(&session->log->partitions[0], 1);
	for (int i = 0; i < 2; i++)
	{
		assert_true(session_round(session, 1, 10, 0));
		session_run(session, SECONDS(1));
	}
	assert_delivered_from(session, 2);
	session_destroy(session);
}

static void
a_request_may_be_slow_to_send(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_AT_LEAST_ONCE);

	session->client_config.request_timeout_ms = 500;
	session->model.latency_us = 20 * US_PER_MS;
	session->model.choppy = true;
	assert_true(session_round(started(session), 1, 900000, 0));
	assert_true(kafka_client_metrics(session->client).request_latency_us.max > SECONDS(1));
	assert_int_equal(kafka_producer_metrics(session->producer).records.records_retried, 0);
	session_destroy(session);
}

static void
forgotten_connections_are_replaced_together(void **state)
{
	Session *session = warm(MODEL_KAFKA_4, 1, KAFKA_EXACTLY_ONCE);

	session_run(session, SECONDS(200));
	model_cut_connections(&session->model, 0, true);

	int64_t start = session->model.now;

	assert_false(session_round(session, 1, 10, 0));
	assert_true(session_start(session) && session_round(session, 1, 10, 0));
	assert_true(session->model.now - start < SECONDS(4));
	assert_delivered_from(session, 2);
	session_destroy(session);
}

static void
throttling_is_obeyed_and_no_refusal(void **state)
{
	Session *session = warm(MODEL_KAFKA_4, 1, KAFKA_AT_LEAST_ONCE);

	inject(session, &(Injection){KAFKA_API_PRODUCE, 0, 1, {.throttle_ms = 45000}});
	assert_true(session_round(session, 1, 10, 0));

	int64_t start = session->model.now;

	assert_true(session_round(session, 1, 10, 0));
	assert_in_range(session->model.now - start, SECONDS(45), SECONDS(46));
	assert_int_equal(kafka_client_metrics(session->client).throttle_time_ms.max, 45000);
	session_destroy(session);
}

static void
topics_come_grow_and_go(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 1, 1, KAFKA_AT_LEAST_ONCE));
	KafkaRecord record = session_record(NULL_BYTES, bytes_of_string("0"));

	model_delete_topic(session->log);
	session_begin(session);
	assert_int_equal(session_append(session, record), KAFKA_APPEND_NO_TOPIC);
	assert_contains(kafka_topic_unavailable(session->topic, -1), "does not exist");
	session->model.auto_create = true;
	session_run(session, SECONDS(1));
	assert_int_equal(session_append(session, record), KAFKA_APPENDED);
	record.partition = 1;
	assert_int_equal(session_append(session, record), KAFKA_APPEND_NO_PARTITION);
	model_add_partitions(&session->model, session->log, 1);
	session_run(session, SECONDS(2));
	assert_true(session_send(session, 1, 10, 1) && session_commit(session));
	assert_delivered_from(session, 0);

	session->model.auto_create = false;
	model_delete_topic(session->log);
	assert_false(session_round(session, 1, 10, 1));
	assert_int_equal(session->refusal.scope, KAFKA_REFUSED_TOPIC);
	model_create_topic(&session->model, "t", 1);
	session_run(session, SECONDS(1));
	assert_true(session_start(session) && session_round(session, 5, 10, -1));
	assert_delivered_from(session, 3);
	session_destroy(session);
}

static void
another_cluster_at_the_same_address_fails_the_round(void **state)
{
	Session *session = warm(MODEL_KAFKA_4, 1, KAFKA_EXACTLY_ONCE);

	session->model.cluster_id = "other";
	session_run(session, SECONDS(301));
	assert_failed(session, KAFKA_FAILURE_ABORTABLE, KAFKA_INCONSISTENT_CLUSTER_ID);
	assert_string_equal(kafka_client_cluster_id(session->client), "other");
	assert_true(session_start(session) && session_round(session, 1, 10, 0));
	session_destroy(session);
}

static void
bootstrapping_again_finds_new_brokers(void **state)
{
	for (int rebootstrap = 0; rebootstrap < 2; rebootstrap++)
	{
		Session *session = session_create(MODEL_KAFKA_4, 3, 1, KAFKA_AT_LEAST_ONCE);
		Model *model = &session->model;

		session->client_config.rebootstrap = rebootstrap;
		model->unlisted[0] = model->unlisted[1] = true;
		model_move_leader(&session->log->partitions[0], 2);
		assert_true(session_round(started(session), 1, 10, 0));
		model->unlisted[0] = false;
		model->unlisted[2] = model->down[2] = true;
		model_cut_connections(model, 2, false);
		model_depose(model, 2);
		assert_int_equal(session_round(session, 1, 10, 0), rebootstrap);
		assert_int_equal(session->refusals, 0);
		session_destroy(session);
	}
}

static void
control_requests_pass_a_stuck_data_connection(void **state)
{
	Session *session = warm(MODEL_CLASSIC, 1, KAFKA_EXACTLY_ONCE);

	inject(session, &(Injection){KAFKA_API_PRODUCE, 0, 1, {.delay_us = SECONDS(5)}});
	session_begin(session);
	session_send(session, 1000, 100, 0);
	session_run(session, 100 * US_PER_MS);
	session->patience_us = 10 * US_PER_MS;
	assert_int_equal(
		session_await(session, kafka_commit_offset(session->client, "g", "new", 1, ""))->error,
		KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
	assert_int_equal(
		session_await(session, kafka_ensure_topic(session->client, "new", KAFKA_ONE_PARTITION))
			->error,
		0);
	session_await(session, kafka_commit_offset(session->client, "g", "new", 1, "lease"));
	assert_string_equal(
		session_await(session, kafka_fetch_offset(session->client, "g", "new", false))->metadata,
		"lease");
	session_destroy(session);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_client_falls_silent),
		cmocka_unit_test(an_outage_is_no_refusal),
		cmocka_unit_test(a_silent_leader_is_refused_in_time),
		cmocka_unit_test(a_frozen_broker_is_left_once_it_is_replaced),
		cmocka_unit_test(a_leader_hint_spares_the_back_off),
		cmocka_unit_test(without_acks_a_new_leader_is_still_found),
		cmocka_unit_test(a_request_may_be_slow_to_send),
		cmocka_unit_test(forgotten_connections_are_replaced_together),
		cmocka_unit_test(throttling_is_obeyed_and_no_refusal),
		cmocka_unit_test(topics_come_grow_and_go),
		cmocka_unit_test(another_cluster_at_the_same_address_fails_the_round),
		cmocka_unit_test(bootstrapping_again_finds_new_brokers),
		cmocka_unit_test(control_requests_pass_a_stuck_data_connection)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

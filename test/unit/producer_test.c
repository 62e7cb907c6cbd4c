/* Idempotence and transactions, against faults that a real broker cannot give on cue. */
#include "unit/delivery.h"

#include "kafka/producer/internal.h"

static void
every_release_and_guarantee_delivers(void **state)
{
	for (ModelRelease release = 0; release < MODEL_RELEASE_COUNT; release++)
		for (int mode = 0; mode < 4; mode++)
		{
			Session *session = session_create(release, 3, 5, mode < 3 ? mode : KAFKA_NO_GUARANTEE);

			session->config.acks = (int16_t) (mode == 3 ? 0 : 1);
			session->model.choppy = true;
			started(session);
			for (int round = 0; round < 4; round++)
				assert_true(session_round(session, round * 200, 100, -1));
			session_run(session, SECONDS(1));
			assert_delivered_from(session, 0);
			assert_int_equal(kafka_producer_metrics(session->producer).transaction_version,
							 mode != KAFKA_EXACTLY_ONCE ? 0
							 : release == MODEL_KAFKA_4 ? 2
														: 1);
			assert_null(kafka_client_problem(session->client));
			session_destroy(session);
		}
}

static void
requests_in_flight_reach_their_limit(void **state)
{
	for (int limit = 1; limit <= 5; limit += 2)
	{
		Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_AT_LEAST_ONCE);

		session->client_config.max_in_flight = limit;
		assert_true(session_round(started(session), 1000, 100, 0));
		assert_int_equal(session->model.most_in_flight, limit);
		session_destroy(session);
	}
}

/* The very first batch among them: its leader would accept the second in its stead. */
static void
a_fault_in_any_batch_keeps_order(void **state)
{
	const ModelFault faults[] = {
		{.error = KAFKA_NOT_ENOUGH_REPLICAS},
		{.error = KAFKA_NOT_ENOUGH_REPLICAS_AFTER_APPEND, .acts_anyway = true},
		{.error = KAFKA_UNKNOWN_SERVER_ERROR},
		{.lose_request = true},
		{.lose_response = true},
		{.lose_response = true, .silently = true},
		{.lose_response = true, .delay_us = 70000}};

	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		for (int skip = 0; skip < 8; skip++)
		{
			Session *session = started(session_create(skip % 3, 1, 1, skip / 4));
			Injection injection = {KAFKA_API_PRODUCE, skip % 4, 1 + skip % 2, faults[i]};

			inject(session, &injection);
			assert_true(session_round(session, 600, 100, 0));
			assert_int_equal(injection.times, 0);
			assert_delivered_from(session, 0);
			session_destroy(session);
		}
}

static int64_t
committed_offset(Session *session)
{
	KafkaCall *call = kafka_fetch_offset(session->client, "group", "cursor", true);
	int64_t offset = session_await(session, call)->offset;

	kafka_call_free(call);
	return offset;
}

static void
the_offset_is_sent_again_only_if_it_changed(void **state)
{
	for (ModelRelease release = 0; release < MODEL_RELEASE_COUNT; release++)
	{
		Session *session = started(session_create(release, 3, 1, KAFKA_EXACTLY_ONCE));

		assert_int_equal(committed_offset(session), -1);
		assert_true(session_round(session, 0, 0, 0));
		assert_int_equal(session->model.requests[KAFKA_API_TXN_OFFSET_COMMIT], 1);
		assert_int_equal(committed_offset(session), 1);
		session_begin(session);
		session_run(session, SECONDS(1));
		session->round = 77;
		assert_true(session_commit(session));
		assert_int_equal(session->model.requests[KAFKA_API_TXN_OFFSET_COMMIT], 3);
		assert_int_equal(committed_offset(session), 77);
		session_destroy(session);
	}
}

static void
rounds_follow_each_other_closely(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 1, 1, KAFKA_EXACTLY_ONCE));

	assert_true(session_round(session, 1, 10, 0));

	int64_t start = session->model.now;

	for (int i = 0; i < 100; i++)
		assert_true(session_round(session, 1, 10, 0));
	assert_true(session->model.now - start < 100 * 2 * US_PER_MS);
	assert_int_equal(session->model.requests[KAFKA_API_PRODUCE], 101);
	session_destroy(session);
}

static void
a_late_commit_cannot_end_the_next_transaction(void **state)
{
	for (ModelRelease release = 0; release < MODEL_RELEASE_COUNT; release++)
	{
		Session *session = started(session_create(release, 1, 1, KAFKA_EXACTLY_ONCE));

		inject(
			session,
			&(Injection){KAFKA_API_END_TXN, 0, 1, {.lose_response = true, .delay_us = SECONDS(2)}});
		assert_int_equal(session_round(session, 1, 10, 0), release == MODEL_KAFKA_4);
		if (release != MODEL_KAFKA_4)
		{
			assert_failed(session, KAFKA_FAILURE_ABORTABLE, KAFKA_NETWORK_EXCEPTION);
			assert_true(session_start(session));
		}
		session_begin(session);
		session_send(session, 1, 10, 0);
		kafka_producer_flush(session->producer);
		session_run(session, SECONDS(3));
		assert_int_equal(session->log->partitions[0].log[1].visibility, MODEL_OPEN);
		assert_true(session_commit(session));
		session_destroy(session);
	}
}

static void
each_error_has_its_kind_of_failure(void **state)
{
	const struct
	{
		KafkaApi api;
		int error;
		KafkaFailureKind kind;
	} cases[] = {
		{KAFKA_API_PRODUCE, KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER, KAFKA_FAILURE_ABORTABLE},
		{KAFKA_API_PRODUCE, KAFKA_UNKNOWN_PRODUCER_ID, KAFKA_FAILURE_ABORTABLE},
		{KAFKA_API_PRODUCE, KAFKA_INVALID_PRODUCER_EPOCH, KAFKA_FAILURE_ABORTABLE},
		{KAFKA_API_PRODUCE, KAFKA_TOPIC_AUTHORIZATION_FAILED, KAFKA_FAILURE_REFUSED},
		{KAFKA_API_PRODUCE, KAFKA_CLUSTER_AUTHORIZATION_FAILED, KAFKA_FAILURE_FATAL},
		{KAFKA_API_ADD_PARTITIONS_TO_TXN, KAFKA_TOPIC_AUTHORIZATION_FAILED, KAFKA_FAILURE_REFUSED},
		{KAFKA_API_ADD_OFFSETS_TO_TXN, KAFKA_INVALID_PRODUCER_ID_MAPPING, KAFKA_FAILURE_ABORTABLE},
		{KAFKA_API_TXN_OFFSET_COMMIT, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, KAFKA_FAILURE_ABORTABLE},
		{KAFKA_API_TXN_OFFSET_COMMIT, KAFKA_TOPIC_AUTHORIZATION_FAILED, KAFKA_FAILURE_FATAL},
		{KAFKA_API_TXN_OFFSET_COMMIT, KAFKA_OFFSET_METADATA_TOO_LARGE, KAFKA_FAILURE_FATAL},
		{KAFKA_API_END_TXN, KAFKA_PRODUCER_FENCED, KAFKA_FAILURE_FENCED},
		{KAFKA_API_END_TXN, 12345, KAFKA_FAILURE_ABORTABLE}};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
	{
		Session *session = started(session_create(MODEL_KAFKA_3_9, 1, 1, KAFKA_EXACTLY_ONCE));

		inject(session, &(Injection){cases[i].api, 0, 1, {.error = cases[i].error}});
		assert_false(session_round(session, 10, 10, 0));
		assert_failed(session, cases[i].kind, cases[i].error);
		assert_contains(kafka_producer_failure(session->producer)->message,
						"broker 0 at model:9000");
		assert_true(session_start(session) && session_round(session, 10, 10, 0));
		assert_delivered_from(session, 10);
		session_destroy(session);
	}
}

static void
an_idempotent_producer_raises_its_epoch_until_none_is_left(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 1, 1, KAFKA_AT_LEAST_ONCE));
	int64_t id = session->producer->id;

	session->producer->epoch = INT16_MAX - 2;
	for (int i = 0; i < 3; i++)
	{
		assert_int_equal(session->producer->id == id, i < 2);
		assert_true(session_round(session, 5, 10, 0) && session_start(session));
	}
	assert_int_equal(session->model.requests[KAFKA_API_INIT_PRODUCER_ID], 2);
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static void
a_topic_that_is_opened_again_continues_its_sequence(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_3_9, 1, 1, KAFKA_EXACTLY_ONCE));

	for (int i = 0; i < 3; i++)
	{
		assert_true(session_round(session, 1, 10, 0));
		kafka_topic_close(session->topic);
		session_run(session, US_PER_MS);
		session->topic = kafka_topic_open(session->producer, "t", &session->topic_config);
	}
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static void
retries_are_counted_and_backed_off(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_AT_LEAST_ONCE);

	session->config.retries = 4;
	inject(started(session), &(Injection){KAFKA_API_PRODUCE, 0, 99, {KAFKA_NOT_ENOUGH_REPLICAS}});

	int64_t start = session->model.now;

	assert_false(session_round(session, 1, 10, 0));
	assert_int_equal(session->model.requests[KAFKA_API_PRODUCE], 5);
	assert_in_range((session->model.now - start) / US_PER_MS, 240, 400); /* 20 + 40 + 80 + 160 */
	assert_int_equal(session->refusal.scope, KAFKA_REFUSED_PARTITION);
	assert_contains(session->refusal_text, "after 4 retries");
	assert_contains(session->refusal_text, "NOT_ENOUGH_REPLICAS");
	session_destroy(session);
}

/* One for the offset and the records together, and one for the commit. */
static void
a_distant_round_takes_two_round_trips(void **state)
{
	const int rounds = 50;
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_EXACTLY_ONCE);

	session->model.latency_us = 50 * US_PER_MS;
	assert_true(session_round(started(session), 1, 100, 0));

	int64_t start = session->model.now;

	for (int round = 0; round < rounds; round++)
		assert_true(session_round(session, 1, 100, 0));
	assert_in_range((session->model.now - start) / rounds / US_PER_MS, 180, 250);
	assert_delivered_from(session, 0);
	session_destroy(session);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_release_and_guarantee_delivers),
		cmocka_unit_test(requests_in_flight_reach_their_limit),
		cmocka_unit_test(a_fault_in_any_batch_keeps_order),
		cmocka_unit_test(the_offset_is_sent_again_only_if_it_changed),
		cmocka_unit_test(rounds_follow_each_other_closely),
		cmocka_unit_test(a_distant_round_takes_two_round_trips),
		cmocka_unit_test(a_late_commit_cannot_end_the_next_transaction),
		cmocka_unit_test(each_error_has_its_kind_of_failure),
		cmocka_unit_test(an_idempotent_producer_raises_its_epoch_until_none_is_left),
		cmocka_unit_test(a_topic_that_is_opened_again_continues_its_sequence),
		cmocka_unit_test(retries_are_counted_and_backed_off)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

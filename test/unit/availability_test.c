/* How far the producer runs ahead of the brokers, and how long one partition can delay a round. */
#include "unit/delivery.h"

#include "kafka/producer/window.h"

#define MEGABYTE (INT64_C(1024) * 1024)

/* Sends a whole window at a time over a link, and returns the seconds that the last one took. */
static double
send_windows(KafkaWindow *window, int count, double bytes_per_second, double latency_seconds)
{
	double seconds = 0;

	for (int i = 0; i < count; i++)
	{
		seconds = (double) window->size / bytes_per_second + latency_seconds;
		kafka_window_update(window, window->size, 0,
							window->updated_at + (int64_t) (seconds * US_PER_SECOND));
	}
	return seconds;
}

static void
the_window_follows_the_link(void **state)
{
	KafkaWindow window = {.size = KAFKA_MIN_WINDOW, .max_size = 64 * MEGABYTE};

	send_windows(&window, 10, 1e9, 0.05);
	assert_true(window.size > 32 * MEGABYTE);

	kafka_window_update(&window, 0, 0, window.updated_at + SECONDS(3600));
	assert_int_equal(window.size, KAFKA_MIN_WINDOW);
	for (int i = 0; i < 50; i++)
		assert_true(send_windows(&window, 1, 300e3, 0.05) <= 3.0);
	assert_true(send_windows(&window, 1, 300e3, 0.05) > 2.5);

	/* A broker that takes a second to answer is no slow link. */
	send_windows(&window, 20, 1e9, 1);
	assert_true(window.size > 32 * MEGABYTE);
}

static void
a_silent_broker_gets_no_more_than_the_window(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 1, 1, KAFKA_EXACTLY_ONCE));

	session_begin(session);
	session_send(session, 1, 1000, 0);
	session->model.frozen[0] = true;
	session->patience_us = SECONDS(1);
	assert_false(session_send(session, 1000, 1000, 0));
	assert_in_range(session->sent, 60, 66);
	session->model.frozen[0] = false;
	assert_true(session_commit(session));
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static void
a_partition_without_a_leader_stays_out_of_the_round(void **state)
{
	Session *session = session_create(MODEL_KAFKA_3_9, 2, 2, KAFKA_EXACTLY_ONCE);
	KafkaRecord record = session_record(NULL_BYTES, bytes_of_string("x"));

	session->log->partitions[1].leader = -1;
	session_begin(started(session));
	record.partition = 1;
	assert_int_equal(session_append(session, record), KAFKA_APPEND_NO_LEADER);
	assert_int_equal(kafka_topic_leaderless(session->topic), 1);
	assert_true(session_send(session, 5, 10, 0));
	assert_true(session_commit(session));
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static int64_t
time_to_give_up(Session *session, int32_t partition)
{
	assert_true(session_start(session));

	int64_t began_at = session->model.now;

	assert_false(session_round(session, 1, 10, partition));
	assert_int_equal(session->refusal.scope, KAFKA_REFUSED_PARTITION);
	assert_int_equal(session->refusal.partition, partition);
	return session->model.now - began_at;
}

static void
a_leader_that_is_lost_in_a_round_delays_it_briefly(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 2, 2, KAFKA_AT_LEAST_ONCE);

	session->config.delivery_timeout_ms = 20000;
	assert_true(session_round(started(session), 1, 10, 1));
	session->log->partitions[1].leader = -1;
	session->log->partitions[1].leader_epoch++;
	assert_in_range(time_to_give_up(session, 1), SECONDS(1), SECONDS(2));
	session_destroy(session);
}

static void
only_the_first_failing_partition_takes_the_whole_timeout(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 2, 3, KAFKA_AT_LEAST_ONCE);
	Injection injection = {KAFKA_API_PRODUCE, 0, INT32_MAX, {.error = KAFKA_NOT_ENOUGH_REPLICAS}};

	session->config.delivery_timeout_ms = 20000;
	inject(started(session), &injection);
	assert_in_range(time_to_give_up(session, 0), SECONDS(20), SECONDS(21));
	assert_in_range(time_to_give_up(session, 1), SECONDS(1), SECONDS(2));
	session_run(session, SECONDS(120));
	assert_in_range(time_to_give_up(session, 2), SECONDS(20), SECONDS(21));
	session_destroy(session);
}

/* How often a batch is sent again if its answer takes 3 s, and another leader is named meanwhile.
 */
static int64_t
retries_if_leader_changes(int32_t epochs_later, bool first_is_unlisted)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 3, 1, KAFKA_AT_LEAST_ONCE));
	Injection injection = {KAFKA_API_PRODUCE, 0, 1, {.delay_us = SECONDS(3)}};
	ModelPartition *partition = &session->log->partitions[0];

	partition->leader = 2;
	inject(session, &injection);
	session_begin(session);
	session_send(session, 1, 10, 0);
	kafka_producer_flush(session->producer);
	session_run(session, 100 * US_PER_MS);
	partition->leader = 1;
	partition->leader_epoch += epochs_later;
	session->model.unlisted[2] = first_is_unlisted;
	session_run(session, SECONDS(2));
	session->model.unlisted[2] = false;
	if (epochs_later == 0)
		partition->leader = 2;
	assert_true(session_commit(session));
	assert_delivered_from(session, 0);

	int64_t retries = kafka_producer_metrics(session->producer).records.records_retried;

	session_destroy(session);
	return retries;
}

static void
a_slow_produce_is_abandoned_only_for_a_higher_leader_epoch(void **state)
{
	for (int is_unlisted = 0; is_unlisted <= 1; is_unlisted++)
	{
		assert_int_equal(retries_if_leader_changes(0, is_unlisted), 0);
		assert_int_equal(retries_if_leader_changes(1, is_unlisted), 1);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_window_follows_the_link),
		cmocka_unit_test(a_silent_broker_gets_no_more_than_the_window),
		cmocka_unit_test(a_partition_without_a_leader_stays_out_of_the_round),
		cmocka_unit_test(a_leader_that_is_lost_in_a_round_delays_it_briefly),
		cmocka_unit_test(only_the_first_failing_partition_takes_the_whole_timeout),
		cmocka_unit_test(a_slow_produce_is_abandoned_only_for_a_higher_leader_epoch),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Where records go. */
#include "unit/delivery.h"

#include "kafka/producer/partitioner.h"

static void
murmur2_matches_java(void **state)
{
	static const struct
	{
		const char *key;
		int32_t hash;
	} vectors[] = {{"21", -973932308},
				   {"foobar", -790332482},
				   {"a-little-bit-long-string", -985981536},
				   {"a-little-bit-longer-string", -1486304829},
				   {"lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8", -58897971},
				   {"abc", 479470107},
				   {"kafka", -798503068},
				   {"", 275646681}};

	for (size_t i = 0; i < sizeof(vectors) / sizeof(vectors[0]); i++)
		assert_int_equal((int32_t) kafka_murmur2(bytes_of_string(vectors[i].key)), vectors[i].hash);
}

static int32_t
place(KafkaPartitioner partitioner, const char *key, int32_t partitions)
{
	return kafka_partition_of_key(partitioner, key ? bytes_of_string(key) : NULL_BYTES, partitions);
}

static void
each_hash_places_as_its_client(void **state)
{
	assert_int_equal(place(KAFKA_PARTITIONER_MURMUR2, "TT0124", 15), 10);
	assert_int_equal(place(KAFKA_PARTITIONER_CRC32, "TT0124", 15), 9);
	assert_int_equal(place(KAFKA_PARTITIONER_CRC32, "123456789", 1000), 0xCBF43926 % 1000);
	/* FNV-1a gives 0xbf9cf968, which Sarama reads as negative. */
	assert_int_equal(place(KAFKA_PARTITIONER_FNV1A, "foobar", 1000), 0x40630698 % 1000);
	assert_int_equal(place(KAFKA_PARTITIONER_MURMUR2, "", 1000), 275646681 % 1000);
	assert_int_equal(place(KAFKA_PARTITIONER_CRC32, "", 15), -1);
	assert_int_equal(place(KAFKA_PARTITIONER_MURMUR2, NULL, 15), -1);
	assert_int_equal(place(KAFKA_PARTITIONER_ROUND_ROBIN, "key", 15), -1);
}

static void
explicit_choices_come_before_the_key(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 1, 15, KAFKA_AT_LEAST_ONCE));
	KafkaRecord record = session_record(bytes_of_string("TT0124"), NULL_BYTES);

	assert_int_equal(kafka_topic_partition_for(session->topic, &record), -1);
	assert_true(session_round(session, 1, 10, -1));
	assert_int_equal(kafka_topic_partition_for(session->topic, &record), 10);
	session->topic_config.ignore_keys = true;
	kafka_topic_open(session->producer, "t", &session->topic_config);
	assert_int_equal(kafka_topic_partition_for(session->topic, &record), -1);
	record.hash = 32;
	assert_int_equal(kafka_topic_partition_for(session->topic, &record), 2);
	record.partition = 7;
	assert_int_equal(kafka_topic_partition_for(session->topic, &record), 7);
	session_destroy(session);
}

static void
round_robin_skips_a_partition_without_a_leader(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 3, 3, KAFKA_AT_LEAST_ONCE);

	session->topic_config.partitioner = KAFKA_PARTITIONER_ROUND_ROBIN;
	session->model.unlisted[2] = true;
	assert_true(session_round(started(session), 100, 10, -1));
	for (int tag = 0; tag < 100; tag++)
		assert_int_equal(session->outcomes[tag].partition, tag % 2);
	session_destroy(session);
}

static void
keyless_records_stick_for_a_batch(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_4, 3, 6, KAFKA_EXACTLY_ONCE));
	int switches = 0;

	assert_true(session_round(session, 10000, 100, -1));
	assert_delivered_from(session, 0);
	for (int tag = 1; tag < 10000; tag++)
		switches += session->outcomes[tag].partition != session->outcomes[tag - 1].partition;
	assert_in_range(switches, 150, 10000 * 110 / 4096);
	for (int i = 0; i < 6; i++)
		assert_in_range(session->log->partitions[i].count, 1000, 2400);
	session_destroy(session);
}

/* How many of 4,000 keyless records go to a broker that answers nothing. */
static int
share_of_a_frozen_broker(bool adaptive, int32_t availability_timeout_ms)
{
	Session *session = session_create(MODEL_KAFKA_4, 2, 2, KAFKA_AT_LEAST_ONCE);

	session->topic_config = (KafkaTopicConfig){.batch_size = 512,
											   .adaptive_partitioning = adaptive,
											   .availability_timeout_ms = availability_timeout_ms};
	/* This opens the send window wide enough for all that follows. */
	assert_true(session_round(started(session), 100, 10000, 0));
	session_begin(session);
	session_send(session, 1, 100, 0);
	session->model.frozen[1] = true;
	for (int i = 0; i < 400; i++)
	{
		assert_true(session_send(session, 10, 100, -1));
		session_run(session, 5 * US_PER_MS);
	}
	session->model.frozen[1] = false;
	assert_true(session_commit(session));

	int share = session->log->partitions[1].count;

	session_destroy(session);
	return share;
}

static void
adaptive_partitioning_avoids_a_slow_broker(void **state)
{
	assert_in_range(share_of_a_frozen_broker(false, 0), 1700, 2300);
	assert_in_range(share_of_a_frozen_broker(true, 0), 100, 400);
	assert_in_range(share_of_a_frozen_broker(true, 20), 1, 50);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(murmur2_matches_java),
		cmocka_unit_test(each_hash_places_as_its_client),
		cmocka_unit_test(explicit_choices_come_before_the_key),
		cmocka_unit_test(round_robin_skips_a_partition_without_a_leader),
		cmocka_unit_test(keyless_records_stick_for_a_batch),
		cmocka_unit_test(adaptive_partitioning_avoids_a_slow_broker)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

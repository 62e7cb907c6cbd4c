/* Record batches, codecs, splitting, and the pool that bounds them. */
#include "unit/delivery.h"

#include "kafka/producer/internal.h"

static const int default_levels[] = {0, -1, 0, 9, 3};

static void
fill(Model *model, char *bytes, int len, bool compressible)
{
	for (int i = 0; i < len; i++)
		bytes[i] = (char) ('a' + model_random(model, compressible ? 2 : 256));
}

static void
varints_have_the_size_that_is_predicted(void **state)
{
	char bytes[10];

	for (int bit = 0; bit < 63; bit++)
		for (int64_t near = -1; near <= 1; near++)
		{
			int64_t value = (INT64_C(1) << bit) + near;

			assert_int_equal(varint_store(bytes, value) - bytes, varint_size(value));
			assert_int_equal(varint_store(bytes, -value) - bytes, varint_size(-value));
		}
	assert_int_equal(varint_store(bytes, INT64_MIN) - bytes, 10);
	varint_store(bytes, -65);
	assert_memory_equal(bytes, "\x81\x01", 2);
}

/* Nulls, empties, headers, timestamps in any order, and sizes around every boundary. */
static void
check_round_trip(KafkaCodec codec, int level, bool compressible, int32_t broker_limit)
{
	enum
	{
		COUNT = 300
	};
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_EXACTLY_ONCE);
	Model *model = &session->model;
	static char text[80000];
	KafkaRecord sent[COUNT];
	int compressed = 0;

	session->topic_config =
		(KafkaTopicConfig){.batch_size = 200000, .codec = codec, .compression_level = level};
	session->log->max_batch_size = broker_limit;
	fill(model, text, sizeof(text), compressible);
	session_begin(started(session));
	for (int i = 0; i < COUNT; i++)
	{
		int32_t len = (int32_t) model_random(model, i == 100 ? 70000 : i % 2 ? 1000 : 4) - 1;

		sent[i] = session_record((Bytes){text + i, (int32_t) model_random(model, 4) - 1},
								 (Bytes){text + model_random(model, 9000), len});
		sent[i].timestamp_ms += model_random(model, INT64_C(1) << (i % 40)) - 1000;
		sent[i].header_count = 2;
		sent[i].headers[0] = (Bytes){"\2a\1", 3};
		sent[i].headers[1] = (Bytes){"\4id\2x", 5};
		assert_int_equal(session_append(session, sent[i]), KAFKA_APPENDED);
	}
	assert_true(session_commit(session));
	assert_int_equal(session->log->partitions[0].count, COUNT);
	for (int i = 0; i < COUNT; i++)
	{
		const ModelRecord *record = &session->log->partitions[0].log[i];

		assert_true(bytes_equal(record->key, sent[i].key));
		assert_true(bytes_equal(record->value, sent[i].value));
		assert_int_equal(record->timestamp, sent[i].timestamp_ms);
		assert_int_equal(record->header_count, 2);
		assert_int_equal(session->outcomes[i].offset, i);
		compressed += record->codec == codec;
	}
	assert_true(!compressible || compressed == COUNT);
	session_destroy(session);
}

static void
records_survive_every_codec(void **state)
{
	for (KafkaCodec codec = KAFKA_CODEC_NONE; codec <= KAFKA_CODEC_ZSTD; codec++)
	{
		check_round_trip(codec, default_levels[codec], true, 1 << 20);
		check_round_trip(codec, default_levels[codec], false, 1 << 20);
	}
	check_round_trip(KAFKA_CODEC_GZIP, 1, true, 1 << 20);
	check_round_trip(KAFKA_CODEC_LZ4, 4, true, 1 << 20);
	check_round_trip(KAFKA_CODEC_ZSTD, -5, true, 1 << 20);
}

static void
a_batch_that_is_too_large_is_split(void **state)
{
	for (KafkaCodec codec = KAFKA_CODEC_NONE; codec <= KAFKA_CODEC_ZSTD; codec++)
	{
		Session *session = session_create(MODEL_KAFKA_3_9, 1, 2, KAFKA_EXACTLY_ONCE);

		session->topic_config = (KafkaTopicConfig){
			.batch_size = 30000, .codec = codec, .compression_level = default_levels[codec]};
		session->log->max_batch_size = 600;
		assert_true(session_round(started(session), 2000, 50, -1));

		int64_t splits = kafka_producer_metrics(session->producer).batch_splits;

		assert_true(splits > 0);
		/* The topic's limit has been learnt. */
		assert_true(session_round(session, 2000, 50, -1));
		assert_true(kafka_producer_metrics(session->producer).batch_splits - splits < splits / 2);
		assert_delivered_from(session, 0);
		session_destroy(session);
		check_round_trip(codec, default_levels[codec], false, 71000);
	}
}

static void
a_record_that_is_too_large_is_singled_out(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_EXACTLY_ONCE);

	session->topic_config.batch_size = 1 << 19;
	session->log->max_batch_size = 5000;
	session_begin(started(session));
	for (int i = 0; i < 1000; i++)
		session_send(session, 1, i == 400 ? 6000 : i == 900 ? 7000 : i == 901 ? 4900 : 20, -1);
	assert_false(session_commit(session));
	assert_failed(session, KAFKA_FAILURE_REFUSED, KAFKA_MESSAGE_TOO_LARGE);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(session->outcomes[i].refused, i == 400);
	session_destroy(session);
}

static void
invalid_records_are_singled_out(void **state)
{
	/* The one names them, the other has to be asked by halves. */
	for (ModelRelease release = MODEL_KAFKA_4; release <= MODEL_CLASSIC; release++)
	{
		Session *session = started(session_create(release, 1, 1, KAFKA_EXACTLY_ONCE));

		session->log->rejects_marked = true;
		session_begin(session);
		for (int i = 0; i < 50; i++)
			session_append(session,
						   session_record(NULL_BYTES, bytes_of_string(i == 17 ? "!" : "")));
		assert_false(session_commit(session));
		assert_failed(session, KAFKA_FAILURE_REFUSED, KAFKA_INVALID_RECORD);
		assert_int_equal(session->refusals, 1);
		assert_int_equal(session->refusal.tag, 17);
		assert_contains(session->refusal_text,
						release == MODEL_KAFKA_4 ? "broker 0 at model:9000 answered INVALID_RECORD"
												   " for partition 0 of topic \"t\": it is marked"
												 : "INVALID_RECORD");
		session_destroy(session);
	}
}

static void
sequences_wrap_around(void **state)
{
	Session *session = started(session_create(MODEL_KAFKA_3_9, 1, 1, KAFKA_AT_LEAST_ONCE));

	assert_true(session_round(session, 1, 10, 0));
	session->topic->partitions[0]->next_sequence = INT32_MAX - 20;
	session->log->partitions[0].writers->recent[0].sequence = INT32_MAX - 21;
	/* The batch that straddles the wrap is split, too. */
	session->log->max_batch_size = 1000;
	assert_true(session_round(session, 100, 100, 0));
	assert_int_equal(session->topic->partitions[0]->next_sequence, 100 - 21);
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static void
the_pool_reuses_blocks_within_its_limit(void **state)
{
	KafkaPool pool = {.limit = 8192};
	void *block = kafka_pool_take(&pool, 4096);

	assert_int_equal(kafka_pool_block_size(&pool, 513), 1024);
	assert_int_equal(kafka_pool_block_size(&pool, 8193), 8200);
	assert_false(kafka_pool_has_room(&pool, 8192));
	kafka_pool_give(&pool, block, 4096);
	assert_ptr_equal(kafka_pool_take(&pool, 4096), block);
	kafka_pool_give(&pool, block, 4096);
	block = kafka_pool_take(&pool, 8192);
	assert_int_equal(pool.cached, 0);
	kafka_pool_give(&pool, block, 8192);
	kafka_pool_release_cached(&pool);
	assert_int_equal(pool.used + pool.cached, 0);
}

static void
thousands_of_partitions_share_a_small_pool(void **state)
{
	for (KafkaCodec codec = KAFKA_CODEC_NONE; codec <= KAFKA_CODEC_SNAPPY; codec += 2)
	{
		Session *session = session_create(MODEL_KAFKA_3_9, 3, 3000, KAFKA_EXACTLY_ONCE);

		session->config.buffer_memory = 300000;
		session->config.max_request_size = 20000;
		session->topic_config = (KafkaTopicConfig){.batch_size = 1 << 19, .codec = codec};
		session_begin(started(session));

		const KafkaPool *pool = &session->producer->pool;

		for (int i = 0; i < 9000; i++)
		{
			assert_true(session_send(session, 1, i % 1000 ? 100 : 15000, i * 7 % 3000));
			assert_true(pool->used + pool->cached <= 300000);
		}
		assert_true(session_commit(session));
		assert_delivered_from(session, 0);
		assert_true(session->model.largest_request <= 20000);
		assert_int_equal(pool->used, 0);
		session_destroy(session);
	}
}

static void
a_record_may_fill_a_request_or_the_pool(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_AT_LEAST_ONCE);
	static char value[100000];

	session->config.buffer_memory = 50000;
	session->topic_config.codec = KAFKA_CODEC_SNAPPY;
	session_begin(started(session));
	for (int i = 0; i < 3; i++)
		assert_true(session_send(session, 5, 10, 0) && session_send(session, 1, 49000, 0));
	assert_int_equal(session_append(session, session_record(NULL_BYTES, (Bytes){value, 50000})),
					 KAFKA_APPEND_TOO_LARGE);
	session->producer->config.max_request_size = 1000;
	assert_int_equal(session_append(session, session_record(NULL_BYTES, (Bytes){value, 1000})),
					 KAFKA_APPEND_TOO_LARGE);
	assert_true(session_commit(session));
	assert_delivered_from(session, 0);
	session_destroy(session);
}

static void
a_tiny_round_takes_a_tiny_block(void **state)
{
	Session *session = session_create(MODEL_KAFKA_4, 1, 1, KAFKA_EXACTLY_ONCE);

	session->topic_config.batch_size = 1 << 19;
	session_begin(started(session));
	session_send(session, 1, 200, 0);
	assert_int_equal(session->producer->pool.used, KAFKA_POOL_MIN_BLOCK);
	session_destroy(session);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(varints_have_the_size_that_is_predicted),
									   cmocka_unit_test(records_survive_every_codec),
									   cmocka_unit_test(a_batch_that_is_too_large_is_split),
									   cmocka_unit_test(a_record_that_is_too_large_is_singled_out),
									   cmocka_unit_test(invalid_records_are_singled_out),
									   cmocka_unit_test(sequences_wrap_around),
									   cmocka_unit_test(the_pool_reuses_blocks_within_its_limit),
									   cmocka_unit_test(thousands_of_partitions_share_a_small_pool),
									   cmocka_unit_test(a_record_may_fill_a_request_or_the_pool),
									   cmocka_unit_test(a_tiny_round_takes_a_tiny_block)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

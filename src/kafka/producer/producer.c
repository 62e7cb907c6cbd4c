/* The producer's states, from one round to the next. */
#include "kafka/producer/internal.h"

static void poll_producer(void *owner);

static char *
copy_or_empty(const char *string)
{
	return host_strdup(string ? string : "");
}

KafkaProducer *
kafka_producer_create(KafkaClient *client, const KafkaProducerConfig *config,
					  const KafkaProducerCallbacks *callbacks)
{
	KafkaProducer *producer = host_alloc_zero(sizeof(KafkaProducer));

	producer->client = client;
	producer->config = *config;
	producer->config.transactional_id = copy_or_empty(config->transactional_id);
	producer->config.offset_group = copy_or_empty(config->offset_group);
	producer->config.offset_topic = copy_or_empty(config->offset_topic);
	if (config->guarantee != KAFKA_NO_GUARANTEE)
		producer->config.acks = -1;
	producer->callbacks = *callbacks;
	producer->id = -1;
	producer->epoch = -1;
	producer->sequence_resets = 1;
	producer->markers.ended = 1; /* by an earlier producer, perhaps */
	producer->pool.limit = config->buffer_memory;
	producer->window.max_size = 2 * config->buffer_memory;
	client->on_poll = poll_producer;
	client->owner = producer;
	client->without_acks = producer->config.acks == 0;
	return producer;
}

static void
drop_round(KafkaProducer *producer, bool committed)
{
	kafka_watch_round_ended(producer, committed);
	kafka_produce_abandon_all(producer);
	kafka_accumulator_clear(producer);
	kafka_transaction_reset(producer);
	producer->client->owner_problem[0] = '\0';
}

void
kafka_producer_destroy(KafkaProducer *producer)
{
	drop_round(producer, false);
	kafka_watch_abandon_requests(producer);
	kafka_topics_sweep(producer, true);
	kafka_pool_release_cached(&producer->pool);
	kafka_compressor_free(&producer->compressor);
	producer->client->on_poll = NULL;
	host_free(producer->partitions);
	host_free(producer->ready);
	host_free(producer->markers.watched);
	host_free((void *) producer->config.transactional_id);
	host_free((void *) producer->config.offset_group);
	host_free((void *) producer->config.offset_topic);
	host_free(producer);
}

void
kafka_producer_adopt(KafkaProducer *producer, int64_t id, int16_t epoch)
{
	if (id == producer->id && epoch == producer->epoch)
		return;
	/* No leader knows a new id. */
	for (int i = 0; id != producer->id && i < producer->client->metadata.topic_count; i++)
	{
		KafkaTopic *topic = kafka_topic_of(producer->client->metadata.topics[i]);

		for (int32_t index = 0; index < topic->partition_capacity; index++)
			if (topic->partitions[index])
				topic->partitions[index]->pipelining_until = INT64_MIN;
	}
	producer->id = id;
	producer->epoch = epoch;
	producer->sequence_resets++;
}

void
kafka_producer_start(KafkaProducer *producer)
{
	drop_round(producer, false);
	producer->state = KAFKA_PRODUCER_STARTING;
	producer->metrics.starts++;
}

static bool
cluster_has_changed(const KafkaProducer *producer)
{
	return producer->cluster_changes != producer->client->metadata.cluster_changes;
}

static void
continue_starting(KafkaProducer *producer)
{
	KafkaGuarantee guarantee = producer->config.guarantee;

	if (producer->transaction.control.state != KAFKA_REQUEST_IDLE)
		return;
	/*
	 * An idempotent producer keeps its id and raises the epoch by itself (KIP-360).  A batch that
	 * was left in the network then cannot land after those that replace it.
	 */
	if (guarantee == KAFKA_AT_LEAST_ONCE && producer->id >= 0 && producer->epoch < INT16_MAX - 1 &&
		!cluster_has_changed(producer))
		kafka_producer_adopt(producer, producer->id, (int16_t) (producer->epoch + 1));
	else if (guarantee != KAFKA_NO_GUARANTEE)
	{
		kafka_producer_adopt(producer, -1, -1);
		kafka_transaction_obtain_id(producer);
		return;
	}
	producer->cluster_changes = producer->client->metadata.cluster_changes;
	producer->state = KAFKA_PRODUCER_READY;
}

KafkaProducerState
kafka_producer_state(const KafkaProducer *producer)
{
	return producer->state;
}

KafkaProducerMetrics
kafka_producer_metrics(const KafkaProducer *producer)
{
	KafkaProducerMetrics metrics = producer->metrics;

	metrics.buffer_total_bytes = producer->pool.limit;
	metrics.buffer_available_bytes = max64(producer->pool.limit - producer->pool.used, 0);
	metrics.transaction_version = producer->transaction.version;
	return metrics;
}

void
kafka_producer_reset_metrics(KafkaProducer *producer)
{
	const KafkaMetadata *metadata = &producer->client->metadata;
	const KafkaRecordMetrics *records = &producer->metrics.records;

	if (records->records_sent + records->records_retried + records->records_refused > 0)
		for (int i = 0; i < metadata->topic_count; i++)
			kafka_topic_of(metadata->topics[i])->metrics = (KafkaRecordMetrics){0};
	producer->metrics = (KafkaProducerMetrics){0};
}

const KafkaFailure *
kafka_producer_failure(const KafkaProducer *producer)
{
	return producer->state == KAFKA_PRODUCER_FAILED ? &producer->failure : NULL;
}

/* The round is dropped later in the poll, since responses may still refer to it. */
void
kafka_producer_fail(KafkaProducer *producer, KafkaFailureKind kind, int error, const char *message)
{
	if (producer->state != KAFKA_PRODUCER_FAILED)
		producer->metrics.rounds_failed++;
	else if (producer->failure.kind != KAFKA_FAILURE_ABORTABLE || kind == KAFKA_FAILURE_ABORTABLE)
		return;
	kafka_format(producer->failure_text, "%s", message);
	producer->failure = (KafkaFailure){kind, (int16_t) error, producer->failure_text};
	producer->state = KAFKA_PRODUCER_FAILED;
	producer->client->progressed = true;
}

void
kafka_producer_fail_with(KafkaProducer *producer, int error, const char *message)
{
	KafkaErrorClass error_class = kafka_error_class(error);
	KafkaFailureKind kind = KAFKA_FAILURE_ABORTABLE;

	if (error_class == KAFKA_CLASS_FENCED)
		kind = KAFKA_FAILURE_FENCED;
	else if (error_class == KAFKA_CLASS_FATAL || error_class == KAFKA_CLASS_BAD_TOPIC)
		kind = KAFKA_FAILURE_FATAL;
	kafka_producer_fail(producer, kind, error, message);
}

void
kafka_producer_refuse(KafkaProducer *producer, const KafkaRefusal *refusal)
{
	producer->callbacks.refused(producer->callbacks.context, refusal);
	kafka_producer_fail(producer, KAFKA_FAILURE_REFUSED, refusal->error, refusal->message);
}

void
kafka_producer_begin(KafkaProducer *producer, int64_t offset, const char *metadata)
{
	if (producer->state != KAFKA_PRODUCER_READY)
		return;
	producer->state = KAFKA_PRODUCER_IN_ROUND;
	producer->delivery_timeout_ms = producer->config.delivery_timeout_ms;
	producer->began_at = producer->committing_at = KAFKA_NEVER;
	kafka_window_update(&producer->window, 0, producer->client->throttled_until,
						producer->client->now);
	kafka_transaction_set_offset(producer, offset, metadata);
}

void
kafka_producer_limit_round(KafkaProducer *producer, int32_t timeout_ms)
{
	producer->delivery_timeout_ms = (int32_t) min64(producer->delivery_timeout_ms, timeout_ms);
}

void
kafka_producer_commit(KafkaProducer *producer, int64_t offset, const char *metadata)
{
	if (producer->state != KAFKA_PRODUCER_IN_ROUND)
		return;
	kafka_producer_flush(producer);
	kafka_transaction_set_offset(producer, offset, metadata);
	producer->state = KAFKA_PRODUCER_COMMITTING;
}

void
kafka_producer_finish_round(KafkaProducer *producer)
{
	kafka_sample_add(&producer->metrics.commit_time_us,
					 producer->client->now - producer->committing_at);
	drop_round(producer, true);
	producer->state = KAFKA_PRODUCER_READY;
}

static bool
is_in_round(const KafkaProducer *producer)
{
	return producer->state == KAFKA_PRODUCER_IN_ROUND ||
		   producer->state == KAFKA_PRODUCER_COMMITTING;
}

static void
poll_producer(void *owner)
{
	KafkaProducer *producer = owner;
	int64_t now = producer->client->now;

	if (producer->state == KAFKA_PRODUCER_STARTING)
		continue_starting(producer);
	else if ((is_in_round(producer) || producer->state == KAFKA_PRODUCER_READY) &&
			 cluster_has_changed(producer))
		kafka_producer_fail(producer, KAFKA_FAILURE_ABORTABLE, KAFKA_INCONSISTENT_CLUSTER_ID,
							"another Kafka cluster answers at the same address now");
	if (is_in_round(producer))
		producer->began_at = min64(producer->began_at, now);
	if (producer->state == KAFKA_PRODUCER_COMMITTING)
		producer->committing_at = min64(producer->committing_at, now);
	if (producer->state != KAFKA_PRODUCER_FAILED)
		kafka_transaction_poll(producer);
	kafka_watch_poll(producer);
	if (is_in_round(producer))
		kafka_sender_poll(producer);
	if (producer->state == KAFKA_PRODUCER_FAILED)
		drop_round(producer, false);
	if (producer->state == KAFKA_PRODUCER_READY && producer->closed_topics > 0)
		kafka_topics_sweep(producer, false);
}

/* What becomes of a batch that has been in flight: acknowledged, retried, split or refused. */
#include "kafka/producer/internal.h"

/* How long an acknowledgement shows that the leader knows our producer id.  It keeps it a day. */
#define PIPELINING_US US_PER_SECOND

void
kafka_partition_clear_error(KafkaPartition *partition)
{
	host_free(partition->error_text);
	partition->error_text = NULL;
	partition->error = KAFKA_NONE;
	partition->failures = 0;
	partition->waiting_since = KAFKA_NEVER;
}

static void
unmark_in_flight(KafkaBatch *batch)
{
	host_assert(batch->in_flight && batch->partition->in_flight > 0);
	batch->in_flight = false;
	batch->partition->in_flight--;
}

static void
acknowledge(KafkaBatch *batch, int64_t base_offset, const KafkaConnection *connection)
{
	KafkaPartition *partition = batch->partition;
	KafkaProducer *producer = partition->topic->producer;

	if (batch == partition->first)
	{
		kafka_partition_clear_error(partition);
		partition->pipelining_leader = connection->broker->id;
		partition->pipelining_until = producer->client->now + PIPELINING_US;
		partition->avoided_until = INT64_MIN;
	}
	kafka_window_update(&producer->window, batch->size, producer->client->throttled_until,
						producer->client->now);
	if (base_offset < 0 || base_offset > INT64_MAX - batch->count)
		base_offset = -1;
	kafka_watch_acknowledged(partition, base_offset, batch->count);
	producer->callbacks.acknowledged(producer->callbacks.context, partition->index, base_offset,
									 kafka_batch_tags(batch), batch->count);
	kafka_partition_remove(partition, batch);
}

/* Only the oldest batch's error is recorded.  Later batches fail merely because that one did. */
static void
retry(KafkaBatch *batch, int error, const char *text, const KafkaConnection *connection,
	  int64_t backoff_us)
{
	KafkaPartition *partition = batch->partition;
	KafkaTopicMetadata *metadata = &partition->topic->metadata;

	if (batch != partition->first)
		return;
	host_free(partition->error_text);
	partition->error_text = host_strdup(text);
	partition->error = error;
	partition->failed_leader = connection->broker->id;
	partition->retry_at = connection->client->now + backoff_us;
	if (partition->index < metadata->partition_count &&
		metadata->leaders[partition->index].id == connection->broker->id)
		metadata->leaders[partition->index].has_failed = true;
}

/* This does not count against "retries": it may be an outage, which is waited out. */
void
kafka_batch_lost(KafkaBatch *batch, const KafkaConnection *connection)
{
	char text[KAFKA_TEXT_SIZE];

	unmark_in_flight(batch);
	batch->losses += batch->losses < INT16_MAX;
	batch->partition->pipelining_until = INT64_MIN;
	kafka_format(text, "partition %d of topic \"%s\": %s", batch->partition->index,
				 batch->partition->topic->metadata.name, connection->error);
	retry(batch, KAFKA_NETWORK_EXCEPTION, text, connection, 0);
}

static void
retry_answered(const KafkaBatchOutcome *outcome, const char *text,
			   const KafkaConnection *connection)
{
	KafkaBatch *batch = outcome->batch;
	KafkaPartition *partition = batch->partition;
	KafkaTopicMetadata *metadata = &partition->topic->metadata;

	if (outcome->error == KAFKA_CONCURRENT_TRANSACTIONS)
		retry(batch, outcome->error, text, connection,
			  kafka_concurrent_backoff(connection->client, batch->attempts));
	else
	{
		retry(batch, outcome->error, text, connection,
			  kafka_retry_backoff(connection->client, partition->failures));
		partition->failures += batch == partition->first && partition->failures < INT32_MAX;
	}
	if (outcome->new_leader.id >= 0 && partition->index < metadata->partition_count &&
		outcome->new_leader.epoch > metadata->leaders[partition->index].epoch)
		metadata->leaders[partition->index] = outcome->new_leader;
}

static void
refuse(KafkaBatch *batch, KafkaRefusalScope scope, int32_t record, int error, const char *text)
{
	KafkaTopic *topic = batch->partition->topic;
	int32_t records = scope == KAFKA_REFUSED_RECORD ? 1 : batch->count;

	topic->metrics.records_refused += records;
	topic->producer->metrics.records.records_refused += records;
	kafka_producer_refuse(topic->producer,
						  &(KafkaRefusal){scope, topic, batch->partition->index,
										  kafka_batch_tags(batch)[record], (int16_t) error, text,
										  batch->count == 1 ? batch->wire.len : 0,
										  batch->count == 1 ? batch->size : 0});
}

/* KIP-467: the broker has named the records that it objects to. */
static void
refuse_named_records(KafkaBatchOutcome *outcome, const char *summary)
{
	for (int32_t i = 0; i < outcome->record_error_count; i++)
	{
		int32_t index = wire_get_int32(&outcome->record_errors);
		Bytes reason = wire_get_string(&outcome->record_errors);
		char text[KAFKA_TEXT_SIZE];

		wire_get_end(&outcome->record_errors);
		kafka_format(text, "%s", summary);
		kafka_append_remote(text, reason.len > 0 ? reason : outcome->message);
		refuse(outcome->batch, KAFKA_REFUSED_RECORD, index, outcome->error, text);
	}
}

static void
split(KafkaBatch *batch, bool too_large)
{
	KafkaTopic *topic = batch->partition->topic;

	if (too_large)
		topic->batch_limit = (int32_t) min64(topic->batch_limit, batch->size / 2);
	/* Each split narrows the search for the bad record, so it restarts the delivery timeout. */
	if (batch == batch->partition->first)
		kafka_partition_clear_error(batch->partition);
	kafka_partition_split(batch->partition, batch);
}

static void
handle_error(KafkaBatchOutcome *outcome, const KafkaConnection *connection)
{
	KafkaBatch *batch = outcome->batch;
	KafkaPartition *partition = batch->partition;
	KafkaProducer *producer = partition->topic->producer;
	int error = outcome->error;
	KafkaErrorClass error_class = kafka_error_class(error);
	char text[KAFKA_TEXT_SIZE];

	kafka_format(text, "%s answered %s for partition %d of topic \"%s\"", connection->broker->name,
				 kafka_error_name(error), partition->index, partition->topic->metadata.name);
	if (error_class == KAFKA_CLASS_BAD_RECORD && outcome->record_error_count > 0)
	{
		refuse_named_records(outcome, text);
		return;
	}
	kafka_append_remote(text, outcome->message);

	if (error_class == KAFKA_CLASS_RETRIABLE || error_class == KAFKA_CLASS_UNEXPECTED ||
		(batch != partition->first &&
		 (error == KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER || error == KAFKA_UNKNOWN_PRODUCER_ID)))
		retry_answered(outcome, text, connection);
	else if (error_class == KAFKA_CLASS_BAD_TOPIC)
		refuse(batch, KAFKA_REFUSED_TOPIC, 0, error, text);
	else if (error_class != KAFKA_CLASS_TOO_LARGE && error_class != KAFKA_CLASS_BAD_RECORD)
	{
		/* From a leader, a stale epoch most often means that the transaction timed out. */
		if (error == KAFKA_INVALID_PRODUCER_EPOCH)
			kafka_producer_fail(producer, KAFKA_FAILURE_ABORTABLE, error, text);
		else
			kafka_producer_fail_with(producer, error, text);
		/* Raising the epoch will not help an id that the leader rejects. */
		if (error != KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER)
			kafka_producer_adopt(producer, -1, -1);
	}
	else if (batch->count > 1)
		split(batch, error_class == KAFKA_CLASS_TOO_LARGE);
	else
		refuse(batch, KAFKA_REFUSED_RECORD, 0, error, text);
}

void
kafka_batch_answered(KafkaBatchOutcome *outcome, const KafkaConnection *connection)
{
	KafkaBatch *batch = outcome->batch;

	unmark_in_flight(batch);
	if (outcome->error == KAFKA_NONE)
		acknowledge(batch, outcome->base_offset, connection);
	else if (outcome->error == KAFKA_DUPLICATE_SEQUENCE_NUMBER)
		acknowledge(batch, -1, connection);
	else
	{
		batch->partition->pipelining_until = INT64_MIN;
		handle_error(outcome, connection);
	}
}

/* Which batches go out next, and when to give a partition up. */
#include <stdlib.h>

#include "kafka/producer/internal.h"

/* A leader recognises a repeated batch only among the last five. */
#define IDEMPOTENCE_WINDOW 5
/* What a batch adds to a request besides itself and its topic's name. */
#define BATCH_FRAMING 16
/* A new topic may be unknown to one broker for a moment. */
#define ERRORS_BEFORE_REFUSAL 3
#define AVOID_US (10 * US_PER_SECOND)
#define DEGRADED_US (60 * US_PER_SECOND)

static void
refuse_queue(KafkaPartition *partition, KafkaRefusalScope scope, int error, const char *message)
{
	KafkaTopic *topic = partition->topic;

	for (KafkaBatch *batch = partition->first; batch; batch = batch->next)
	{
		topic->metrics.records_refused += batch->count;
		topic->producer->metrics.records.records_refused += batch->count;
	}
	kafka_producer_refuse(topic->producer, &(KafkaRefusal){scope, topic, partition->index, 0,
														   (int16_t) error, message});
}

/* False if the partition is no longer in the metadata that its batches were made for. */
static bool
check_topic(KafkaPartition *partition)
{
	KafkaTopic *topic = partition->topic;
	KafkaTopicMetadata *metadata = &topic->metadata;
	char text[KAFKA_TEXT_SIZE];

	metadata->used_at = topic->producer->client->now;
	if (partition->topic_id_changes != metadata->id_changes ||
		(metadata->partition_count > 0 && partition->index >= metadata->partition_count))
	{
		kafka_format(text, "topic \"%s\" was deleted and created again", metadata->name);
		kafka_producer_fail(topic->producer, KAFKA_FAILURE_ABORTABLE, KAFKA_INCONSISTENT_TOPIC_ID,
							text);
		return false;
	}

	KafkaAppendResult found = kafka_topic_check(topic, -1);

	if (found == KAFKA_APPEND_TOPIC_DENIED ||
		(found == KAFKA_APPEND_NO_TOPIC && metadata->consecutive_errors >= ERRORS_BEFORE_REFUSAL))
	{
		kafka_topic_describe_error(topic, text);
		refuse_queue(partition, KAFKA_REFUSED_TOPIC, metadata->error, text);
	}
	return found == KAFKA_APPENDED;
}

static int
describe_wait(const KafkaPartition *partition, const KafkaConnection *connection, char *text)
{
	const char *name = partition->topic->metadata.name;

	if (connection == NULL)
	{
		kafka_format(text, "partition %d of topic \"%s\" has no leader", partition->index, name);
		return KAFKA_LEADER_NOT_AVAILABLE;
	}
	if (connection->failing)
	{
		kafka_format(text, "partition %d of topic \"%s\": %s", partition->index, name,
					 connection->error);
		return KAFKA_NETWORK_EXCEPTION;
	}
	if (partition->error_text)
	{
		kafka_format(text, "%s", partition->error_text);
		return partition->error;
	}
	kafka_format(text, "partition %d of topic \"%s\": %s is slow to answer", partition->index, name,
				 connection->broker->name);
	return KAFKA_REQUEST_TIMED_OUT;
}

void
kafka_sender_note_unavailable(KafkaProducer *producer)
{
	producer->degraded_until = producer->client->now + DEGRADED_US;
}

/*
 * How long a partition may keep the round waiting.  The full timeout covers a broker's crash until
 * the cluster has replaced it.  A partition without a leader has no replica to take over, and once
 * one partition has been given up, the next that fails most likely has the same lasting cause.
 */
static int32_t
timeout_ms_for(const KafkaPartition *partition, const KafkaConnection *connection)
{
	const KafkaProducer *producer = partition->topic->producer;
	bool has_error = partition->error_text && partition->error != KAFKA_CONCURRENT_TRANSACTIONS;

	if (connection == NULL ||
		((connection->failing || has_error) && producer->client->now < producer->degraded_until))
		return (int32_t) min64(producer->delivery_timeout_ms, KAFKA_SLOW_US / US_PER_MS);
	return producer->delivery_timeout_ms;
}

static void
give_up(KafkaPartition *partition, KafkaConnection *connection, bool out_of_retries)
{
	KafkaProducer *producer = partition->topic->producer;
	char cause[KAFKA_TEXT_SIZE];
	char text[KAFKA_TEXT_SIZE];
	int error = describe_wait(partition, connection, cause);

	if (out_of_retries)
		kafka_format(text, "not delivered after %d retries: %s", producer->config.retries, cause);
	else
		kafka_format(text, "not delivered within %d ms: %s", timeout_ms_for(partition, connection),
					 cause);
	if (kafka_may_be_too_large(partition->first, partition->first->wire.len))
		kafka_append_remote(
			text,
			bytes_of_string("if the record is too large for the broker, lower max.request.size"));
	kafka_sender_note_unavailable(producer);
	partition->avoided_until = producer->client->now + AVOID_US;
	refuse_queue(partition, KAFKA_REFUSED_PARTITION, error, text);
	/* A silent leader counts as unavailable until it answers on a new connection. */
	if (connection && error == KAFKA_REQUEST_TIMED_OUT && partition->error_text == NULL)
		kafka_connection_fail(connection, "no answer within %d ms", producer->delivery_timeout_ms);
}

/* Times a partition's wait for its next acknowledgement, and looks for a new leader meanwhile. */
static void
check_timeouts(KafkaPartition *partition, KafkaConnection *connection)
{
	KafkaProducer *producer = partition->topic->producer;
	KafkaClient *client = producer->client;
	KafkaTopicMetadata *metadata = &partition->topic->metadata;
	int64_t clock = kafka_cluster_clock(client);
	int64_t timeout_us = timeout_ms_for(partition, connection) * US_PER_MS;

	/* Time spent throttled does not count against the partition. */
	if (partition->waiting_since == KAFKA_NEVER ||
		(connection && connection->throttled_until > client->now))
	{
		partition->waiting_since =
			clock + (connection ? max64(connection->throttled_until - client->now, 0) : 0);
		partition->lookups_before_waiting = metadata->asked;
	}

	int64_t began = client->now - (clock - partition->waiting_since);
	bool slow = kafka_is_due(client, began + min64(KAFKA_SLOW_US, timeout_us / 4));

	if (slow || connection == NULL || connection->failing || partition->error_text)
	{
		if (producer->client->owner_problem[0] == '\0')
			describe_wait(partition, connection, producer->client->owner_problem);
		if (connection && connection->failing)
			metadata->leaders[partition->index].has_failed = true;
		kafka_metadata_want(client, metadata);
	}
	if (partition->failures > producer->config.retries)
		give_up(partition, connection, true);
	else if (kafka_is_due(client, began + timeout_us) && client->clock_stopped_at == KAFKA_NEVER &&
			 metadata->answered > partition->lookups_before_waiting)
		give_up(partition, connection, false);
	/* WarpStream names any agent as the leader, so only a higher epoch shows a real change. */
	else if (partition->in_flight > 0 && connection && partition->connection != connection &&
			 metadata->leaders[partition->index].epoch > partition->sent_leader_epoch &&
			 kafka_connection_is_slow(partition->connection))
		kafka_connection_fail(partition->connection, "it is silent, and no longer the leader");
}

/*
 * A leader that has no state for our id accepts any first sequence, so a second batch could
 * overtake a first that failed.  Batches therefore go one at a time until this leader has lately
 * acknowledged one, and again after any error.
 */
static KafkaBatch *
next_to_send(KafkaPartition *partition, KafkaConnection *connection)
{
	KafkaClient *client = connection->client;
	KafkaBatch *batch = partition->first;

	if (partition->in_flight == 0)
	{
		bool backing_off = partition->error_text &&
						   partition->failed_leader == connection->broker->id &&
						   !kafka_is_due(client, partition->retry_at);

		return backing_off ? NULL : batch;
	}
	if (partition->connection != connection || partition->pipelining_until < client->now ||
		partition->pipelining_leader != connection->broker->id ||
		partition->in_flight >= IDEMPOTENCE_WINDOW)
		return NULL;
	for (int i = 0; i < partition->in_flight; i++, batch = batch->next)
		if (!batch->in_flight || batch->attempts > 1)
			return NULL;
	return batch && batch->attempts == 0 ? batch : NULL;
}

/* The partition's markers are in doubt.  Once the coordinator is done, the leader is to blame. */
static void
await_watch(KafkaPartition *partition, KafkaConnection *connection)
{
	char text[KAFKA_TEXT_SIZE];

	if (partition->watch.is_suspect)
	{
		kafka_suspect_describe(partition, text);
		refuse_queue(partition, KAFKA_REFUSED_PARTITION, KAFKA_LEADER_NOT_AVAILABLE, text);
	}
	else if (partition->topic->producer->transaction.offset_accepted)
		check_timeouts(partition, connection);
}

static KafkaBatch *
ready_batch(KafkaPartition *partition)
{
	KafkaProducer *producer = partition->topic->producer;

	if (!check_topic(partition))
		return NULL;

	KafkaBroker *leader = kafka_leader_of(partition->topic, partition->index);
	KafkaConnection *connection = leader ? &leader->connections[KAFKA_TRAFFIC_DATA] : NULL;

	if (!kafka_watch_admits(partition))
	{
		await_watch(partition, connection);
		return NULL;
	}
	if (!kafka_transaction_admits(producer, partition, connection))
	{
		/* Connect while the coordinator is at work. */
		if (connection && !connection->failing && connection->state == KAFKA_CONNECTION_CLOSED)
			connection->wanted = true;
		return NULL;
	}
	check_timeouts(partition, connection);
	if (connection == NULL || connection->in_flight_count >= producer->client->config.max_in_flight)
		return NULL;

	KafkaBatch *batch = next_to_send(partition, connection);

	if (batch == NULL || connection->unwritten)
		return NULL;
	host_assert(partition->in_flight == 0 || partition->connection == connection);
	partition->connection = connection;
	return batch;
}

static int
by_broker_then_age(const void *a, const void *b)
{
	const KafkaBatch *x = *(KafkaBatch *const *) a;
	const KafkaBatch *y = *(KafkaBatch *const *) b;
	int order =
		compare64(x->partition->connection->broker->id, y->partition->connection->broker->id);

	return order != 0 ? order : compare64((int64_t) x->serial, (int64_t) y->serial);
}

/* One request to each broker.  The oldest batches go first, so no partition starves. */
static void
send_ready(KafkaProducer *producer, int count)
{
	KafkaBatch **ready = producer->ready;

	qsort(ready, (size_t) count, sizeof(void *), by_broker_then_age);
	for (int start = 0, end = 0; start < count; start = end)
	{
		KafkaConnection *connection = ready[start]->partition->connection;
		int64_t size = 0;
		int taken = 0;

		for (; end < count && ready[end]->partition->connection == connection; end++)
		{
			size += ready[end]->wire.len + BATCH_FRAMING +
					(int64_t) strlen(ready[end]->partition->topic->metadata.name);
			taken += taken == 0 || size <= kafka_request_size_limit(producer);
		}
		if (kafka_connection_acquire(connection))
			kafka_produce_send(producer, connection, ready + start, taken);
	}
}

void
kafka_sender_poll(KafkaProducer *producer)
{
	int count = 0;

	producer->client->owner_problem[0] = '\0';
	for (int i = 0; i < producer->partition_count; i++)
	{
		KafkaPartition *partition = producer->partitions[i];
		KafkaBatch *batch = NULL;

		/* AddPartitionsToTxn can be stuck on a deleted topic before any batch is closed. */
		if (partition->first)
			batch = ready_batch(partition);
		else
			check_topic(partition);
		if (batch == NULL)
			continue;
		producer->ready =
			kafka_grow(producer->ready, count, &producer->ready_capacity, sizeof(void *));
		producer->ready[count++] = batch;
	}
	if (count > 0 && producer->state != KAFKA_PRODUCER_FAILED)
		send_ready(producer, count);
}

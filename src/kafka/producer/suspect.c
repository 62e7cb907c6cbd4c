/* The partitions that may lack a marker, as the producer's caller sees them. */
#include "kafka/producer/internal.h"

#define FIRST_SETTLE_BACKOFF_MS 50
#define MOST_SETTLE_BACKOFF_MS 15000

void
kafka_suspect_begin(KafkaPartition *partition)
{
	KafkaMarkers *markers = &partition->topic->producer->markers;
	KafkaWatch *watch = kafka_watch(partition);

	if (watch->is_suspect || !markers->can_be_dropped)
		return;
	watch->is_suspect = watch->is_unsaved = true;
	markers->suspect_count++;
	markers->news++;
}

void
kafka_suspect_describe(const KafkaPartition *partition, char *text)
{
	kafka_format(text, "partition %d of topic \"%s\" %s", partition->index,
				 partition->topic->metadata.name,
				 kafka_leader_of(partition->topic, partition->index)
					 ? "may have a transaction that Kafka left open, which must end first"
					 : "has no leader");
}

bool
kafka_markers_need_start(const KafkaProducer *producer)
{
	const KafkaMarkers *markers = &producer->markers;

	if (markers->has_version_2 &&
		producer->transaction.version != (markers->suspect_count > 0 ? 1 : 2))
		return true;
	for (int i = 0; markers->suspect_count > 0 && i < markers->watched_count; i++)
	{
		const KafkaWatch *watch = &markers->watched[i]->watch;

		if (watch->is_suspect && watch->last_transaction > markers->completed)
			return true;
	}
	return false;
}

bool
kafka_markers_doubt_abort(const KafkaProducer *producer)
{
	const KafkaMarkers *markers = &producer->markers;

	for (int i = 0; markers->can_be_dropped && i < markers->watched_count; i++)
		if (markers->watched[i]->watch.may_have_aborted && !markers->watched[i]->watch.is_suspect)
			return true;
	return false;
}

/* Partition 0 stands for a topic whose metadata has yet to come, and must not be saved as such. */
static int64_t
unknown_since_round(const KafkaPartition *partition)
{
	const KafkaTopic *topic = partition->topic;

	return topic->is_watched || topic->metadata.consecutive_errors >= ERRORS_OF_CLOSED_TOPIC
			   ? partition->watch.unknown_since_round
			   : 0;
}

bool
kafka_suspect_next(const KafkaProducer *producer, int *position, KafkaSuspect *suspect)
{
	const KafkaMarkers *markers = &producer->markers;

	while (markers->suspect_count > 0 && *position < markers->watched_count)
	{
		const KafkaPartition *partition = markers->watched[(*position)++];
		const KafkaWatch *watch = &partition->watch;

		if (!watch->is_suspect)
			continue;
		*suspect = (KafkaSuspect){.topic = partition->topic,
								  .partition = partition->index,
								  .is_unsaved = watch->is_unsaved || watch->unproven_count > 0 ||
												unknown_since_round(partition) > 0,
								  .unproven_from = INT64_MAX,
								  .unknown_since_round = unknown_since_round(partition),
								  .open_at = watch->open_at,
								  .has_answer = watch->has_answer,
								  .is_gone = watch->is_gone,
								  .stable_offset = watch->stable_offset,
								  .epoch_start = watch->epoch_start,
								  .is_stuck = kafka_watch_is_stuck(watch),
								  .may_have_aborted = watch->may_have_aborted,
								  .may_settle = producer->client->now >= watch->settle_at};
		for (int i = 0; i < watch->unproven_count; i++)
			suspect->unproven_from = min64(suspect->unproven_from, watch->unproven[i].first);
		return true;
	}
	return false;
}

void
kafka_suspect_saved(KafkaTopic *topic, int32_t partition)
{
	KafkaMarkers *markers = &topic->producer->markers;
	KafkaWatch *watch = kafka_watch(kafka_topic_partition(topic, partition));

	if (!watch->is_suspect)
	{
		watch->is_suspect = watch->may_have_aborted = true;
		watch->last_transaction = markers->ended;
		markers->suspect_count++;
	}
	watch->is_unsaved = watch->has_answer = false;
	watch->unproven_count = 0;
	watch->unknown_since_round -= unknown_since_round(topic->partitions[partition]);
	watch->open_at = -1;
}

void
kafka_suspect_settle(KafkaTopic *topic, int32_t partition_index)
{
	KafkaProducer *producer = topic->producer;
	KafkaPartition *partition = kafka_topic_partition(topic, partition_index);
	KafkaWatch *watch = &partition->watch;

	host_assert(watch->is_suspect && producer->transaction.version == 1);
	if (producer->state != KAFKA_PRODUCER_IN_ROUND || watch->is_settling)
		return;
	kafka_partition_join_round(partition);
	watch->is_settling = true;
	watch->settle_at =
		producer->client->now + kafka_backoff(producer->client, FIRST_SETTLE_BACKOFF_MS,
											  MOST_SETTLE_BACKOFF_MS, watch->attempts);
	watch->attempts += watch->attempts < INT16_MAX;
}

bool
kafka_markers_are_enlisted(const KafkaProducer *producer)
{
	return producer->transaction.offset_accepted &&
		   producer->transaction.partitions_added == producer->partition_count;
}

void
kafka_suspect_clear(KafkaTopic *topic, int32_t partition)
{
	KafkaWatch *watch = &kafka_topic_partition(topic, partition)->watch;

	host_assert(watch->is_suspect && topic->producer->markers.suspect_count > 0);
	watch->is_suspect = watch->is_gone = watch->may_have_aborted = false;
	watch->doubted_since = KAFKA_NEVER;
	watch->attempts = 0;
	topic->producer->markers.suspect_count--;
}

/* Notes what each round leaves unproven, and keeps later rounds from writing on top of a doubt. */
#include "kafka/producer/internal.h"

/* A broker that stays connected cannot lose its partitions and get them back in this time. */
#define ACKNOWLEDGEMENT_TRUSTED_US (2 * US_PER_SECOND)

/* Rounds that follow each other closely share one question to the leader. */
#define FIRST_QUESTION_US (500 * US_PER_MS)
#define HURRIED_QUESTION_US (5 * US_PER_MS)

void
kafka_watch_init(KafkaWatch *watch)
{
	*watch = (KafkaWatch){.first_offset = -1,
						  .last_first_offset = -1,
						  .acknowledged_at = INT64_MIN,
						  .stable_offset = -1,
						  .doubted_since = KAFKA_NEVER,
						  .open_at = -1};
}

/* Puts the partition on the list that kafka_watch_poll() works through. */
KafkaWatch *
kafka_watch(KafkaPartition *partition)
{
	KafkaTopic *topic = partition->topic;
	KafkaMarkers *markers = &topic->producer->markers;
	KafkaWatch *watch = &partition->watch;

	if (watch->is_listed)
		return watch;
	markers->watched = kafka_grow(markers->watched, markers->watched_count,
								  &markers->watched_capacity, sizeof(void *));
	markers->watched[markers->watched_count++] = partition;
	topic->watched_partitions++;
	watch->is_listed = true;
	watch->topic_id_changes = topic->metadata.id_changes;
	watch->ask_at = topic->producer->client->now + FIRST_QUESTION_US;
	markers->poll_at = min64(markers->poll_at, watch->ask_at);
	return watch;
}

/* An earlier producer with our id may have been aborted on any partition of the topic. */
void
kafka_watch_topic(KafkaTopic *topic)
{
	KafkaMarkers *markers = &topic->producer->markers;

	if (topic->is_watched || topic->metadata.partition_count == 0)
		return;
	for (int32_t i = 0; i < topic->metadata.partition_count; i++)
	{
		KafkaWatch *watch = kafka_watch(kafka_topic_partition(topic, i));

		watch->may_have_aborted = true;
		watch->last_transaction = max64(watch->last_transaction, markers->completed);
		if (watch->unknown_since_round == 0)
			watch->unknown_since_round = topic->partitions[0]->watch.unknown_since_round;
	}
	topic->is_watched = true;
}

static void
add_unproven(KafkaWatch *watch, KafkaWritten written)
{
	host_assert(written.first >= 0 && written.first < written.end);
	watch->unproven = kafka_grow(watch->unproven, watch->unproven_count, &watch->unproven_capacity,
								 sizeof(KafkaWritten));
	watch->unproven[watch->unproven_count++] = written;
}

void
kafka_markers_watch_record(KafkaTopic *topic, int32_t partition, int64_t offset, int64_t round)
{
	int64_t transaction = topic->producer->markers.ended;
	KafkaWatch *watch =
		kafka_watch(kafka_topic_partition(topic, offset < 0 || partition < 0 ? 0 : partition));
	KafkaWritten *last = watch->unproven_count ? &watch->unproven[watch->unproven_count - 1] : NULL;

	watch->last_transaction = transaction;
	if (partition < 0 || offset < 0)
	{
		/* Partition 0 stands for the topic until we know how many it has. */
		if (watch->unknown_since_round == 0)
			watch->unknown_since_round = round;
		topic->is_watched &= topic->last_unknown_round == round;
		topic->last_unknown_round = round;
		kafka_watch_topic(topic);
	}
	else if (last && last->end == offset)
		last->end++;
	else
		add_unproven(watch, (KafkaWritten){round, transaction, offset, offset + 1});
}

bool
kafka_markers_can_be_dropped(const KafkaProducer *producer)
{
	return producer->markers.can_be_dropped;
}

void
kafka_markers_number_round(KafkaProducer *producer, int64_t round)
{
	producer->markers.round = round;
}

void
kafka_markers_defer_records(KafkaProducer *producer, bool defer)
{
	producer->markers.defers_records = defer;
}

bool
kafka_markers_defers_records(const KafkaProducer *producer)
{
	return producer->markers.defers_records;
}

void
kafka_watch_acknowledged(KafkaPartition *partition, int64_t base_offset, int32_t count)
{
	KafkaWatch *watch = &partition->watch;
	const KafkaTopicMetadata *metadata = &partition->topic->metadata;

	watch->acknowledged_at = partition->topic->producer->client->now;
	if (watch->unproven_count == 0 && partition->index < metadata->partition_count)
		watch->leader_epoch = metadata->leaders[partition->index].epoch;
	if (base_offset < 0)
		return;
	if (watch->first_offset < 0 || base_offset < watch->first_offset)
		watch->first_offset = base_offset;
	watch->end_offset = max64(watch->end_offset, base_offset + count);
}

/* A commit ends whatever was open on its partitions, so what we saw there before is out of date. */
void
kafka_watch_round_ending(KafkaProducer *producer)
{
	producer->markers.ended++;
	for (int i = 0; i < producer->partition_count; i++)
	{
		KafkaWatch *watch = &producer->partitions[i]->watch;

		watch->last_transaction = producer->markers.ended;
		watch->has_answer = false;
		watch->open_at = -1;
	}
}

void
kafka_watch_round_ended(KafkaProducer *producer, bool committed)
{
	KafkaMarkers *markers = &producer->markers;

	if (producer->config.guarantee != KAFKA_EXACTLY_ONCE)
		return;
	markers->ended += !committed;
	markers->defers_records = false;
	for (int i = 0; i < producer->partition_count; i++)
	{
		KafkaWatch *watch = kafka_watch(producer->partitions[i]);

		if (committed && watch->first_offset >= 0)
			add_unproven(watch, (KafkaWritten){markers->round, markers->ended, watch->first_offset,
											   watch->end_offset});
		if (watch->first_offset >= 0)
			watch->last_first_offset = watch->first_offset;
		/* Before Kafka 4 this only serves to name a partition that the coordinator waits for. */
		watch->may_have_aborted |= !committed && (watch->has_sent || !markers->can_be_dropped);
		watch->is_unsaved |= watch->is_suspect && watch->unproven_count > 0;
		watch->last_transaction = markers->ended;
		watch->has_sent = watch->has_answer = watch->is_settling = false;
		watch->first_offset = -1;
		watch->end_offset = 0;
	}
}

void
kafka_watch_completed(KafkaProducer *producer)
{
	producer->markers.completed = producer->markers.ended;
}

/*
 * Waiting for proof of each marker would add a round trip to every round.  So a round may follow an
 * unproven commit, as long as nothing suggests that the partition has been offline.
 */
static bool
has_stayed_online(const KafkaPartition *partition)
{
	const KafkaWatch *watch = &partition->watch;
	const KafkaTopic *topic = partition->topic;
	const KafkaProducer *producer = topic->producer;
	const KafkaBroker *leader = kafka_leader_of(topic, partition->index);

	/* Version 1 adds a partition without its leader, so an abort could reach it unseen. */
	return leader && producer->transaction.version == 2 &&
		   topic->metadata.leaders[partition->index].epoch == watch->leader_epoch &&
		   (partition->error_text == NULL || partition->error == KAFKA_CONCURRENT_TRANSACTIONS) &&
		   leader->connections[KAFKA_TRAFFIC_DATA].state == KAFKA_CONNECTION_READY &&
		   leader->connections[KAFKA_TRAFFIC_DATA].opened_at <= watch->acknowledged_at &&
		   producer->client->now - ACKNOWLEDGEMENT_TRUSTED_US < watch->acknowledged_at;
}

bool
kafka_watch_admits(KafkaPartition *partition)
{
	KafkaProducer *producer = partition->topic->producer;
	KafkaWatch *watch = &partition->watch;

	if (!producer->markers.can_be_dropped || watch->is_settling)
		return true;
	kafka_watch_topic(partition->topic);
	if (watch->is_suspect)
		return false;
	if (!watch->may_have_aborted && watch->unknown_since_round == 0 &&
		(watch->unproven_count == 0 || has_stayed_online(partition)))
		return true;

	/* A round is waiting, so ask at once, but only once while the answers are bad. */
	if (watch->last_transaction <= producer->markers.completed && !watch->is_asked &&
		(watch->doubted_since == KAFKA_NEVER ||
		 watch->hurried_after < producer->markers.completed) &&
		watch->ask_at > producer->client->now)
	{
		watch->hurried_after = producer->markers.completed;
		watch->ask_at = producer->markers.poll_at = producer->client->now;
		producer->client->progressed = true;
	}
	return false;
}

/* Only a change of leader drops a marker, but the coordinator may hear of one later than we do. */
bool
kafka_watch_is_stuck(const KafkaWatch *watch)
{
	return watch->stable_offset < watch->epoch_start ||
		   watch->stable_offset == watch->last_first_offset;
}

int64_t
kafka_markers_unproven_round(const KafkaProducer *producer)
{
	int64_t round = INT64_MAX;

	for (int i = 0; i < producer->markers.watched_count; i++)
	{
		const KafkaWatch *watch = &producer->markers.watched[i]->watch;

		if (watch->unproven_count > 0)
			round = min64(round, watch->unproven[0].round);
		if (watch->unknown_since_round > 0)
			round = min64(round, watch->unknown_since_round);
	}
	return round;
}

void
kafka_markers_hurry(KafkaProducer *producer)
{
	KafkaMarkers *markers = &producer->markers;
	int64_t soon = producer->client->now + HURRIED_QUESTION_US;

	for (int i = 0; i < markers->watched_count; i++)
		markers->watched[i]->watch.ask_at = min64(markers->watched[i]->watch.ask_at, soon);
	markers->poll_at = min64(markers->poll_at, soon);
}

uint64_t
kafka_markers_news(const KafkaProducer *producer)
{
	return producer->markers.news;
}

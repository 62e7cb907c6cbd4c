/*
 * Asks the leaders of watched partitions for the last stable offset, which is where the oldest open
 * transaction begins.  That may be another producer's, and last for minutes.  It is taken for one
 * without a marker only if it begins at a record of ours, or before the current leader epoch.
 */
#include <stdlib.h>

#include "kafka/producer/internal.h"

#define ASK_INTERVAL_US (500 * US_PER_MS)
#define RETRY_INTERVAL_US (50 * US_PER_MS)

/* How long a partition may look wrong before it is suspect.  Markers take a moment to arrive. */
#define STUCK_LIMIT_US US_PER_SECOND
#define SILENCE_LIMIT_US (30 * US_PER_SECOND)

#define MISSES_OF_DELETED_TOPIC 3

static void
forget_doubts(KafkaWatch *watch)
{
	watch->unproven_count = 0;
	watch->unknown_since_round = 0;
	watch->may_have_aborted = false;
}

static bool
has_doubts(const KafkaWatch *watch)
{
	return watch->unproven_count > 0 || watch->unknown_since_round > 0 || watch->may_have_aborted;
}

static const KafkaWritten *
find_open(const KafkaWatch *watch)
{
	for (int i = 0; i < watch->unproven_count; i++)
		if (watch->unproven[i].first == watch->stable_offset)
			return &watch->unproven[i];
	return NULL;
}

static void
drop_proven(KafkaWatch *watch, int64_t through_transaction)
{
	int kept = 0;

	for (int i = 0; i < watch->unproven_count; i++)
		if (watch->unproven[i].end > watch->stable_offset &&
			watch->unproven[i].transaction > through_transaction)
			watch->unproven[kept++] = watch->unproven[i];
	watch->unproven_count = kept;
}

void
kafka_watch_stable_offset(KafkaPartition *partition, int64_t offset)
{
	KafkaProducer *producer = partition->topic->producer;
	KafkaWatch *watch = &partition->watch;
	int64_t now = producer->client->now;
	bool is_final = watch->asked_after >= watch->last_transaction;
	bool has_moved = offset != watch->stable_offset;

	producer->markers.news++;
	watch->stable_offset = offset;
	watch->has_answer = is_final;
	if (watch->is_suspect && watch->is_unsaved)
		return;

	const KafkaWritten *open = find_open(watch);
	bool has_lost_marker = open && open->transaction <= watch->asked_after;
	bool is_stuck = open || kafka_watch_is_stuck(watch);

	if (has_lost_marker && producer->markers.can_be_dropped)
	{
		kafka_suspect_begin(partition);
		/* Unless a commit has been asked for since, which would close it. */
		watch->open_at = is_final ? offset : -1;
		return;
	}
	drop_proven(watch, offset < watch->epoch_start ? 0 : watch->asked_after);
	if (is_final && (!is_stuck || !producer->markers.can_be_dropped))
		forget_doubts(watch);

	if (!is_stuck || !has_doubts(watch))
		watch->doubted_since = KAFKA_NEVER;
	else if (has_moved)
		watch->doubted_since = now;
	else if (now - watch->doubted_since >= STUCK_LIMIT_US)
		kafka_suspect_begin(partition);
}

void
kafka_watch_failed(KafkaPartition *partition, int error)
{
	KafkaTopic *topic = partition->topic;
	KafkaClient *client = topic->producer->client;
	KafkaWatch *watch = &partition->watch;

	/* Not every service that speaks Kafka's protocol answers this, and those drop no markers. */
	if (!topic->producer->markers.can_be_dropped && topic->producer->markers.completed > 0 &&
		kafka_error_class(error) != KAFKA_CLASS_RETRIABLE)
		forget_doubts(watch);
	if (partition->index < topic->metadata.partition_count)
		topic->metadata.leaders[partition->index].has_failed = true;
	kafka_metadata_want(client, &topic->metadata);
	if (partition->in_round)
		watch->ask_at = min64(watch->ask_at, client->now + RETRY_INTERVAL_US);
	topic->producer->markers.news++;
}

static bool
is_gone(const KafkaPartition *partition)
{
	const KafkaTopicMetadata *metadata = &partition->topic->metadata;

	return partition->watch.topic_id_changes != metadata->id_changes ||
		   (metadata->partition_count > 0 && partition->index >= metadata->partition_count) ||
		   (metadata->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
			metadata->consecutive_errors >= MISSES_OF_DELETED_TOPIC);
}

/* What we knew of a deleted topic says nothing about its successor. */
static void
note_gone(KafkaPartition *partition)
{
	KafkaWatch *watch = &partition->watch;

	partition->topic->producer->markers.news +=
		has_doubts(watch) || watch->is_gone != watch->is_suspect;
	forget_doubts(watch);
	watch->topic_id_changes = partition->topic->metadata.id_changes;
	watch->last_first_offset = -1;
	watch->started_epoch = 0;
	watch->is_gone = watch->is_suspect;
}

static void
note_no_leader(KafkaPartition *partition)
{
	KafkaProducer *producer = partition->topic->producer;

	partition->watch.has_answer = false;
	if (producer->markers.can_be_dropped)
		kafka_suspect_begin(partition);
	else if (partition->watch.last_transaction > producer->markers.completed)
		kafka_format(producer->markers.problem,
					 "partition %d of topic \"%s\" has no leader, and Kafka cannot finish the last "
					 "transaction without it",
					 partition->index, partition->topic->metadata.name);
}

/* The connection to ask on, if the partition's turn has come and its leader can be asked. */
static KafkaConnection *
visit(KafkaPartition *partition)
{
	KafkaTopic *topic = partition->topic;
	KafkaClient *client = topic->producer->client;
	KafkaWatch *watch = &partition->watch;
	KafkaBroker *leader = kafka_leader_of(topic, partition->index);
	KafkaConnection *connection = leader ? &leader->connections[KAFKA_TRAFFIC_DATA] : NULL;
	bool is_due = client->now >= watch->ask_at;

	/* Such a one is listed only until its last question is answered. */
	if (!has_doubts(watch) && !watch->is_suspect)
		return NULL;
	topic->metadata.used_at = client->now;
	if (leader == NULL && topic->metadata.partition_count > 0)
		note_no_leader(partition);
	if (!is_due)
		return NULL;
	watch->doubted_since = min64(watch->doubted_since, client->now);
	if (client->now - watch->doubted_since >= SILENCE_LIMIT_US ||
		topic->metadata.consecutive_errors >= ERRORS_OF_CLOSED_TOPIC)
		kafka_suspect_begin(partition);

	if (connection == NULL || connection->failing || watch->is_asked)
	{
		kafka_metadata_want(client, &topic->metadata);
		watch->ask_at = client->now + (partition->in_round ? RETRY_INTERVAL_US : ASK_INTERVAL_US);
	}
	if (connection == NULL || watch->is_asked || !kafka_connection_acquire(connection) ||
		connection->in_flight_count >= client->config.max_in_flight)
		return NULL;
	return connection;
}

typedef struct Question
{
	KafkaConnection *connection;
	KafkaApi api;
	KafkaPartition *partition;
} Question;

static int
by_request(const void *a, const void *b)
{
	const Question *x = a;
	const Question *y = b;
	int order = compare64(x->connection->broker->id, y->connection->broker->id);

	order = order != 0 ? order : compare64(x->api, y->api);
	return order != 0 ? order : kafka_compare_partitions(x->partition, y->partition);
}

static void
ask(Question *questions, int count)
{
	KafkaPartition **partitions = host_alloc((size_t) count * sizeof(void *));

	qsort(questions, (size_t) count, sizeof(Question), by_request);
	for (int start = 0, end = 0; start < count; start = end)
	{
		const Question *first = &questions[start];

		for (; end < count && questions[end].connection == first->connection &&
			   questions[end].api == first->api;
			 end++)
			partitions[end] = questions[end].partition;
		kafka_watch_send(first->connection, first->api, partitions + start, end - start);
	}
	host_free(partitions);
}

static Question
prepare_question(KafkaPartition *partition, KafkaConnection *connection)
{
	KafkaProducer *producer = partition->topic->producer;
	KafkaWatch *watch = &partition->watch;

	watch->asked_epoch = partition->topic->metadata.leaders[partition->index].epoch;
	watch->asked_after = producer->markers.completed;
	watch->ask_at = producer->client->now + ASK_INTERVAL_US;

	if (watch->asked_epoch != watch->started_epoch || watch->asked_epoch <= 0)
		watch->epoch_start = watch->started_epoch = 0;

	bool needs_epoch_start = watch->asked_epoch > 0 && watch->asked_epoch != watch->started_epoch &&
							 producer->markers.can_be_dropped;

	return (Question){
		connection, needs_epoch_start ? KAFKA_API_OFFSET_FOR_LEADER_EPOCH : KAFKA_API_LIST_OFFSETS,
		partition};
}

static void
drop_finished(KafkaMarkers *markers)
{
	int kept = 0;

	for (int i = 0; i < markers->watched_count; i++)
	{
		KafkaPartition *partition = markers->watched[i];
		KafkaWatch *watch = &partition->watch;

		if (is_gone(partition))
			note_gone(partition);
		watch->is_listed = has_doubts(watch) || watch->is_suspect || watch->is_asked;
		if (watch->is_listed)
			markers->watched[kept++] = partition;
		else
		{
			watch->doubted_since = KAFKA_NEVER;
			partition->topic->watched_partitions--;
		}
	}
	markers->watched_count = kept;
}

void
kafka_watch_poll(KafkaProducer *producer)
{
	KafkaMarkers *markers = &producer->markers;
	KafkaClient *client = producer->client;

	if (markers->watched_count == 0 || producer->state == KAFKA_PRODUCER_STOPPED ||
		!kafka_is_due(client, markers->poll_at))
		return;
	for (int i = 0; i < markers->watched_count; i++)
		if (markers->watched[i]->watch.unknown_since_round > 0)
			kafka_watch_topic(markers->watched[i]->topic);
	drop_finished(markers);

	Question *questions = host_alloc(((size_t) markers->watched_count + 1) * sizeof(Question));
	int count = 0;

	markers->problem[0] = '\0';
	markers->poll_at = KAFKA_NEVER;
	for (int i = 0; i < markers->watched_count; i++)
	{
		KafkaPartition *partition = markers->watched[i];
		KafkaConnection *connection = visit(partition);

		if (connection)
			questions[count++] = prepare_question(partition, connection);
		markers->poll_at = min64(markers->poll_at, partition->watch.ask_at);
		/* One that is overdue waits for its connection, which brings a poll by itself. */
		if (partition->watch.ask_at > client->now)
			kafka_wake_at(client, partition->watch.ask_at);
	}
	if (count > 0)
		ask(questions, count);
	host_free(questions);
}

const char *
kafka_markers_problem(const KafkaProducer *producer)
{
	const KafkaMarkers *markers = &producer->markers;

	return markers->completed < markers->ended && markers->problem[0] ? markers->problem : NULL;
}

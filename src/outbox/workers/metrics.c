/*
 * All producers share one hash table of series, each for a whole producer, a topic or a broker.  If
 * it is full, a further topic is counted only in its producer's totals.
 */
#include "postgres.h"

#include <math.h>

#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "base/host.h"
#include "outbox/workers/metrics.h"
#include "pg/unix_time.h"

#define TRANCHE "kproducer metrics"
#define MAX_SUBJECTS 2048
#define SERIES_PER_PRODUCER 4
#define IDLE_SUBJECT_US (10 * USECS_PER_MINUTE)

#define COUNTER(n) ((KafkaSample){.sum = (n)})

const int64 latency_bounds_us[LATENCY_BUCKETS] = {
	1000,	2500,	 5000,	  10000,   25000,	 50000,	   100000,	  250000,
	500000, 1000000, 2500000, 5000000, 10000000, 60000000, 600000000, PG_INT64_MAX};

static HTAB *table;
static LWLock *lock;

/* Deliveries that this relay has yet to add to shared memory. */
static KafkaSample latency;
static int64 latency_buckets[LATENCY_BUCKETS];

static long
capacity(void)
{
	return MAX_SUBJECTS + (long) SERIES_PER_PRODUCER * max_slots;
}

void
metrics_request_memory(void)
{
	RequestAddinShmemSpace(hash_estimate_size(capacity(), sizeof(Series)));
	RequestNamedLWLockTranche(TRANCHE, 1);
}

void
metrics_attach(void)
{
	HASHCTL layout = {.keysize = sizeof(SeriesKey), .entrysize = sizeof(Series)};

	lock = &GetNamedLWLockTranche(TRANCHE)->lock;
	table = ShmemInitHash(TRANCHE, capacity(), capacity(), &layout,
						  HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
}

static bool
belongs_to(const Series *series, const Slot *slot)
{
	return series->key.database == slot->database && series->key.ring == slot->ring;
}

/* Whether it is of a topic or broker that has long been idle, or of a producer that is gone. */
static bool
is_disposable(const Series *series, TimestampTz now)
{
	if (series->key.subject[0] != '\0' && now - series->published_at > IDLE_SUBJECT_US)
		return true;
	for (int i = 0; i < max_slots; i++)
		if (belongs_to(series, slot_at(i)))
			return false;
	return true;
}

static void
make_room(TimestampTz now)
{
	static TimestampTz last_sweep;
	HASH_SEQ_STATUS scan;
	Series *series;

	if (now - last_sweep < USECS_PER_SEC)
		return;
	last_sweep = now;
	hash_seq_init(&scan, table);
	while ((series = hash_seq_search(&scan)) != NULL)
		if (is_disposable(series, now))
			hash_search(table, &series->key, HASH_REMOVE, NULL);
}

/* NULL if there is no room for it. */
static Series *
find_series(const Slot *slot, SeriesKind kind, const char *subject, TimestampTz now)
{
	SeriesKey key = {slot->database, slot->ring, kind};

	host_assert(LWLockHeldByMeInMode(lock, LW_EXCLUSIVE));
	strlcpy(key.subject, subject, sizeof(key.subject));

	Series *series = hash_search(table, &key, HASH_FIND, NULL);

	if (series != NULL)
		return series;
	if (hash_get_num_entries(table) >= MAX_SUBJECTS)
		make_room(now);
	if (hash_get_num_entries(table) >= MAX_SUBJECTS && subject[0] != '\0')
		return NULL;
	series = hash_search(table, &key, HASH_ENTER_NULL, NULL);
	if (series != NULL)
		*series = (Series){.key = key};
	return series;
}

static Series *
add_to_series(const Slot *slot, SeriesKind kind, const char *subject,
			  const KafkaSample quantities[MAX_QUANTITIES], TimestampTz now)
{
	static Series nowhere; /* takes the writes to a series that found no room */
	Series *series = find_series(slot, kind, subject, now);

	if (series == NULL)
		return &nowhere;
	if (now - series->windows[0].start >= METRICS_WINDOW_US || now < series->windows[0].start)
	{
		series->windows[1] = series->windows[0];
		series->windows[0] = (MetricsWindow){.start = now};
	}
	for (int i = 0; i < MAX_QUANTITIES; i++)
	{
		metrics_add_sample(&series->totals[i], &quantities[i]);
		metrics_add_sample(&series->windows[0].quantities[i], &quantities[i]);
	}
	series->published_at = now;
	return series;
}

static Series *
add_network(const Slot *slot, const char *broker, const KafkaNetworkMetrics *news, TimestampTz now)
{
	const KafkaSample quantities[MAX_QUANTITIES] = {
		[NETWORK_REQUEST_SIZE] = news->request_size,
		[NETWORK_LATENCY_US] = news->request_latency_us,
		[NETWORK_THROTTLE_MS] = news->throttle_time_ms,
		[NETWORK_RESPONSES] = COUNTER(news->responses),
		[NETWORK_OUTGOING_BYTES] = COUNTER(news->outgoing_bytes),
		[NETWORK_INCOMING_BYTES] = COUNTER(news->incoming_bytes),
		[NETWORK_CONNECTIONS_CREATED] = COUNTER(news->connections_created),
		[NETWORK_CONNECTIONS_CLOSED] = COUNTER(news->connections_closed),
		[NETWORK_AUTHENTICATIONS] = COUNTER(news->authentications),
		[NETWORK_FAILED_AUTHENTICATIONS] = COUNTER(news->failed_authentications),
	};
	Series *series = add_to_series(slot, SERIES_NETWORK, broker, quantities, now);

	series->levels[LEVEL_CONNECTIONS] = news->connections;
	series->levels[LEVEL_REQUESTS_IN_FLIGHT] = news->requests_in_flight;
	return series;
}

static void
publish_network(const Slot *slot, const KafkaClient *client, TimestampTz now)
{
	KafkaNetworkMetrics all = client ? kafka_client_metrics(client) : (KafkaNetworkMetrics){0};
	KafkaBrokerMetrics broker;

	add_network(slot, "", &all, now);
	for (int i = 0; client != NULL && kafka_broker_metrics(client, i, &broker); i++)
	{
		char id[12];

		snprintf(id, sizeof(id), "%d", broker.id);

		Series *series = add_network(slot, id, &broker.network, now);

		snprintf(series->address, sizeof(series->address),
				 strchr(broker.host, ':') != NULL ? "[%s]:%d" : "%s:%d", broker.host, broker.port);
		strlcpy(series->error, broker.error != NULL ? broker.error : "", sizeof(series->error));
	}
}

static bool
has_records(const KafkaRecordMetrics *news)
{
	return news->records_sent + news->records_retried + news->records_refused > 0;
}

static Series *
add_records(const Slot *slot, const char *topic, const KafkaRecordMetrics *news, TimestampTz now)
{
	const KafkaSample quantities[MAX_QUANTITIES] = {
		[RECORDS_SENT] = COUNTER(news->records_sent),
		[RECORDS_RETRIED] = COUNTER(news->records_retried),
		[RECORDS_REFUSED] = COUNTER(news->records_refused),
		[RECORDS_BYTES] = {.count = news->uncompressed_bytes, .sum = news->bytes_sent},
	};

	return add_to_series(slot, SERIES_RECORDS, topic, quantities, now);
}

static void
publish_producer(const Slot *slot, const KafkaProducer *producer, int64 metadata_age_us,
				 TimestampTz now)
{
	KafkaProducerMetrics news =
		producer ? kafka_producer_metrics(producer) : (KafkaProducerMetrics){0};
	const KafkaSample quantities[MAX_QUANTITIES] = {
		[PRODUCER_RECORD_SIZE] = news.record_size,
		[PRODUCER_BATCH_SIZE] = news.batch_size,
		[PRODUCER_RECORDS_PER_REQUEST] = news.records_per_request,
		[PRODUCER_QUEUE_TIME_US] = news.queue_time_us,
		[PRODUCER_COMMIT_TIME_US] = news.commit_time_us,
		[PRODUCER_BATCH_SPLITS] = COUNTER(news.batch_splits),
		[PRODUCER_BUFFER_EXHAUSTED] = COUNTER(news.buffer_exhausted),
		[PRODUCER_STARTS] = COUNTER(news.starts),
		[PRODUCER_ROUNDS_FAILED] = COUNTER(news.rounds_failed),
	};
	Series *series = add_to_series(slot, SERIES_PRODUCER, "", quantities, now);
	KafkaTopicMetrics topic;

	series->levels[LEVEL_BUFFER_TOTAL] = news.buffer_total_bytes;
	series->levels[LEVEL_BUFFER_AVAILABLE] = news.buffer_available_bytes;
	series->levels[LEVEL_TRANSACTION_VERSION] = news.transaction_version;
	series->levels[LEVEL_METADATA_AT] = metadata_age_us >= 0 ? now - metadata_age_us : 0;
	if (!has_records(&news.records))
		return;
	add_records(slot, "", &news.records, now);
	for (int i = 0; kafka_topic_metrics(producer, i, &topic); i++)
		if (has_records(&topic.records))
			add_records(slot, topic.name, &topic.records, now)->levels[LEVEL_PARTITIONS] =
				topic.partitions;
}

void
metrics_record_delivery(int64 committed_us, int64 count)
{
	int64 waited_us = Max(unix_now_us() - committed_us, 0);
	int bucket = 0;

	while (waited_us > latency_bounds_us[bucket])
		bucket++;
	latency_buckets[bucket] += count;
	/* In microseconds, the sum over a week's backlog could overflow. */
	metrics_add_sample(&latency,
					   &(KafkaSample){count, llround((double) count * (double) waited_us / 1000),
									  waited_us / 1000});
}

static void
publish_deliveries(const Slot *slot, TimestampTz now)
{
	const KafkaSample quantities[MAX_QUANTITIES] = {[DELIVERY_LATENCY_MS] = latency};
	Series *series = add_to_series(slot, SERIES_DELIVERY, "", quantities, now);

	for (int i = 0; i < LATENCY_BUCKETS; i++)
		series->levels[i] += latency_buckets[i];
	latency = (KafkaSample){0};
	memset(latency_buckets, 0, sizeof(latency_buckets));
}

void
metrics_publish(const Slot *slot, KafkaClient *client, KafkaProducer *producer)
{
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(lock, LW_EXCLUSIVE);
	publish_network(slot, client, now);
	publish_producer(slot, producer, client ? kafka_client_metadata_age_us(client) : -1, now);
	if (latency.count > 0)
		publish_deliveries(slot, now);
	LWLockRelease(lock);
	if (client != NULL)
		kafka_client_reset_metrics(client);
	if (producer != NULL)
		kafka_producer_reset_metrics(producer);
}

static int
compare_series(const ListCell *a, const ListCell *b)
{
	const SeriesKey *one = &((const Series *) lfirst(a))->key;
	const SeriesKey *other = &((const Series *) lfirst(b))->key;
	int order = strcmp(one->subject, other->subject);

	return order != 0 ? order : (int) one->kind - (int) other->kind;
}

List *
metrics_read(const Slot *slot)
{
	List *copies = NIL;
	HASH_SEQ_STATUS scan;
	const Series *series;

	LWLockAcquire(lock, LW_SHARED);
	hash_seq_init(&scan, table);
	while ((series = hash_seq_search(&scan)) != NULL)
		if (belongs_to(series, slot))
			copies = lappend(copies, memcpy(palloc(sizeof(Series)), series, sizeof(Series)));
	LWLockRelease(lock);
	list_sort(copies, compare_series);
	return copies;
}

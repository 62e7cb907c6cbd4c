/* The relay's counters, in shared memory.  Whoever reads them works out the rates. */
#ifndef OUTBOX_WORKERS_METRICS_H
#define OUTBOX_WORKERS_METRICS_H

#include "kafka/producer/metrics.h"
#include "nodes/pg_list.h"
#include "outbox/shared.h"

/* From shmem_request_hook, and from shmem_startup_hook with AddinShmemInitLock held. */
extern void metrics_request_memory(void);
extern void metrics_attach(void);

/* Counts messages that have just been delivered.  Their commit time is in microseconds since 1970.
 */
extern void metrics_record_delivery(int64 committed_us, int64 count);

/*
 * Moves what the client and the producer have counted, and the deliveries, to shared memory.  Cheap
 * enough for every poll, and needs no transaction.  With NULLs, resets their levels.
 */
extern void metrics_publish(const Slot *slot, KafkaClient *client, KafkaProducer *producer);

/* The rest is for readers. */

typedef enum SeriesKind
{
	SERIES_PRODUCER,
	SERIES_DELIVERY,
	SERIES_RECORDS, /* of the producer, or of a topic */
	SERIES_NETWORK	/* of the producer, or of a broker */
} SeriesKind;

/*
 * A quantity is a sample with a count, a sum and a maximum; a plain counter uses only the sum.  A
 * level is a current value.  Each kind of series numbers its own from 0.
 */
enum
{
	PRODUCER_RECORD_SIZE,
	PRODUCER_BATCH_SIZE,
	PRODUCER_RECORDS_PER_REQUEST,
	PRODUCER_QUEUE_TIME_US,
	PRODUCER_COMMIT_TIME_US,
	PRODUCER_BATCH_SPLITS,
	PRODUCER_BUFFER_EXHAUSTED,
	PRODUCER_STARTS,
	PRODUCER_ROUNDS_FAILED,

	DELIVERY_LATENCY_MS = 0,

	RECORDS_SENT = 0,
	RECORDS_RETRIED,
	RECORDS_REFUSED,
	RECORDS_BYTES, /* as sent, out of a count of uncompressed bytes */

	NETWORK_REQUEST_SIZE = 0,
	NETWORK_LATENCY_US,
	NETWORK_THROTTLE_MS,
	NETWORK_RESPONSES,
	NETWORK_OUTGOING_BYTES,
	NETWORK_INCOMING_BYTES,
	NETWORK_CONNECTIONS_CREATED,
	NETWORK_CONNECTIONS_CLOSED,
	NETWORK_AUTHENTICATIONS,
	NETWORK_FAILED_AUTHENTICATIONS,
	MAX_QUANTITIES
};

enum
{
	LEVEL_BUFFER_TOTAL,
	LEVEL_BUFFER_AVAILABLE,
	LEVEL_TRANSACTION_VERSION,
	LEVEL_METADATA_AT, /* a TimestampTz; 0 before the first */

	LEVEL_PARTITIONS = 0,

	LEVEL_CONNECTIONS = 0,
	LEVEL_REQUESTS_IN_FLIGHT,

	/* The levels of SERIES_DELIVERY count the messages in each bucket of latency. */
	LATENCY_BUCKETS = 16,
	MAX_LEVELS = LATENCY_BUCKETS
};

extern const int64 latency_bounds_us[LATENCY_BUCKETS];

/* As in Java, rates, averages and maxima are over the last two windows of 30 seconds. */
#define METRICS_WINDOW_US (30 * USECS_PER_SEC)

typedef struct MetricsWindow
{
	TimestampTz start;
	KafkaSample quantities[MAX_QUANTITIES];
} MetricsWindow;

typedef struct SeriesKey
{
	Oid database;
	Oid ring; /* of the slot, so that a new installation starts from nothing */
	SeriesKind kind;
	char subject[252]; /* a topic's name or a broker's id; empty for the whole producer */
} SeriesKey;

typedef struct Series
{
	SeriesKey key;
	TimestampTz published_at;
	KafkaSample totals[MAX_QUANTITIES];
	MetricsWindow windows[2]; /* the newer first */
	int64 levels[MAX_LEVELS];
	char address[128]; /* of a broker */
	char error[256];
} Series;

/* Copies of the Series of the slot's producer, the whole producer's first. */
extern List *metrics_read(const Slot *slot);

static inline void
metrics_add_sample(KafkaSample *total, const KafkaSample *part)
{
	total->count += part->count;
	total->sum += part->sum;
	total->max = Max(total->max, part->max);
}

#endif

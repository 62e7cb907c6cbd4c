/* What the producer has counted since the last reset.  The reader keeps the totals and rates. */
#ifndef KAFKA_PRODUCER_METRICS_H
#define KAFKA_PRODUCER_METRICS_H

#include "kafka/client/metrics.h"
#include "kafka/producer/producer.h"

/* Of one topic, or of all.  As in Java, a batch counts each time it is sent. */
typedef struct KafkaRecordMetrics
{
	int64_t records_sent;
	int64_t records_retried;
	int64_t records_refused;
	int64_t bytes_sent;
	int64_t uncompressed_bytes;
} KafkaRecordMetrics;

typedef struct KafkaProducerMetrics
{
	KafkaRecordMetrics records;
	KafkaSample record_size;
	KafkaSample batch_size;
	KafkaSample records_per_request;
	KafkaSample queue_time_us; /* of batches */
	int64_t batch_splits;
	int64_t buffer_exhausted;
	int64_t starts;
	int64_t rounds_failed;
	KafkaSample commit_time_us; /* its count is that of committed rounds */
	/* As of now: */
	int64_t buffer_total_bytes;
	int64_t buffer_available_bytes;
	int32_t transaction_version; /* 1 or 2; 0 without transactions */
} KafkaProducerMetrics;

typedef struct KafkaTopicMetrics
{
	const char *name;
	int32_t partitions;
	KafkaRecordMetrics records;
} KafkaTopicMetrics;

extern KafkaProducerMetrics kafka_producer_metrics(const KafkaProducer *producer);
extern void kafka_producer_reset_metrics(KafkaProducer *producer);

/* Count the index up from 0 until this returns false.  The name lives until the next poll. */
extern bool kafka_topic_metrics(const KafkaProducer *producer, int index,
								KafkaTopicMetrics *metrics);

#endif

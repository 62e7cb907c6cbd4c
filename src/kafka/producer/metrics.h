/* Totals and maxima since the client or producer was created.  Rates are for the reader to take. */
#ifndef KAFKA_PRODUCER_METRICS_H
#define KAFKA_PRODUCER_METRICS_H

#include "kafka/producer/producer.h"

/* Observations of one quantity: the average is sum / count. */
typedef struct KafkaSample
{
	int64_t count;
	int64_t sum;
	int64_t max;
} KafkaSample;

/* Of one broker, or of all. */
typedef struct KafkaNetworkMetrics
{
	KafkaSample request_size; /* its count is that of requests */
	int64_t responses;
	int64_t outgoing_bytes;
	int64_t incoming_bytes;
	KafkaSample request_latency_us; /* of Produce */
	KafkaSample throttle_time_ms;
	int64_t connections_created;
	int64_t connections_closed;
	int64_t authentications;
	int64_t failed_authentications;
	/* As of now: */
	int32_t connections;
	int32_t requests_in_flight;
} KafkaNetworkMetrics;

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

typedef struct KafkaBrokerMetrics
{
	int32_t id; /* negative for a bootstrap address */
	const char *host;
	int32_t port;
	const char *error; /* why it is failing, or NULL */
	KafkaNetworkMetrics network;
} KafkaBrokerMetrics;

typedef struct KafkaTopicMetrics
{
	const char *name;
	int32_t partitions;
	KafkaRecordMetrics records;
} KafkaTopicMetrics;

extern KafkaNetworkMetrics kafka_client_metrics(const KafkaClient *client);
extern KafkaProducerMetrics kafka_producer_metrics(const KafkaProducer *producer);

/* As of the last poll; -1 before the first metadata. */
extern int64_t kafka_client_metadata_age_us(const KafkaClient *client);

/* Count the index up from 0 until these return false.  Strings live until the next poll. */
extern bool kafka_broker_metrics(const KafkaClient *client, int index, KafkaBrokerMetrics *metrics);
extern bool kafka_topic_metrics(const KafkaProducer *producer, int index,
								KafkaTopicMetrics *metrics);

static inline void
kafka_sample_add(KafkaSample *sample, int64_t value)
{
	sample->count++;
	sample->sum += value;
	if (value > sample->max)
		sample->max = value;
}

#endif

/* What the client has counted since the last reset.  The reader keeps the totals and rates. */
#ifndef KAFKA_CLIENT_METRICS_H
#define KAFKA_CLIENT_METRICS_H

#include "kafka/client/client.h"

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

typedef struct KafkaBrokerMetrics
{
	int32_t id; /* negative for a bootstrap address */
	const char *host;
	int32_t port;
	const char *error; /* why it is failing, or NULL */
	KafkaNetworkMetrics network;
} KafkaBrokerMetrics;

extern KafkaNetworkMetrics kafka_client_metrics(const KafkaClient *client);
extern void kafka_client_reset_metrics(KafkaClient *client);

/* As of the last poll; -1 before the first metadata. */
extern int64_t kafka_client_metadata_age_us(const KafkaClient *client);

/* Count the index up from 0 until this returns false.  Strings live until the next poll. */
extern bool kafka_broker_metrics(const KafkaClient *client, int index, KafkaBrokerMetrics *metrics);

static inline void
kafka_sample_add(KafkaSample *sample, int64_t value)
{
	sample->count++;
	sample->sum += value;
	if (value > sample->max)
		sample->max = value;
}

#endif

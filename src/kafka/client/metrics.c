/* Reading the counters. */
#include "kafka/client/internal.h"

static void
add_samples(KafkaSample *total, const KafkaSample *part)
{
	total->count += part->count;
	total->sum += part->sum;
	total->max = max64(total->max, part->max);
}

void
kafka_add_network_metrics(KafkaNetworkMetrics *total, const KafkaBroker *broker)
{
	const KafkaNetworkMetrics *part = &broker->metrics;

	add_samples(&total->request_size, &part->request_size);
	add_samples(&total->request_latency_us, &part->request_latency_us);
	add_samples(&total->throttle_time_ms, &part->throttle_time_ms);
	total->responses += part->responses;
	total->outgoing_bytes += part->outgoing_bytes;
	total->incoming_bytes += part->incoming_bytes;
	total->connections_created += part->connections_created;
	total->connections_closed += part->connections_closed;
	total->authentications += part->authentications;
	total->failed_authentications += part->failed_authentications;
	for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
	{
		total->connections += broker->connections[traffic].stream != NULL;
		total->requests_in_flight += broker->connections[traffic].in_flight_count;
	}
}

KafkaNetworkMetrics
kafka_client_metrics(const KafkaClient *client)
{
	KafkaNetworkMetrics total = client->metrics_of_gone_brokers;

	for (int i = 0; i < client->broker_count; i++)
		kafka_add_network_metrics(&total, client->brokers[i]);
	return total;
}

int64_t
kafka_client_metadata_age_us(const KafkaClient *client)
{
	return client->metadata.answered ? client->now - client->metadata.answered_at : -1;
}

bool
kafka_broker_metrics(const KafkaClient *client, int index, KafkaBrokerMetrics *metrics)
{
	if (index >= client->broker_count)
		return false;

	const KafkaBroker *broker = client->brokers[index];

	*metrics = (KafkaBrokerMetrics){.id = broker->id, .host = broker->host, .port = broker->port};
	for (int traffic = 0; traffic < KAFKA_TRAFFIC_COUNT; traffic++)
		if (broker->connections[traffic].failing)
			metrics->error = broker->connections[traffic].error;
	kafka_add_network_metrics(&metrics->network, broker);
	return true;
}

void
kafka_client_reset_metrics(KafkaClient *client)
{
	client->metrics_of_gone_brokers = (KafkaNetworkMetrics){0};
	for (int i = 0; i < client->broker_count; i++)
		client->brokers[i]->metrics = (KafkaNetworkMetrics){0};
}

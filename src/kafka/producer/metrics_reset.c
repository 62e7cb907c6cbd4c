#include "kafka/producer/metrics_reset.h"

#include "kafka/producer/internal.h"

void
kafka_reset_metrics(KafkaClient *client, KafkaProducer *producer)
{
	client->metrics_of_gone_brokers = (KafkaNetworkMetrics){0};
	for (int i = 0; i < client->broker_count; i++)
		client->brokers[i]->metrics = (KafkaNetworkMetrics){0};
	if (producer == NULL)
		return;

	const KafkaRecordMetrics *records = &producer->metrics.records;

	if (records->records_sent + records->records_retried + records->records_refused > 0)
		for (int i = 0; i < client->metadata.topic_count; i++)
			kafka_topic_of(client->metadata.topics[i])->metrics = (KafkaRecordMetrics){0};
	producer->metrics = (KafkaProducerMetrics){0};
}

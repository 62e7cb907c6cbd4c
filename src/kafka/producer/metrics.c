/* Reading the counters. */
#include "kafka/producer/internal.h"

KafkaProducerMetrics
kafka_producer_metrics(const KafkaProducer *producer)
{
	KafkaProducerMetrics metrics = producer->metrics;

	metrics.buffer_total_bytes = producer->pool.limit;
	metrics.buffer_available_bytes = max64(producer->pool.limit - producer->pool.used, 0);
	metrics.transaction_version = producer->transaction.version;
	return metrics;
}

bool
kafka_topic_metrics(const KafkaProducer *producer, int index, KafkaTopicMetrics *metrics)
{
	const KafkaMetadata *metadata = &producer->client->metadata;

	if (index >= metadata->topic_count)
		return false;

	const KafkaTopic *topic = kafka_topic_of(metadata->topics[index]);

	*metrics =
		(KafkaTopicMetrics){topic->metadata.name, topic->metadata.partition_count, topic->metrics};
	return true;
}

void
kafka_producer_reset_metrics(KafkaProducer *producer)
{
	const KafkaMetadata *metadata = &producer->client->metadata;
	const KafkaRecordMetrics *records = &producer->metrics.records;

	if (records->records_sent + records->records_retried + records->records_refused > 0)
		for (int i = 0; i < metadata->topic_count; i++)
			kafka_topic_of(metadata->topics[i])->metrics = (KafkaRecordMetrics){0};
	producer->metrics = (KafkaProducerMetrics){0};
}

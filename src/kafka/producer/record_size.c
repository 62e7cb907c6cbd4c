/* For a caller that keeps back the records which it knows that a topic would refuse. */
#include "kafka/producer/internal.h"

int64_t
kafka_record_size(KafkaTopic *topic, const KafkaRecord *record, bool compressed)
{
	KafkaProducer *producer = topic->producer;
	KafkaPool *pool = &producer->pool;
	KafkaCodec codec = topic->config.codec;
	int64_t length = kafka_record_fixed_size(record) + 2; /* both deltas are 0 */
	int64_t size = KAFKA_BATCH_HEADER_SIZE + varint_size(length) + length;

	if (!compressed || codec == KAFKA_CODEC_NONE || size > producer->config.max_request_size)
		return size;

	int64_t block_size =
		kafka_pool_block_size(pool, kafka_batch_block_for(codec, size + KAFKA_TAG_SIZE));

	/* It would be sent as it is. */
	if (block_size > pool->limit)
		return size;

	KafkaBatch *batch = kafka_batch_create(pool, block_size, codec, topic->config.compression_level,
										   record->timestamp_ms);

	kafka_batch_append(batch, record, length);
	kafka_batch_close(batch, &producer->compressor, (KafkaBatchIdentity){0});
	size = batch->wire.len;
	kafka_batch_free(pool, batch);
	return size;
}

void
kafka_topic_count_refusal(KafkaTopic *topic)
{
	topic->metrics.records_refused++;
	topic->producer->metrics.records.records_refused++;
}

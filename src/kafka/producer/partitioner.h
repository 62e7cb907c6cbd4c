/* Where other clients put a key. */
#ifndef KAFKA_PRODUCER_PARTITIONER_H
#define KAFKA_PRODUCER_PARTITIONER_H

#include "kafka/producer/producer.h"

extern uint32_t kafka_murmur2(Bytes key);

/* The partition of a key, or -1 if this partitioner does not place it by its hash. */
extern int32_t kafka_partition_of_key(KafkaPartitioner partitioner, Bytes key, int32_t partitions);

#endif

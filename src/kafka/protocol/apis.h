/* The requests that the client speaks, and their versions. */
#ifndef KAFKA_PROTOCOL_APIS_H
#define KAFKA_PROTOCOL_APIS_H

#include <stdint.h>

/* Of OffsetFetch: the first that has require_stable. */
#define FIRST_STABLE_FETCH_VERSION 7

typedef enum KafkaApi
{
	KAFKA_API_PRODUCE,
	KAFKA_API_METADATA,
	KAFKA_API_OFFSET_COMMIT,
	KAFKA_API_OFFSET_FETCH,
	KAFKA_API_FIND_COORDINATOR,
	KAFKA_API_SASL_HANDSHAKE,
	KAFKA_API_VERSIONS,
	KAFKA_API_CREATE_TOPICS,
	KAFKA_API_INIT_PRODUCER_ID,
	KAFKA_API_ADD_PARTITIONS_TO_TXN,
	KAFKA_API_ADD_OFFSETS_TO_TXN,
	KAFKA_API_END_TXN,
	KAFKA_API_TXN_OFFSET_COMMIT,
	KAFKA_API_SASL_AUTHENTICATE,
	KAFKA_API_DESCRIBE_CONFIGS,
	KAFKA_API_LIST_OFFSETS,
	KAFKA_API_OFFSET_FOR_LEADER_EPOCH,
	KAFKA_API_COUNT
} KafkaApi;

typedef struct KafkaApiInfo
{
	const char *name;
	int16_t key;
	int16_t min_version;
	int16_t max_version;
	int16_t first_flexible;
} KafkaApiInfo;

extern const KafkaApiInfo kafka_apis[KAFKA_API_COUNT];

#endif

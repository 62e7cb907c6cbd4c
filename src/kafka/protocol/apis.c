/* The requests that the client speaks.  It stops short of versions that name topics by id. */
#include "kafka/protocol/apis.h"

const KafkaApiInfo kafka_apis[KAFKA_API_COUNT] = {
	[KAFKA_API_PRODUCE] = {"Produce", 0, 3, 12, 9},
	[KAFKA_API_METADATA] = {"Metadata", 3, 4, 13, 9},
	[KAFKA_API_OFFSET_COMMIT] = {"OffsetCommit", 8, 2, 8, 8},
	[KAFKA_API_OFFSET_FETCH] = {"OffsetFetch", 9, 2, 7, 6},
	[KAFKA_API_FIND_COORDINATOR] = {"FindCoordinator", 10, 1, 3, 3},
	[KAFKA_API_SASL_HANDSHAKE] = {"SaslHandshake", 17, 1, 1, INT16_MAX},
	[KAFKA_API_VERSIONS] = {"ApiVersions", 18, 0, 3, 3},
	[KAFKA_API_CREATE_TOPICS] = {"CreateTopics", 19, 2, 5, 5},
	[KAFKA_API_INIT_PRODUCER_ID] = {"InitProducerId", 22, 0, 5, 2},
	[KAFKA_API_ADD_PARTITIONS_TO_TXN] = {"AddPartitionsToTxn", 24, 0, 3, 3},
	[KAFKA_API_ADD_OFFSETS_TO_TXN] = {"AddOffsetsToTxn", 25, 0, 4, 3},
	[KAFKA_API_END_TXN] = {"EndTxn", 26, 0, 5, 3},
	[KAFKA_API_TXN_OFFSET_COMMIT] = {"TxnOffsetCommit", 28, 0, 5, 3},
	[KAFKA_API_SASL_AUTHENTICATE] = {"SaslAuthenticate", 36, 0, 2, 2},
	[KAFKA_API_DESCRIBE_CONFIGS] = {"DescribeConfigs", 32, 1, 4, 4},
	[KAFKA_API_LIST_OFFSETS] = {"ListOffsets", 2, 2, 6, 6},
	[KAFKA_API_OFFSET_FOR_LEADER_EPOCH] = {"OffsetForLeaderEpoch", 23, 3, 4, 4},
};

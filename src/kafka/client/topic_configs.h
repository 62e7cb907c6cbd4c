/* Asks, with DescribeConfigs, which records some topics accept. */
#ifndef KAFKA_CLIENT_TOPIC_CONFIGS_H
#define KAFKA_CLIENT_TOPIC_CONFIGS_H

#include "kafka/client/client.h"

/* All zeroes for a topic that the broker did not describe, as it does not without the ACL. */
typedef struct KafkaTopicLimits
{
	bool is_described;
	bool is_compacted;
	int32_t max_message_bytes; /* of a batch, after compression; 0 if unknown */
	uint32_t checksum;		   /* of all settings that can make the topic refuse a record */
} KafkaTopicLimits;

typedef struct KafkaDescribedTopic
{
	char *name;
	KafkaTopicLimits limits;
} KafkaDescribedTopic;

typedef struct KafkaConfigsCall KafkaConfigsCall;

/* Copies the names.  The call is retried until it is answered or freed. */
extern KafkaConfigsCall *kafka_describe_topics(KafkaClient *client, const char *const *names,
											   int count);
extern bool kafka_configs_call_is_done(const KafkaConfigsCall *call);

/* Every topic that was asked about, by name, with what is known of it so far. */
extern const KafkaDescribedTopic *kafka_described_topics(const KafkaConfigsCall *call, int *count);

/* Before the client is destroyed.  Accepts NULL. */
extern void kafka_configs_call_free(KafkaConfigsCall *call);

#endif

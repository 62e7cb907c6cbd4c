/* The Metadata request, and the cache of what it says about topics. */
#ifndef KAFKA_CLIENT_METADATA_H
#define KAFKA_CLIENT_METADATA_H

#include "kafka/client/request.h"

#define KAFKA_TOPIC_ID_SIZE 16

typedef struct KafkaEndpoint
{
	int32_t id;
	Bytes host;
	int32_t port;
} KafkaEndpoint;

typedef struct KafkaLeader
{
	int32_t id;		 /* -1 for none */
	int32_t epoch;	 /* -1 if unknown */
	bool has_failed; /* a request to it failed, so even an older epoch may replace it */
} KafkaLeader;

typedef struct KafkaTopicDescription
{
	int error;
	Bytes name;
	Bytes id; /* null before version 10 */
	KafkaLeader *leaders;
	int32_t partition_count;
	int32_t authorized_operations; /* a bit for each ACL operation, if they were asked for */
} KafkaTopicDescription;

/* Its strings point into the response. */
typedef struct KafkaMetadataResponse
{
	int error;
	Bytes cluster_id;
	int32_t controller_id;
	KafkaEndpoint *brokers;
	int32_t broker_count;
	KafkaTopicDescription *topics;
	int32_t topic_count;
} KafkaMetadataResponse;

/* metadata_message.c */
extern void kafka_write_metadata_request(WireWriter *writer, const char *const *topics, int count,
										 bool auto_create, bool authorized_operations);
extern void kafka_read_metadata_response(WireReader *reader, KafkaMetadataResponse *response);
extern void kafka_free_metadata_response(KafkaMetadataResponse *response);
extern void kafka_read_endpoint(WireReader *reader, KafkaEndpoint *endpoint); /* without a rack */

/* A wish for fresh metadata, and the back-off between repeated requests for it. */
typedef struct KafkaRefresh
{
	bool wanted;
	int attempts;
	int64_t not_before;
} KafkaRefresh;

typedef struct KafkaTopicCreation
{
	KafkaNewTopic wanted;
	char *configs; /* our copy of wanted's; NULL if creating the topic is left to the broker */
	bool is_due;   /* as soon as it is known to be missing */
	bool in_request;
	int64_t retry_at;
	char *error; /* why the last attempt failed, or NULL */
} KafkaTopicCreation;

typedef struct KafkaTopicMetadata
{
	char *name;
	bool known; /* a broker has answered, if only with an error */
	int error;
	int consecutive_errors;
	KafkaLeader *leaders;
	int32_t partition_count; /* 0 unless it is known to exist */
	char id[KAFKA_TOPIC_ID_SIZE];
	uint32_t id_changes; /* how often the topic was deleted and created again */

	KafkaTopicCreation creation;
	KafkaRefresh refresh;
	int retries_left; /* how many more times to ask while it has an error */
	bool in_request;
	uint64_t asked;	   /* how many requests have named it */
	uint64_t answered; /* the number of the last of those that was answered */
	int64_t used_at;
} KafkaTopicMetadata;

typedef struct KafkaMetadata
{
	KafkaRequest request;
	int64_t asked_at;
	bool allows_auto_create; /* the request does */
	bool answered;
	int64_t answered_at;
	int64_t expires_at;
	uint32_t expiries;	  /* how often it has reached metadata.max.age.ms */
	KafkaRefresh refresh; /* of the list of brokers */
	char *cluster_id;
	uint32_t cluster_changes;
	int32_t controller_id;
	int32_t broker_count;
	KafkaRequest creation_request;
	bool has_topics_to_create;
	KafkaTopicMetadata **topics; /* sorted by name */
	int topic_count;
	int topic_capacity;
} KafkaMetadata;

/* metadata.c */
extern KafkaTopicMetadata *kafka_metadata_find(const KafkaClient *client, Bytes name);
/* The entry is the caller's, and starts zeroed. */
extern void kafka_metadata_add(KafkaClient *client, KafkaTopicMetadata *topic, const char *name);
extern void kafka_metadata_remove(KafkaClient *client, KafkaTopicMetadata *topic);
extern void kafka_metadata_forget(KafkaTopicMetadata *topic);
/* Takes in the answer to the cache's own request. */
extern int kafka_metadata_read(KafkaRequest *request, WireReader *reader);

/* topic_creation.c */
extern void kafka_creation_configure(KafkaTopicCreation *creation, const KafkaNewTopic *wanted);
extern void kafka_creation_free(KafkaTopicCreation *creation);
/* Call for as long as a record waits for the topic. */
extern void kafka_create_if_missing(KafkaClient *client, KafkaTopicMetadata *topic);
extern void kafka_creation_poll(KafkaClient *client);

/* metadata_refresh.c */

/* Each leads to one look-up, after a back-off if there has just been one. */
extern void kafka_metadata_want_brokers(KafkaClient *client);
extern void kafka_metadata_want(KafkaClient *client, KafkaTopicMetadata *topic);
/* Goes on for a few seconds while the topic is missing or denied. */
extern void kafka_metadata_await(KafkaClient *client, KafkaTopicMetadata *topic);

extern void kafka_metadata_poll(KafkaClient *client);

#endif

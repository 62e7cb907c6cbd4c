/*
 * One connection to one address, for finding out what a producer would be allowed to do there.
 * None of its requests changes anything, and none is retried.
 */
#ifndef KAFKA_CLIENT_PROBE_H
#define KAFKA_CLIENT_PROBE_H

#include "kafka/client/metadata.h"

typedef struct KafkaProbe KafkaProbe;

typedef enum KafkaQuestion
{
	KAFKA_ASK_NOTHING,	/* only connects */
	KAFKA_ASK_METADATA, /* about the topic, if there is one */
	KAFKA_ASK_MAY_CREATE,
	KAFKA_ASK_MAY_COMMIT_OFFSET, /* for the key's group, on the topic */
	KAFKA_ASK_MAY_TRANSACT,		 /* with the key as transactional id */
	KAFKA_ASK_GROUP_COORDINATOR,
	KAFKA_ASK_TRANSACTION_COORDINATOR
} KafkaQuestion;

typedef struct KafkaAnswer
{
	int error; /* NETWORK_EXCEPTION if the connection failed */
	char message[KAFKA_TEXT_SIZE];
	KafkaMetadataResponse metadata;
} KafkaAnswer;

/* False past the last.  Only for a client that has never been polled. */
extern bool kafka_bootstrap_server(const KafkaClient *client, int index, KafkaEndpoint *endpoint);

/* The client lends its configuration, transport and authenticator, and need not be polled. */
extern KafkaProbe *kafka_probe_create(KafkaClient *client, const KafkaEndpoint *endpoint,
									  const char *name);
extern void kafka_probe_free(KafkaProbe *probe);

/* The strings must last until the answer, which lasts until the next question. */
extern void kafka_probe_ask(KafkaProbe *probe, KafkaQuestion question, const char *key,
							const char *topic);

/* NULL, with the time at which to call again, until there is an answer. */
extern const KafkaAnswer *kafka_probe_poll(KafkaProbe *probe, int64_t now_us, int64_t *wake_at);

/* Whether the broker has told its versions, and the highest that both sides speak, or -1. */
extern bool kafka_probe_knows_versions(const KafkaProbe *probe);
extern int kafka_probe_version(const KafkaProbe *probe, KafkaApi api);

#endif

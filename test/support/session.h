/* A producer on a modelled cluster, driven as its caller would. */
#ifndef TEST_SESSION_H
#define TEST_SESSION_H

#include "kafka/producer/metrics.h"
#include "support/model.h"

#define SESSION_MAX_TAGS 10000

typedef struct SessionOutcome
{
	int acknowledgements;
	int32_t partition;
	int64_t offset;
	bool refused;
} SessionOutcome;

typedef struct Session
{
	Model model;
	KafkaClientConfig client_config;
	KafkaAuthenticator authenticator;
	KafkaProducerConfig config;
	KafkaTopicConfig topic_config;
	KafkaClient *client;
	KafkaProducer *producer;
	ModelTopic *log; /* topic "t" */
	KafkaTopic *topic;

	int64_t patience_us; /* for any one wait */
	int64_t round;
	uint32_t sent;
	int refusals;
	KafkaRefusal refusal; /* the last */
	char refusal_text[KAFKA_TEXT_SIZE];
	SessionOutcome outcomes[SESSION_MAX_TAGS];
} Session;

/* Change the configurations between these two. */
extern Session *session_create(ModelRelease release, int brokers, int partitions,
							   KafkaGuarantee guarantee);
extern void session_connect(Session *session);
extern void session_destroy(Session *session);

extern void session_run(Session *session, int64_t duration_us);
/* Until the producer is ready or has failed; true if it is ready. */
extern bool session_settle(Session *session);
extern bool session_start(Session *session);
extern void session_begin(Session *session);
extern bool session_commit(Session *session);

/* Polls while the pool is full or the topic unknown.  The record's tag is assigned here. */
extern KafkaAppendResult session_append(Session *session, KafkaRecord record);

/* Sends values that start with their tag, in decimal; false if one was not taken. */
extern bool session_send(Session *session, int count, int size, int32_t partition);

/* A whole round of those. */
extern bool session_round(Session *session, int count, int size, int32_t partition);

extern const KafkaCallResult *session_await(Session *session, const KafkaCall *call);

extern KafkaRecord session_record(Bytes key, Bytes value);

#endif

/* Any request but Produce: finds the right broker, and repeats until the answer is final. */
#ifndef KAFKA_CLIENT_REQUEST_H
#define KAFKA_CLIENT_REQUEST_H

#include "kafka/client/connection.h"

typedef enum KafkaRoute
{
	KAFKA_TO_ANY_BROKER,
	KAFKA_TO_BROKER, /* the one with broker_id, or any while metadata does not list that */
	KAFKA_TO_GROUP_COORDINATOR,
	KAFKA_TO_TRANSACTION_COORDINATOR
} KafkaRoute;

typedef struct KafkaRequest KafkaRequest;

typedef struct KafkaRequestType
{
	KafkaApi api;
	KafkaRoute route;
	KafkaTraffic traffic;
	/* Writes the body, anew for each attempt. */
	void (*write)(KafkaRequest *request, WireWriter *writer);
	/* Returns the error in the response, and may set the request's detail. */
	int (*read)(KafkaRequest *request, WireReader *reader);
} KafkaRequestType;

typedef enum KafkaRequestState
{
	KAFKA_REQUEST_IDLE,
	KAFKA_REQUEST_PENDING,
	KAFKA_REQUEST_DONE
} KafkaRequestState;

struct KafkaRequest
{
	/* Given by the owner; all but the type may be left zero. */
	const KafkaRequestType *type;
	void *owner;
	const char *key; /* the group or transactional id, for a coordinator */
	int32_t broker_id;
	int16_t min_version;
	int16_t max_version;
	int final_error;   /* a retriable error that is not to be retried */
	bool never_resend; /* if it goes unanswered, end with NETWORK_EXCEPTION */

	/* The outcome.  While pending, a message that is not empty says what is being retried. */
	KafkaRequestState state;
	int error;
	char message[KAFKA_TEXT_SIZE];

	/* Valid in read(). */
	KafkaConnection *connection;
	Bytes detail;

	KafkaClient *client;
	KafkaRequest *next;
	KafkaInFlight *in_flight;
	int attempts;
	int64_t retry_at;
};

/* The request must stay where it is until it is done or cancelled. */
extern void kafka_request_start(KafkaClient *client, KafkaRequest *request);

/* From any state to idle.  What has been sent may still reach the broker. */
extern void kafka_request_cancel(KafkaRequest *request);

extern void kafka_requests_poll(KafkaClient *client);

/* How long to wait after so many answers of CONCURRENT_TRANSACTIONS. */
extern int64_t kafka_concurrent_backoff(const KafkaClient *client, int attempts);

/* coordinator.c */
typedef struct KafkaCoordinator KafkaCoordinator;

/* These are about the coordinator that the request is routed to. */
extern KafkaBroker *kafka_coordinator_known(const KafkaRequest *request);
extern void kafka_coordinator_forget(const KafkaRequest *request);
extern void kafka_coordinator_write_lookup(KafkaRequest *request, WireWriter *writer);
extern int kafka_coordinator_read_lookup(KafkaRequest *request, WireReader *reader);
extern void kafka_coordinators_forget(KafkaClient *client);

#endif

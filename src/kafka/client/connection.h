/* Brokers, and the connections that carry requests to them. */
#ifndef KAFKA_CLIENT_CONNECTION_H
#define KAFKA_CLIENT_CONNECTION_H

#include "kafka/protocol/apis.h"
#include "kafka/protocol/errors.h"
#include "kafka/client/metrics.h"
#include "kafka/protocol/wire.h"

/* After this long without an answer the client starts to look for another way. */
#define KAFKA_SLOW_US US_PER_SECOND

/* A broker serves each connection one request at a time, so each kind of traffic has its own. */
typedef enum KafkaTraffic
{
	KAFKA_TRAFFIC_CONTROL,
	KAFKA_TRAFFIC_TRANSACTION,
	KAFKA_TRAFFIC_DATA,
	KAFKA_TRAFFIC_COUNT
} KafkaTraffic;

typedef enum KafkaConnectionState
{
	KAFKA_CONNECTION_CLOSED,
	KAFKA_CONNECTION_CONNECTING,
	KAFKA_CONNECTION_HANDSHAKING,
	KAFKA_CONNECTION_READY,
	KAFKA_CONNECTION_BROKEN /* moves no more bytes, and is closed before the poll ends */
} KafkaConnectionState;

typedef struct KafkaBroker KafkaBroker;
typedef struct KafkaConnection KafkaConnection;

/* Exactly one of these is called for each request that is sent, unless it is abandoned first. */
typedef struct KafkaResponseHandler
{
	/*
	 * The reader is NULL for a request that expects no answer.  A handler that finds the response
	 * malformed must change nothing: the connection is then closed, and lost() is called after all.
	 */
	void (*answered)(void *owner, KafkaConnection *connection, WireReader *reader);
	void (*lost)(void *owner, KafkaConnection *connection);
} KafkaResponseHandler;

/* A request, from being queued on a connection until its answer. */
typedef struct KafkaInFlight
{
	struct KafkaInFlight *next;
	KafkaConnection *connection;
	KafkaApi api;
	int32_t correlation_id;
	WireWriter writer;
	size_t written;
	bool expects_answer;
	int64_t queued_at;
	int64_t timeout_us;
	const KafkaResponseHandler *handler; /* NULL to ignore the response */
	void *owner;
} KafkaInFlight;

struct KafkaConnection
{
	KafkaClient *client;
	KafkaBroker *broker;
	KafkaConnectionState state;
	void *stream;

	KafkaInFlight *first;
	KafkaInFlight *last;
	KafkaInFlight *unwritten; /* the first that is not wholly written */
	int in_flight_count;
	int32_t next_correlation_id;
	char *input;
	size_t input_len;
	size_t input_capacity;

	int16_t versions[KAFKA_API_COUNT]; /* the highest that both sides speak, or -1 */
	int16_t transaction_version;	   /* the finalized feature of that name */
	void *sasl_exchange;
	bool sasl_waiting;
	Bytes sasl_challenge;

	bool wanted; /* to be opened, though no request waits for it */
	bool used;	 /* has carried more than its handshake */
	int64_t opened_at;
	int64_t setup_deadline;
	int64_t active_at;	   /* when it last became ready, or its oldest request made progress */
	int64_t round_trip_us; /* its quickest answer since it was opened; 0 before the first */
	int64_t throttled_until;
	int64_t session_ends_at;

	bool failing; /* it failed, and has not been ready since */
	int failures; /* since the last answer to a real request */
	int64_t reconnect_at;
	char error[KAFKA_TEXT_SIZE];
};

struct KafkaBroker
{
	int32_t id; /* negative for a bootstrap address */
	char *host;
	int32_t port;
	char *name;	 /* for messages */
	bool listed; /* in the latest metadata */
	KafkaConnection connections[KAFKA_TRAFFIC_COUNT];
	KafkaNetworkMetrics metrics;
};

/* True if a request can be queued now.  If not, opens the connection and arranges to be polled. */
extern bool kafka_connection_acquire(KafkaConnection *connection);

/* Queues a request.  The caller writes its body to the result's writer before the next poll step.
 */
extern KafkaInFlight *kafka_connection_send(KafkaConnection *connection, KafkaApi api, int version,
											const KafkaResponseHandler *handler, void *owner);

/* Its handler will not be called, and the caller may free what it gave to wire_lend_bytes(). */
extern void kafka_in_flight_abandon(KafkaInFlight *in_flight);

extern void kafka_connection_fail(KafkaConnection *connection, const char *format, ...)
	KAFKA_PRINTF(2, 3);

/* Since when it has waited to be set up or answered, or KAFKA_NEVER. */
extern int64_t kafka_connection_waiting_since(const KafkaConnection *connection);
extern bool kafka_connection_is_slow(const KafkaConnection *connection);

/* The steps of a poll: input and timeouts, output, and asking for the next poll. */
extern void kafka_connection_receive(KafkaConnection *connection);
extern void kafka_connection_transmit(KafkaConnection *connection);
extern void kafka_connection_schedule(KafkaConnection *connection);

/* Closes it at once.  Never call this from a handler. */
extern void kafka_connection_close(KafkaConnection *connection);

/* in_flight.c: moving requests and responses */
extern void kafka_in_flight_read(KafkaConnection *connection);
extern void kafka_in_flight_write(KafkaConnection *connection);
extern void kafka_in_flight_lose(KafkaConnection *connection);

/* handshake.c: from a usable stream to a ready connection */
extern void kafka_handshake_begin(KafkaConnection *connection);
extern void kafka_handshake_resume(KafkaConnection *connection);
extern void kafka_handshake_end(KafkaConnection *connection);

#endif

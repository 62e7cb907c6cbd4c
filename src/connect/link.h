/* A Kafka client on real sockets, set up from a producer's settings, for the relay or a backend. */
#ifndef CONNECT_LINK_H
#define CONNECT_LINK_H

#include "connect/credentials/login.h"
#include "settings/producers.h"
#include "kafka/client/client.h"

/* Its client is polled with the time of loop_now_us(). */
typedef struct Link
{
	Network network;
	const Settings *settings; /* the producer's, when the link was opened */
	Http *http;
	LoginManager *login; /* NULL without SASL */
	KafkaTransport transport;
	KafkaAuthenticator authenticator;
	KafkaClient *client;
} Link;

/* Needs a transaction, which the link outlives.  Whoever catches an error closes it. */
extern Link *link_open(const Producer *producer);
extern void link_close(Link *link);

/*
 * Sleeps until a socket is ready, the latch is set or the deadline (or KAFKA_NEVER) passes, resets
 * the latch, and moves DNS, HTTP and credentials along.  With a deadline in the past it only notes
 * which sockets are ready.  The caller then checks for interrupts and polls the client.
 */
extern void link_wait(Link *link, int64 deadline_us, uint32 wait_event);

#endif

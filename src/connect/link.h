/* A Kafka client on real sockets, set up from a producer's settings, for the relay or a backend. */
#ifndef CONNECT_LINK_H
#define CONNECT_LINK_H

#include "settings/producers.h"
#include "kafka/client/client.h"
#include "net/http.h"

typedef struct Link Link;

/* Needs a transaction, which the link outlives.  Whoever catches an error closes it. */
extern Link *link_open(const Producer *producer);
extern void link_close(Link *link);

extern KafkaClient *link_client(Link *link);
extern Http *link_http(Link *link);
extern const Network *link_network(Link *link);
extern const Settings *link_settings(Link *link); /* the producer's, when the link was opened */
extern const KafkaTransport *link_transport(Link *link);

/* The monotonic clock that the client is polled with. */
extern int64 link_now_us(void);

/*
 * Sleeps until a socket is ready, the latch is set or the deadline (or KAFKA_NEVER) passes, resets
 * the latch, and moves DNS, HTTP and credentials along.  With a deadline in the past it only notes
 * which sockets are ready.  The caller then checks for interrupts and polls the client.
 */
extern void link_wait(Link *link, int64 deadline_us, uint32 wait_event);

/* Ends waits by then.  Only the earliest request is kept, so repeat it after each wait. */
extern void link_wake_at(Link *link, int64 time_us);

#endif

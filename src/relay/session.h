/*
 * A session is a link to Kafka and a publisher, made from one version of the settings.  The relay
 * replaces it when a setting of the connection changes, and when the producer is paused or resumed.
 */
#ifndef RELAY_SESSION_H
#define RELAY_SESSION_H

#include "outbox/activation.h"
#include "connect/link.h"
#include "publisher/publisher.h"

typedef struct Session Session;

/* These two need the store's transaction open. */
extern Session *session_open(Store *store, const Producer *producer, const Activation *activation);

/* Takes up changed settings.  False if they need a new session. */
extern bool session_adapt(Session *session, const Producer *producer, const Activation *activation);

/* Gives the current round a short while to end. */
extern void session_stop(Session *session);

/* Takes one step, and says when to poll again.  False once the session should be closed. */
extern bool session_poll(Session *session, int64 *deadline_us);
extern void session_wait(Session *session, int64 deadline_us);
extern void session_close(Session *session);

/* NULL for a paused producer, whose session only keeps the lease. */
extern const Publisher *session_publisher(const Session *session);
extern bool session_holds_lease(const Session *session);

#endif

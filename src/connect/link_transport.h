/* Streams to brokers: TCP, with TLS on top if the settings say so. */
#ifndef CONNECT_LINK_TRANSPORT_H
#define CONNECT_LINK_TRANSPORT_H

#include "settings/settings.h"
#include "kafka/client/transport.h"
#include "net/network.h"
#include "net/tls_context.h"

/* Lasts as long as the network, and so must the settings. */
extern KafkaTransport transport_create(const Network *network, const Settings *settings);

/* How far a stream came.  Each is NULL unless that step succeeded. */
typedef struct StreamReport
{
	char *addresses;
	char *peer;
	char *tls;
} StreamReport;

/* Until the next call, each stream that connects or closes reports, in the current context. */
extern void transport_observe(const KafkaTransport *transport, StreamReport *report);

/* The offset is 0 for brokers, or REGISTRY_TLS_OFFSET.  Returns what went wrong, or NULL. */
extern char *tls_options_of(const Settings *settings, int offset, TlsOptions *options);

#endif

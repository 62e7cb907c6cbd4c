/* How the client reaches brokers and proves who it is.  No call may block. */
#ifndef KAFKA_CLIENT_TRANSPORT_H
#define KAFKA_CLIENT_TRANSPORT_H

#include <sys/types.h>
#include <sys/uio.h>

#include "base/bytes.h"

#define KAFKA_IO_AGAIN 0
#define KAFKA_IO_FAILED (-1) /* the end of the stream is a failure too */

typedef struct KafkaTransport
{
	void *context;
	/* Starts to resolve, connect and shake hands.  Always returns a stream. */
	void *(*open)(void *context, const char *host, int port);
	/* 1 once the stream is usable, or KAFKA_IO_*. */
	int (*connect)(void *stream);
	/* The number of bytes moved, or KAFKA_IO_*.  Bytes not taken are offered again, unchanged. */
	ssize_t (*write)(void *stream, const struct iovec *parts, int count);
	ssize_t (*read)(void *stream, void *buffer, size_t size);
	const char *(*error)(void *stream);
	void (*close)(void *stream);
} KafkaTransport;

typedef enum KafkaSaslStep
{
	KAFKA_SASL_SEND, /* send *response, then call again with the broker's answer */
	KAFKA_SASL_DONE,
	KAFKA_SASL_WAIT,  /* credentials are on their way: repeat the call at the next poll */
	KAFKA_SASL_FAILED /* *response says why */
} KafkaSaslStep;

typedef struct KafkaAuthenticator
{
	void *context;
	const char *mechanism; /* NULL without SASL */
	void *(*begin)(void *context, const char *host);
	/* The first challenge is null.  *response lives until the next call. */
	KafkaSaslStep (*step)(void *exchange, Bytes challenge, Bytes *response);
	void (*end)(void *exchange);
} KafkaAuthenticator;

#endif

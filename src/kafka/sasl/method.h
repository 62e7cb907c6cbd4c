/* What the mechanisms share. */
#ifndef KAFKA_SASL_METHOD_H
#define KAFKA_SASL_METHOD_H

#include "kafka/sasl/sasl.h"
#include "kafka/sasl/scratch.h"

struct SaslExchange
{
	const SaslMethod *method;
	Scratch scratch;
	void *state; /* the mechanism's, in the scratch */
	bool over;
	Bytes response;
};

struct SaslMethod
{
	const char *name;
	KafkaSaslStep (*begin)(SaslExchange *exchange, const SaslCredentials *credentials,
						   const SaslPeer *peer);

	/* NULL if any answer that is no error means success. */
	KafkaSaslStep (*answer)(SaslExchange *exchange, Bytes answer);

	/* NULL if all its state is in the scratch. */
	void (*end)(SaslExchange *exchange);
};

/* A copy with "?" for all but printable ASCII, which is safe to quote. */
extern char *sasl_printable(SaslExchange *exchange, Bytes bytes);

/* The text must last as long as the exchange. */
extern KafkaSaslStep sasl_send(SaslExchange *exchange, const char *text);
extern KafkaSaslStep sasl_fail(SaslExchange *exchange, const char *reason);

#endif

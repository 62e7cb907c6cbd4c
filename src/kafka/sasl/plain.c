/* PLAIN (RFC 4616). */
#include "kafka/sasl/method.h"

static KafkaSaslStep
plain_begin(SaslExchange *exchange, const SaslCredentials *credentials, const SaslPeer *peer)
{
	char *message = scratch_format(&exchange->scratch, "%c%s%c%s", '\0', credentials->user, '\0',
								   credentials->password);
	size_t len = strlen(credentials->user) + strlen(credentials->password) + 2;

	(void) peer;
	exchange->response = (Bytes){message, (int32_t) len};
	return KAFKA_SASL_SEND;
}

const SaslMethod sasl_plain = {"PLAIN", plain_begin, NULL};

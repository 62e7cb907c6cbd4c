#include "base/host.h"
#include "kafka/sasl/method.h"

#define MAX_CHALLENGE_BYTES 8192

KafkaSaslStep
sasl_send(SaslExchange *exchange, const char *text)
{
	exchange->response = bytes_of_string(text);
	return KAFKA_SASL_SEND;
}

KafkaSaslStep
sasl_fail(SaslExchange *exchange, const char *reason)
{
	exchange->response = bytes_of_string(reason);
	return KAFKA_SASL_FAILED;
}

const char *
sasl_mechanism_name(const SaslMethod *method)
{
	return method->name;
}

static KafkaSaslStep
conclude(SaslExchange *exchange, KafkaSaslStep step, Bytes *response)
{
	exchange->over = step != KAFKA_SASL_SEND;
	*response = step == KAFKA_SASL_DONE ? NULL_BYTES : exchange->response;
	return step;
}

KafkaSaslStep
sasl_begin(SaslExchange **exchange, const SaslMethod *method, const SaslCredentials *credentials,
		   const SaslPeer *peer, Bytes *response)
{
	*exchange = host_alloc_zero(sizeof(SaslExchange));
	(*exchange)->method = method;
	return conclude(*exchange, method->begin(*exchange, credentials, peer), response);
}

char *
sasl_printable(SaslExchange *exchange, Bytes bytes)
{
	char *text = scratch_alloc(&exchange->scratch, bytes.len > 0 ? (size_t) bytes.len : 0);

	for (int32_t i = 0; i < bytes.len; i++)
		text[i] = (char) (bytes.data[i] >= ' ' && bytes.data[i] <= '~' ? bytes.data[i] : '?');
	return text;
}

KafkaSaslStep
sasl_step(SaslExchange *exchange, Bytes challenge, Bytes *response)
{
	KafkaSaslStep step = KAFKA_SASL_DONE;

	if (exchange->over)
		step = sasl_fail(exchange, "the broker went on after the SASL exchange had ended");
	else if (challenge.len > MAX_CHALLENGE_BYTES)
		step = sasl_fail(exchange, "the broker's SASL message is too long");
	else if (exchange->method->answer)
		step = exchange->method->answer(exchange, challenge);
	return conclude(exchange, step, response);
}

void
sasl_end(SaslExchange *exchange)
{
	if (exchange && exchange->method->end)
		exchange->method->end(exchange);
	if (exchange)
		scratch_free(&exchange->scratch);
	host_free(exchange);
}

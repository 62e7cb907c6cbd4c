/*
 * The first byte picks a mechanism.  Then come lines: the credentials and the host, which all take
 * the first, and the broker's answers.
 */
#include <stdlib.h>

#include "kafka/sasl/sasl.h"

static const SaslMethod *const methods[] = {&sasl_plain, &sasl_scram_sha_256, &sasl_scram_sha_512,
											&sasl_oauthbearer, &sasl_aws_msk_iam};

static Bytes
take_line(Bytes *input)
{
	const char *end = memchr(input->data, '\n', (size_t) input->len);
	Bytes line = {input->data, end ? (int32_t) (end - input->data) : input->len};
	int32_t used = line.len + (end != NULL);

	*input = (Bytes){input->data + used, input->len - used};
	return line;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;

	const SaslMethod *method = methods[data[0] % (sizeof(methods) / sizeof(methods[0]))];
	Bytes input = {(const char *) data + 1, (int32_t) size - 1};
	Bytes line = take_line(&input);
	char *text = strndup(line.data, (size_t) line.len);
	SaslCredentials credentials = {text, text, "token", text, {text, text, text}, NULL};
	SaslPeer peer = {.host = text, .user_agent = "fuzz"};
	SaslExchange *exchange;
	Bytes response;
	KafkaSaslStep step = sasl_begin(&exchange, method, &credentials, &peer, &response);

	free(text);
	for (int answers = 0; step == KAFKA_SASL_SEND; answers++)
	{
		/* No mechanism takes more turns, and every message must be readable. */
		if (answers == 2 || response.len <= 0 || response.data[response.len] != '\0')
			abort();
		step = sasl_step(exchange, take_line(&input), &response);
	}
	if (step == KAFKA_SASL_FAILED && strlen(response.data) != (size_t) response.len)
		abort();
	sasl_end(exchange);
	return 0;
}

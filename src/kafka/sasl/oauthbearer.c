/* OAUTHBEARER (RFC 7628), with Kafka's extensions (KIP-342). */
#include "kafka/sasl/method.h"

#define SEPARATOR "\x01"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static bool
is_printable(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return *text == '\0';
}

static char *
trimmed(Scratch *scratch, const char *text, size_t len)
{
	for (; len > 0 && *text == ' '; len--)
		text++;
	while (len > 0 && text[len - 1] == ' ')
		len--;
	return memcpy(scratch_alloc(scratch, len), text, len);
}

/* Returns the extensions, each followed by the separator, or NULL if they are malformed. */
static char *
encode_extensions(Scratch *scratch, const char *list)
{
	char *encoded = scratch_alloc(scratch, strlen(list) + 1);
	char *out = encoded;

	if (!is_printable(list))
		return NULL;
	while (*(list += strspn(list, ", ")))
	{
		size_t name_len = strcspn(list, "=,");
		size_t len = strcspn(list, ",");

		if (name_len == len)
			return NULL;

		const char *name = trimmed(scratch, list, name_len);
		const char *value = trimmed(scratch, list + name_len + 1, len - name_len - 1);

		if (!*name || name[strspn(name, LETTERS)] || strcmp(name, "auth") == 0 || !*value)
			return NULL;
		out = stpcpy(out, scratch_format(scratch, "%s=%s" SEPARATOR, name, value));
		list += len;
	}
	return encoded;
}

static KafkaSaslStep
oauthbearer_begin(SaslExchange *exchange, const SaslCredentials *credentials, const SaslPeer *peer)
{
	const char *token = credentials->token;
	const char *extensions = credentials->extensions;
	const char *encoded = encode_extensions(&exchange->scratch, extensions ? extensions : "");

	(void) peer;
	if (*token == '\0' || token[strspn(token, LETTERS "0123456789-._~+/=")])
		return sasl_fail(exchange, "the OAuth token is empty or holds illegal characters");
	if (encoded == NULL)
		return sasl_fail(exchange, "sasl.oauthbearer.extensions must be name=value pairs separated "
								   "by commas, with only letters in the names");
	return sasl_send(exchange,
					 scratch_format(&exchange->scratch,
									"n,," SEPARATOR "auth=Bearer %s" SEPARATOR "%s" SEPARATOR,
									token, encoded));
}

/* The RFC has the client acknowledge a refusal.  We skip that, since the login fails anyway. */
static KafkaSaslStep
oauthbearer_answer(SaslExchange *exchange, Bytes answer)
{
	if (answer.len <= 0)
		return KAFKA_SASL_DONE;
	return sasl_fail(exchange,
					 scratch_format(&exchange->scratch, "the broker refused the token: %.300s",
									sasl_printable(exchange, answer)));
}

const SaslMethod sasl_oauthbearer = {"OAUTHBEARER", oauthbearer_begin, oauthbearer_answer};

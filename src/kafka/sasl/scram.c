/* SCRAM (RFC 5802) as Kafka has it: no channel binding, and the password is not normalized. */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdlib.h>

#include "kafka/sasl/method.h"

/* Fewer would make the proof cheap to crack, and more would keep us busy.  Kafka allows 16,384. */
#define MIN_ITERATIONS 4096
#define MAX_ITERATIONS 65536

typedef struct Scram
{
	const EVP_MD *hash;
	const char *password;
	const char *nonce;
	const char *first_message;	  /* without its header */
	const char *server_signature; /* NULL until our proof is sent */
} Scram;

typedef struct ScramKeys
{
	uint8_t salted[EVP_MAX_MD_SIZE];
	uint8_t client[EVP_MAX_MD_SIZE];
	uint8_t stored[EVP_MAX_MD_SIZE];
	uint8_t server[EVP_MAX_MD_SIZE];
	uint8_t proof[EVP_MAX_MD_SIZE];
	uint8_t server_signature[EVP_MAX_MD_SIZE];
} ScramKeys;

static bool
fits_in_name(char c)
{
	return c != '=' && c != ',';
}

static KafkaSaslStep
scram_begin(SaslExchange *exchange, const SaslCredentials *credentials, const SaslPeer *peer)
{
	Scratch *scratch = &exchange->scratch;
	Scram *scram = exchange->state = scratch_alloc(scratch, sizeof(Scram));

	scram->hash = exchange->method == &sasl_scram_sha_512 ? EVP_sha512() : EVP_sha256();
	scram->password = scratch_format(scratch, "%s", credentials->password);
	scram->nonce = scratch_base64(scratch, peer->random, sizeof(peer->random));
	scram->first_message =
		scratch_format(scratch, "n=%s,r=%s",
					   scratch_escape(scratch, credentials->user, "=", fits_in_name), scram->nonce);
	return sasl_send(exchange, scratch_format(scratch, "n,,%s", scram->first_message));
}

/* Cuts the next attribute off the message.  NULL if that is not the one named. */
static char *
take_attribute(char **message, char name)
{
	char *start = *message;

	if (start[0] != name || start[1] != '=')
		return NULL;
	*message += strcspn(start, ",");
	if (**message == ',')
		*(*message)++ = '\0';
	return start + 2;
}

static bool
sign(const Scram *scram, const uint8_t *key, const char *text, uint8_t *result)
{
	return HMAC(scram->hash, key, EVP_MD_get_size(scram->hash), (const uint8_t *) text,
				strlen(text), result, NULL) != NULL;
}

static bool
derive_keys(const Scram *scram, Bytes salt, int iterations, const char *transcript, ScramKeys *keys)
{
	int size = EVP_MD_get_size(scram->hash);
	bool derived = PKCS5_PBKDF2_HMAC(scram->password, -1, (const uint8_t *) salt.data, salt.len,
									 iterations, scram->hash, size, keys->salted) &&
				   sign(scram, keys->salted, "Client Key", keys->client) &&
				   sign(scram, keys->salted, "Server Key", keys->server) &&
				   EVP_Digest(keys->client, (size_t) size, keys->stored, NULL, scram->hash, NULL) &&
				   sign(scram, keys->stored, transcript, keys->proof) &&
				   sign(scram, keys->server, transcript, keys->server_signature);

	for (int i = 0; i < size; i++)
		keys->proof[i] ^= keys->client[i];
	return derived;
}

static KafkaSaslStep
send_proof(SaslExchange *exchange, Scram *scram, const char *server_first)
{
	Scratch *scratch = &exchange->scratch;
	char *rest = scratch_format(scratch, "%s", server_first);
	const char *nonce = take_attribute(&rest, 'r');
	const char *salt_text = take_attribute(&rest, 's');
	const char *count = take_attribute(&rest, 'i');
	Bytes salt = salt_text ? scratch_unbase64(scratch, salt_text) : NULL_BYTES;

	if (nonce == NULL || count == NULL || salt.len <= 0 || count[strspn(count, "0123456789")])
		return sasl_fail(exchange, "the broker's SCRAM message is malformed");
	if (strncmp(nonce, scram->nonce, strlen(scram->nonce)) != 0)
		return sasl_fail(exchange, "the broker's SCRAM nonce does not extend ours");

	long iterations = strtol(count, NULL, 10);

	if (iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS)
		return sasl_fail(exchange,
						 scratch_format(scratch,
										"the broker asks for %ld SCRAM iterations, not %d to %d",
										iterations, MIN_ITERATIONS, MAX_ITERATIONS));

	const char *final = scratch_format(scratch, "c=biws,r=%s", nonce);
	const char *transcript =
		scratch_format(scratch, "%s,%s,%s", scram->first_message, server_first, final);
	ScramKeys *keys = scratch_alloc(scratch, sizeof(ScramKeys));
	size_t size = (size_t) EVP_MD_get_size(scram->hash);

	if (!derive_keys(scram, salt, (int) iterations, transcript, keys))
		return sasl_fail(exchange, "could not compute the SCRAM proof");
	scram->server_signature = scratch_base64(scratch, keys->server_signature, size);
	return sasl_send(exchange, scratch_format(scratch, "%s,p=%s", final,
											  scratch_base64(scratch, keys->proof, size)));
}

static KafkaSaslStep
scram_answer(SaslExchange *exchange, Bytes challenge)
{
	char *answer = sasl_printable(exchange, challenge);
	Scram *scram = exchange->state;
	const char *error = take_attribute(&answer, 'e');

	if (error)
		return sasl_fail(exchange, scratch_format(&exchange->scratch,
												  "the broker refused the login: %.200s", error));
	if (scram->server_signature == NULL)
		return send_proof(exchange, scram, answer);

	const char *signature = take_attribute(&answer, 'v');
	size_t len = strlen(scram->server_signature);

	if (signature == NULL || strlen(signature) != len ||
		CRYPTO_memcmp(signature, scram->server_signature, len) != 0)
		return sasl_fail(exchange, "the broker could not prove that it knows the password");
	return KAFKA_SASL_DONE;
}

const SaslMethod sasl_scram_sha_256 = {"SCRAM-SHA-256", scram_begin, scram_answer};
const SaslMethod sasl_scram_sha_512 = {"SCRAM-SHA-512", scram_begin, scram_answer};

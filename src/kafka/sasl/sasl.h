/* The client's side of the SASL mechanisms that Kafka brokers offer. */
#ifndef KAFKA_SASL_SASL_H
#define KAFKA_SASL_SASL_H

#include <time.h>

#include "kafka/client/transport.h"

#define SASL_RANDOM_BYTES 24

typedef struct AwsKey
{
	const char *id;
	const char *secret;
	const char *session_token; /* may be NULL */
} AwsKey;

/* Each mechanism reads its own fields, which are in UTF-8. */
typedef struct SaslCredentials
{
	const char *user;
	const char *password;
	const char *token;
	const char *extensions; /* "name=value,..."; may be NULL */
	AwsKey aws_key;
	const char *aws_region;	  /* NULL to read it from the host's name */
	const char *ticket_cache; /* the name of a Kerberos cache with a ticket for the next */
	const char *service_principal;
} SaslCredentials;

typedef struct SaslPeer
{
	const char *host;
	const char *user_agent;
	time_t now;
	uint8_t random[SASL_RANDOM_BYTES];
} SaslPeer;

typedef struct SaslMethod SaslMethod;
typedef struct SaslExchange SaslExchange;

extern const SaslMethod sasl_plain;
extern const SaslMethod sasl_scram_sha_256;
extern const SaslMethod sasl_scram_sha_512;
extern const SaslMethod sasl_oauthbearer;
extern const SaslMethod sasl_aws_msk_iam;
extern const SaslMethod sasl_gssapi;

extern const char *sasl_mechanism_name(const SaslMethod *method);

/*
 * Makes the first message, and keeps no pointer to its arguments.  Both calls return as
 * KafkaAuthenticator.step does, but never wait.  The exchange must be ended whatever the result.
 */
extern KafkaSaslStep sasl_begin(SaslExchange **exchange, const SaslMethod *method,
								const SaslCredentials *credentials, const SaslPeer *peer,
								Bytes *response);
extern KafkaSaslStep sasl_step(SaslExchange *exchange, Bytes challenge, Bytes *response);
extern void sasl_end(SaslExchange *exchange);

#endif

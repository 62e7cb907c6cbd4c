/*
 * A broker that has the right key, and garbles one of its two answers.  The first byte picks the
 * answer and how.  No KDC is needed, since the ticket is made here with the broker's key.
 */
#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <stdlib.h>

#include "kafka/sasl/sasl.h"

#define SERVICE "kafka/broker@EXAMPLE.TEST"
#define CACHE "MEMORY:tickets"
#define KEYTAB "MEMORY:keys"
#define ENCTYPE ENCTYPE_AES128_CTS_HMAC_SHA1_96

/* MIT's library exports these for its KDC, and declares them in no public header. */
extern krb5_error_code krb5_encrypt_tkt_part(krb5_context, const krb5_keyblock *, krb5_ticket *);
extern krb5_error_code encode_krb5_ticket(const krb5_ticket *, krb5_data **);

typedef enum Fault
{
	REPLACE_PROOF,
	GARBLE_PROOF,
	REPLACE_OFFER,
	GARBLE_OFFER,
	SIGN_AS_OFFER,
	FAULT_COUNT
} Fault;

/* These last as long as the process. */
static krb5_context kerberos;
static gss_cred_id_t broker_key;

static void
must(bool condition)
{
	if (!condition)
		abort();
}

static void
store_ticket(const krb5_keytab_entry *broker)
{
	krb5_timestamp now = (krb5_timestamp) time(NULL);
	krb5_creds creds = {.server = broker->principal, .times = {now, now, now + 365 * 86400}};
	krb5_ccache cache;
	krb5_data *encoded;

	must(krb5_parse_name(kerberos, "app@EXAMPLE.TEST", &creds.client) == 0);
	must(krb5_c_make_random_key(kerberos, ENCTYPE, &creds.keyblock) == 0);

	krb5_enc_tkt_part part = {
		.session = &creds.keyblock, .client = creds.client, .times = creds.times};
	krb5_ticket ticket = {.server = broker->principal, .enc_part2 = &part};

	must(krb5_encrypt_tkt_part(kerberos, &broker->key, &ticket) == 0);
	must(encode_krb5_ticket(&ticket, &encoded) == 0);
	creds.ticket = *encoded;
	must(krb5_cc_resolve(kerberos, CACHE, &cache) == 0);
	must(krb5_cc_initialize(kerberos, cache, creds.client) == 0);
	must(krb5_cc_store_cred(kerberos, cache, &creds) == 0);
	krb5_cc_close(kerberos, cache);
	krb5_free_data(kerberos, encoded);
	krb5_free_data_contents(kerberos, &ticket.enc_part.ciphertext);
	krb5_free_keyblock_contents(kerberos, &creds.keyblock);
	krb5_free_principal(kerberos, creds.client);
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static krb5_keytab keytab; /* closing it would empty it */
	gss_key_value_element_desc stores[] = {{"keytab", KEYTAB}, {"rcache", "none:"}};
	krb5_keytab_entry broker = {.vno = 1};
	OM_uint32 minor;

	setenv("KRB5_CONFIG", "/dev/null", true);
	must(krb5_init_context(&kerberos) == 0);
	must(krb5_parse_name(kerberos, SERVICE, &broker.principal) == 0);
	must(krb5_c_make_random_key(kerberos, ENCTYPE, &broker.key) == 0);
	must(krb5_kt_resolve(kerberos, KEYTAB, &keytab) == 0);
	must(krb5_kt_add_entry(kerberos, keytab, &broker) == 0);
	store_ticket(&broker);
	krb5_free_keytab_entry_contents(kerberos, &broker);
	must(gss_acquire_cred_from(&minor, GSS_C_NO_NAME, 0, gss_mech_set_krb5, GSS_C_ACCEPT,
							   &(gss_key_value_set_desc){2, stores}, &broker_key, NULL,
							   NULL) == GSS_S_COMPLETE);
	return 0;
}

static gss_buffer_desc
buffer_of(Bytes bytes)
{
	return (gss_buffer_desc){(size_t) bytes.len, (void *) bytes.data};
}

/* Answers with the token, and frees it.  Each pair of bytes in `flips` is a place and a mask. */
static KafkaSaslStep
answer(SaslExchange *exchange, gss_buffer_t token, Bytes flips, Bytes *response)
{
	uint8_t *bytes = token->value;
	OM_uint32 minor;

	for (int i = 0; i + 1 < flips.len; i += 2)
		bytes[(uint8_t) flips.data[i] % token->length] ^= (uint8_t) flips.data[i + 1];

	KafkaSaslStep step =
		sasl_step(exchange, (Bytes){token->value, (int32_t) token->length}, response);

	gss_release_buffer(&minor, token);
	return step;
}

static KafkaSaslStep
prove_and_offer(SaslExchange *exchange, gss_ctx_id_t *broker, Fault fault, Bytes input,
				Bytes *response)
{
	Bytes offer = fault == SIGN_AS_OFFER ? input : (Bytes){"\1\1\0\0", 4};
	gss_buffer_desc given = buffer_of(*response);
	gss_buffer_desc token;
	OM_uint32 minor;

	if (fault == REPLACE_PROOF)
		return sasl_step(exchange, input, response);
	must(gss_accept_sec_context(&minor, broker, broker_key, &given, NULL, NULL, NULL, &token, NULL,
								NULL, NULL) == GSS_S_COMPLETE);
	if (answer(exchange, &token, fault == GARBLE_PROOF ? input : NULL_BYTES, response) !=
		KAFKA_SASL_SEND)
	{
		must(fault == GARBLE_PROOF);
		return KAFKA_SASL_FAILED;
	}
	if (fault == REPLACE_OFFER)
		return sasl_step(exchange, input, response);

	given = buffer_of(offer);
	must(gss_wrap(&minor, *broker, false, GSS_C_QOP_DEFAULT, &given, NULL, &token) ==
		 GSS_S_COMPLETE);

	KafkaSaslStep step =
		answer(exchange, &token, fault == GARBLE_OFFER ? input : NULL_BYTES, response);

	if (fault == SIGN_AS_OFFER)
		must((step == KAFKA_SASL_SEND) == (offer.len == 4 && (offer.data[0] & 1)));
	return step;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;

	Fault fault = data[0] % FAULT_COUNT;
	Bytes input = {(const char *) data + 1, (int32_t) size - 1};
	SaslCredentials credentials = {.ticket_cache = CACHE, .service_principal = SERVICE};
	gss_ctx_id_t broker = GSS_C_NO_CONTEXT;
	SaslExchange *exchange;
	Bytes response;
	OM_uint32 minor;

	must(sasl_begin(&exchange, &sasl_gssapi, &credentials, &(SaslPeer){.host = "broker"},
					&response) == KAFKA_SASL_SEND);
	if (prove_and_offer(exchange, &broker, fault, input, &response) == KAFKA_SASL_FAILED)
		must(response.len > 0 && strlen(response.data) == (size_t) response.len);
	else
	{
		/* Nobody without the key gets this far. */
		must(fault != REPLACE_PROOF && fault != REPLACE_OFFER);
		sasl_step(exchange, NULL_BYTES, &response);
	}
	sasl_end(exchange);
	gss_delete_sec_context(&minor, &broker, GSS_C_NO_BUFFER);
	return 0;
}

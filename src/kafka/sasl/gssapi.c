/*
 * GSSAPI with Kerberos 5 (RFC 4752).  Like Kafka's own client it only authenticates, and asks for
 * no security layer.  The cache holds the broker's ticket and no ticket-granting ticket, so the
 * library has no way to ask a KDC from here, and no call waits.
 */
#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>

#include "kafka/sasl/method.h"

#define FLAGS (GSS_C_MUTUAL_FLAG | GSS_C_SEQUENCE_FLAG | GSS_C_INTEG_FLAG)
#define NO_SECURITY_LAYER 1
#define LAYER_MESSAGE_SIZE 4

typedef struct Gssapi
{
	gss_name_t service;
	gss_ctx_id_t context;
	bool is_established;
	bool has_chosen_layer;
} Gssapi;

static KafkaSaslStep
fail(SaslExchange *exchange, const char *what, OM_uint32 major, OM_uint32 minor)
{
	gss_buffer_desc text = GSS_C_EMPTY_BUFFER;
	OM_uint32 more = 0;

	gss_display_status(&minor, minor ? minor : major, minor ? GSS_C_MECH_CODE : GSS_C_GSS_CODE,
					   GSS_C_NO_OID, &more, &text);

	const char *reason = scratch_format(&exchange->scratch, "%s: %.*s", what, (int) text.length,
										text.value ? (char *) text.value : "");

	gss_release_buffer(&minor, &text);
	return sasl_fail(exchange, reason);
}

static KafkaSaslStep
send_token(SaslExchange *exchange, gss_buffer_t token)
{
	char *copy = scratch_alloc(&exchange->scratch, token->length);
	OM_uint32 minor;

	if (token->length > 0)
		memcpy(copy, token->value, token->length);
	exchange->response = (Bytes){copy, (int32_t) token->length};
	gss_release_buffer(&minor, token);
	return KAFKA_SASL_SEND;
}

/* Only the first step needs the credential, and only later ones have input. */
static KafkaSaslStep
establish(SaslExchange *exchange, gss_cred_id_t credential, gss_buffer_t input)
{
	Gssapi *gssapi = exchange->state;
	gss_buffer_desc output = GSS_C_EMPTY_BUFFER;
	OM_uint32 minor;
	OM_uint32 major =
		gss_init_sec_context(&minor, credential, &gssapi->context, gssapi->service, gss_mech_krb5,
							 FLAGS, 0, GSS_C_NO_CHANNEL_BINDINGS, input, NULL, &output, NULL, NULL);
	KafkaSaslStep step = send_token(exchange, &output);

	gssapi->is_established = major == GSS_S_COMPLETE;
	if (GSS_ERROR(major))
		return fail(exchange,
					input ? "the broker could not prove who it is" : "could not use the ticket",
					major, minor);
	return step;
}

static KafkaSaslStep
gssapi_begin(SaslExchange *exchange, const SaslCredentials *credentials, const SaslPeer *peer)
{
	Gssapi *gssapi = exchange->state = scratch_alloc(&exchange->scratch, sizeof(Gssapi));
	gss_buffer_desc name = {strlen(credentials->service_principal),
							(void *) credentials->service_principal};
	gss_key_value_element_desc cache = {"ccache", credentials->ticket_cache};
	gss_cred_id_t credential = GSS_C_NO_CREDENTIAL;
	OM_uint32 minor;
	OM_uint32 major = gss_import_name(&minor, &name, GSS_KRB5_NT_PRINCIPAL_NAME, &gssapi->service);

	(void) peer;
	if (!GSS_ERROR(major))
		major =
			gss_acquire_cred_from(&minor, GSS_C_NO_NAME, 0, gss_mech_set_krb5, GSS_C_INITIATE,
								  &(gss_key_value_set_desc){1, &cache}, &credential, NULL, NULL);
	if (GSS_ERROR(major))
		return fail(exchange, "could not use the ticket", major, minor);

	KafkaSaslStep step = establish(exchange, credential, GSS_C_NO_BUFFER);

	gss_release_cred(&minor, &credential);
	return step;
}

static KafkaSaslStep
choose_layer(SaslExchange *exchange, gss_buffer_t input)
{
	Gssapi *gssapi = exchange->state;
	char choice[LAYER_MESSAGE_SIZE] = {NO_SECURITY_LAYER};
	gss_buffer_desc offer = GSS_C_EMPTY_BUFFER;
	gss_buffer_desc output = GSS_C_EMPTY_BUFFER;
	OM_uint32 minor;
	OM_uint32 major = gss_unwrap(&minor, gssapi->context, input, &offer, NULL, NULL);

	if (GSS_ERROR(major))
		return fail(exchange, "could not read the broker's GSSAPI message", major, minor);

	bool is_offered =
		offer.length == LAYER_MESSAGE_SIZE && (*(char *) offer.value & NO_SECURITY_LAYER);

	/* MIT's library allocates a byte for an empty message, and frees no buffer of length 0. */
	if (offer.length == 0 && offer.value != NULL)
		offer.length = 1;
	gss_release_buffer(&minor, &offer);
	if (!is_offered)
		return sasl_fail(exchange, "the broker insists on a GSSAPI security layer");
	major = gss_wrap(&minor, gssapi->context, false, GSS_C_QOP_DEFAULT,
					 &(gss_buffer_desc){sizeof(choice), choice}, NULL, &output);
	if (GSS_ERROR(major))
		return fail(exchange, "could not sign the GSSAPI message", major, minor);
	gssapi->has_chosen_layer = true;
	return send_token(exchange, &output);
}

static KafkaSaslStep
gssapi_answer(SaslExchange *exchange, Bytes answer)
{
	const Gssapi *gssapi = exchange->state;
	gss_buffer_desc input = {answer.len > 0 ? (size_t) answer.len : 0, (void *) answer.data};

	if (!gssapi->is_established)
		return establish(exchange, GSS_C_NO_CREDENTIAL, &input);
	return gssapi->has_chosen_layer ? KAFKA_SASL_DONE : choose_layer(exchange, &input);
}

static void
gssapi_end(SaslExchange *exchange)
{
	Gssapi *gssapi = exchange->state;
	OM_uint32 minor;

	gss_delete_sec_context(&minor, &gssapi->context, GSS_C_NO_BUFFER);
	gss_release_name(&minor, &gssapi->service);
}

const SaslMethod sasl_gssapi = {"GSSAPI", gssapi_begin, gssapi_answer, gssapi_end};

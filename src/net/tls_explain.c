#include "postgres.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "net/tls_context.h"
#include "net/tls_explain.h"

#define NAME_SIZE 200

static void
explain_verification(long result, const char *host, char *text)
{
	const char *reason = X509_verify_cert_error_string(result);

	switch (result)
	{
		case X509_V_ERR_CERT_HAS_EXPIRED:
			strlcpy(text, "the broker's TLS certificate has expired", NET_ERROR_SIZE);
			break;
		case X509_V_ERR_HOSTNAME_MISMATCH:
		case X509_V_ERR_IP_ADDRESS_MISMATCH:
			snprintf(text, NET_ERROR_SIZE,
					 "the broker's TLS certificate does not match host name \"%s\"", host);
			break;
		case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
		case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
		case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
		case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
		case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
			snprintf(text, NET_ERROR_SIZE,
					 "the broker's TLS certificate is not trusted (%s); put its authority's "
					 "certificate in ssl.truststore.location",
					 reason);
			break;
		default:
			snprintf(text, NET_ERROR_SIZE, "the broker's TLS certificate is not valid: %s", reason);
	}
}

/* Brokers give the same vague alert, or none, whatever is wrong with a client's certificate. */
static const char *
client_certificate_problem(const SSL *ssl)
{
	const X509 *own = SSL_get_certificate(ssl);

	if (own == NULL)
		return "the broker asks for a TLS client certificate, and none is set";
	if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0)
		return "the TLS client certificate has expired";
	return "the broker did not accept the TLS client certificate";
}

void
tls_explain_failure(const SSL *ssl, const char *host, const char *socket_error,
					bool certificate_in_doubt, char text[NET_ERROR_SIZE])
{
	int cause = socket_error ? 0 : ERR_GET_REASON(ERR_peek_last_error());
	const char *reason = socket_error ? socket_error : tls_library_error();

	if (cause == SSL_R_CERTIFICATE_VERIFY_FAILED)
		explain_verification(SSL_get_verify_result(ssl), host, text);
	else if (certificate_in_doubt)
		snprintf(text, NET_ERROR_SIZE, "%s (%s)", client_certificate_problem(ssl), reason);
	else if (SSL_get_state(ssl) == TLS_ST_CW_CLNT_HELLO && cause < SSL_AD_REASON_OFFSET)
		snprintf(text, NET_ERROR_SIZE,
				 "the TLS handshake failed (%s); check that this listener uses TLS, as "
				 "security.protocol says",
				 reason);
	else if (SSL_get_state(ssl) != TLS_ST_OK)
		snprintf(text, NET_ERROR_SIZE, "the TLS handshake failed: %s", reason);
	else
		snprintf(text, NET_ERROR_SIZE, "%s%s", socket_error ? "" : "TLS failed: ", reason);
}

char *
tls_explain_session(const SSL *ssl)
{
	const X509 *peer = SSL_get0_peer_certificate(ssl);
	char subject[NAME_SIZE] = "";
	char issuer[NAME_SIZE] = "";
	struct tm expiry = {0};

	if (peer == NULL)
		return psprintf("%s, %s", SSL_get_version(ssl), SSL_get_cipher_name(ssl));
	X509_NAME_oneline(X509_get_subject_name(peer), subject, sizeof(subject));
	X509_NAME_oneline(X509_get_issuer_name(peer), issuer, sizeof(issuer));
	ASN1_TIME_to_tm(X509_get0_notAfter(peer), &expiry);
	return psprintf("%s, %s; certificate %s, issued by %s, valid until %d-%02d-%02d%s",
					SSL_get_version(ssl), SSL_get_cipher_name(ssl), subject, issuer,
					expiry.tm_year + 1900, expiry.tm_mon + 1, expiry.tm_mday,
					SSL_get_verify_mode(ssl) == SSL_VERIFY_NONE ? ", not verified" : "");
}

/* TLS sessions and their failures, in words for an operator. */
#ifndef NET_TLS_EXPLAIN_H
#define NET_TLS_EXPLAIN_H

#include <openssl/types.h>

#include "net/network.h"

/* Without a socket error, the cause is taken from OpenSSL's error queue. */
extern void tls_explain_failure(const SSL *ssl, const char *host, const char *socket_error,
								bool certificate_in_doubt, char text[NET_ERROR_SIZE]);
extern char *tls_explain_session(const SSL *ssl);

#endif

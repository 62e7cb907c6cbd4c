/* Whom a TLS client trusts and who it says it is, loaded into OpenSSL. */
#ifndef NET_TLS_CONTEXT_H
#define NET_TLS_CONTEXT_H

#include <openssl/types.h>

/* NULL is unset, so all zeroes verifies the server against the system's trust store. */
typedef struct TlsOptions
{
	const char *truststore_path; /* PEM, DER, PKCS12, or a hashed directory */
	const char *truststore_pem;
	const char *truststore_password;
	const char *crl_path;

	const char *keystore_path; /* PEM or PKCS12, with the key and its chain */
	const char *keystore_password;
	const char *certificate_path;
	const char *certificate_pem;
	const char *key_path;
	const char *key_pem;
	const char *key_password;

	const char *protocols;	   /* "TLSv1.2,TLSv1.3" */
	const char *cipher_suites; /* by their standard names or OpenSSL's */
	bool skip_certificate_check;
	bool skip_name_check;
} TlsOptions;

/* Returns what went wrong, or NULL. */
extern char *tls_configure(SSL_CTX *context, const TlsOptions *options);

/* Keeps a context until the options, or a file that they name, change. */
typedef struct TlsCache TlsCache;

extern TlsCache *tls_cache_create(MemoryContext owner);

/* The context is borrowed until the next call.  NULL comes with *error. */
extern SSL_CTX *tls_cache_context(TlsCache *cache, const TlsOptions *options, char **error);

/* For a library that makes its own context.  Never raises. */
extern bool tls_copy_configuration(SSL_CTX *to, SSL_CTX *from);

/* Empties OpenSSL's error queue, and returns the reason at its root. */
extern const char *tls_library_error(void);

#endif

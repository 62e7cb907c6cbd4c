/* Certificates and private keys, from the files and texts in which people keep them. */
#ifndef NET_KEYSTORE_H
#define NET_KEYSTORE_H

#include <openssl/x509.h>

typedef struct Keystore
{
	STACK_OF(X509) * certificates;
	EVP_PKEY *key;
} Keystore;

typedef struct KeystoreSource
{
	const char *what; /* for errors: "trust store" */
	const char *path; /* PEM, DER or PKCS12, told apart by content */
	const char *pem;
	const char *password; /* of a PKCS12 store or an encrypted key */
	const char *password_setting;
	bool with_key;
} KeystoreSource;

/* Adds what the source holds, if it is set at all.  Returns what went wrong, or NULL. */
extern char *keystore_load(Keystore *store, const KeystoreSource *source);
extern void keystore_clear(Keystore *store);

#endif

#include "postgres.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include "lib/stringinfo.h"

#include "net/keystore.h"
#include "net/tls_context.h"
#include "pg/small_file.h"

#define LIST_SEPARATORS ",: \t"

const char *
tls_library_error(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	return reason ? reason : "unknown error in OpenSSL";
}

/* The setting names at least one of the two. */
static void
set_protocols(SSL_CTX *context, const char *protocols)
{
	bool allow_1_2 = protocols == NULL || strstr(protocols, "1.2");
	bool allow_1_3 = protocols == NULL || strstr(protocols, "1.3");

	SSL_CTX_set_min_proto_version(context, allow_1_2 ? TLS1_2_VERSION : TLS1_3_VERSION);
	SSL_CTX_set_max_proto_version(context, allow_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
}

/* OpenSSL keeps a list for each version; as in Java, a version left without suites is off. */
static char *
set_cipher_suites(SSL_CTX *context, const char *suites)
{
	StringInfoData for_1_2;
	StringInfoData for_1_3;
	char *rest;

	initStringInfo(&for_1_2);
	initStringInfo(&for_1_3);
	for (char *name = strtok_r(pstrdup(suites), LIST_SEPARATORS, &rest); name;
		 name = strtok_r(NULL, LIST_SEPARATORS, &rest))
	{
		bool standard = strncmp(name, "TLS_", 4) == 0;
		StringInfo list = standard && !strstr(name, "_WITH_") ? &for_1_3 : &for_1_2;
		const char *own_name = standard ? OPENSSL_cipher_name(name) : name;

		if (strcmp(own_name, "(NONE)") == 0)
			return psprintf("ssl.cipher.suites names the unknown suite \"%s\"", name);
		appendStringInfo(list, "%s%s", list->len ? ":" : "", own_name);
	}
	if (for_1_2.len == 0)
		SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
	if (for_1_3.len == 0)
		SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
	if ((for_1_2.len && !SSL_CTX_set_cipher_list(context, for_1_2.data)) ||
		(for_1_3.len && !SSL_CTX_set_ciphersuites(context, for_1_3.data)))
		return psprintf("could not use ssl.cipher.suites: %s", tls_library_error());
	return NULL;
}

static char *
trust_certificates(SSL_CTX *context, const TlsOptions *options)
{
	Keystore store = {0};
	char *error = keystore_load(&store, &(KeystoreSource){
											.what = "trust store",
											.path = options->truststore_path,
											.pem = options->truststore_pem,
											.password = options->truststore_password,
											.password_setting = "ssl.truststore.password",
										});

	if (error == NULL && sk_X509_num(store.certificates) <= 0)
		error = pstrdup("the trust store holds no certificate");
	for (int i = 0; i < sk_X509_num(store.certificates); i++)
		X509_STORE_add_cert(SSL_CTX_get_cert_store(context), sk_X509_value(store.certificates, i));
	keystore_clear(&store);
	return error;
}

static const char *
add_revocations(X509_STORE *trusted, const char *path)
{
	Bytes content;
	const char *problem = read_small_file(path, &content);
	X509_CRL *list;
	int count = 0;

	if (problem)
		return problem;

	BIO *input = BIO_new_mem_buf(content.data, content.len);

	while ((list = PEM_read_bio_X509_CRL(input, NULL, NULL, "")) != NULL)
	{
		count += X509_STORE_add_crl(trusted, list);
		X509_CRL_free(list);
	}
	BIO_free(input);
	X509_STORE_set_flags(trusted, X509_V_FLAG_CRL_CHECK);
	return count > 0 ? NULL : "it holds none in PEM format";
}

static char *
set_trust(SSL_CTX *context, const TlsOptions *options)
{
	X509_STORE *trusted = SSL_CTX_get_cert_store(context);
	struct stat status;

	SSL_CTX_set_verify(context, options->skip_certificate_check ? SSL_VERIFY_NONE : SSL_VERIFY_PEER,
					   NULL);
	if (options->skip_certificate_check)
		return NULL;

	/* As in Java, whatever is in the trust store is an anchor, root or not. */
	X509_STORE_set_flags(trusted, X509_V_FLAG_PARTIAL_CHAIN);

	const char *problem = options->crl_path ? add_revocations(trusted, options->crl_path) : NULL;

	if (problem)
		return psprintf("could not load revocation list \"%s\": %s", options->crl_path, problem);
	if (options->truststore_path == NULL && options->truststore_pem == NULL)
		SSL_CTX_set_default_verify_paths(context);
	else if (options->truststore_path && stat(options->truststore_path, &status) == 0 &&
			 S_ISDIR(status.st_mode))
		SSL_CTX_load_verify_dir(context, options->truststore_path);
	else
		return trust_certificates(context, options);
	return NULL;
}

static char *
load_identity(Keystore *store, const TlsOptions *options)
{
	const char *store_password = options->keystore_password;
	const char *key_password = options->key_password;
	const KeystoreSource sources[] = {
		{"key store", options->keystore_path, NULL, store_password ? store_password : key_password,
		 store_password || !key_password ? "ssl.keystore.password" : "ssl.key.password", true},
		{"client certificate", options->certificate_path, options->certificate_pem, key_password,
		 "ssl.key.password", options->key_path == NULL && options->key_pem == NULL},
		{"client key", options->key_path, options->key_pem, key_password, "ssl.key.password", true},
	};
	char *error = NULL;

	for (size_t i = 0; i < lengthof(sources) && error == NULL; i++)
		error = keystore_load(store, &sources[i]);
	return error;
}

/* The certificate that matches the key is ours, wherever it stands; the others are its chain. */
static char *
use_identity(SSL_CTX *context, Keystore *store)
{
	if (store->key == NULL)
		return pstrdup("the client certificate has no private key; set ssl.key.location or "
					   "ssl.keystore.key");
	for (int i = 0; i < sk_X509_num(store->certificates); i++)
	{
		if (!X509_check_private_key(sk_X509_value(store->certificates, i), store->key))
			continue;

		X509 *own = sk_X509_delete(store->certificates, i);

		ERR_clear_error();

		int used = SSL_CTX_use_cert_and_key(context, own, store->key, store->certificates, true);

		X509_free(own);
		return used ? NULL
					: psprintf("could not use the client certificate: %s", tls_library_error());
	}
	return pstrdup("no client certificate matches the private key");
}

static char *
set_identity(SSL_CTX *context, const TlsOptions *options)
{
	Keystore store = {0};
	char *error = load_identity(&store, options);

	if (error == NULL && (store.key || store.certificates))
		error = use_identity(context, &store);
	keystore_clear(&store);
	return error;
}

char *
tls_configure(SSL_CTX *context, const TlsOptions *options)
{
	set_protocols(context, options->protocols);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);

	char *error =
		options->cipher_suites ? set_cipher_suites(context, options->cipher_suites) : NULL;

	if (error == NULL)
		error = set_trust(context, options);
	if (error == NULL)
		error = set_identity(context, options);

	/* A backend shares this queue with its own client's connection. */
	ERR_clear_error();
	return error;
}

static bool
copy_cipher_suites(SSL_CTX *to, const SSL_CTX *from)
{
	STACK_OF(SSL_CIPHER) *suites = SSL_CTX_get_ciphers(from);
	char names[8192] = "";

	for (int i = 0; i < sk_SSL_CIPHER_num(suites); i++)
	{
		strlcat(names, i > 0 ? ":" : "", sizeof(names));
		strlcat(names, SSL_CIPHER_get_name(sk_SSL_CIPHER_value(suites, i)), sizeof(names));
	}

	/* The first sets the suites of TLS 1.2 and the second those of 1.3.  Each ignores the rest. */
	return SSL_CTX_set_cipher_list(to, names) && SSL_CTX_set_ciphersuites(to, names);
}

bool
tls_copy_configuration(SSL_CTX *to, SSL_CTX *from)
{
	X509 *own = SSL_CTX_get0_certificate(from);
	STACK_OF(X509) *chain = NULL;

	SSL_CTX_set1_cert_store(to, SSL_CTX_get_cert_store(from));
	SSL_CTX_set_min_proto_version(to, SSL_CTX_get_min_proto_version(from));
	SSL_CTX_set_max_proto_version(to, SSL_CTX_get_max_proto_version(from));
	SSL_CTX_get0_chain_certs(from, &chain);
	return copy_cipher_suites(to, from) &&
		   (own == NULL ||
			SSL_CTX_use_cert_and_key(to, own, SSL_CTX_get0_privatekey(from), chain, true));
}

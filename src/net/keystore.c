#include "postgres.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

#include "lib/stringinfo.h"

#include "net/keystore.h"
#include "net/tls_context.h"
#include "pg/small_file.h"

#define JKS_MAGIC "\xfe\xed\xfe\xed"
#define JCEKS_MAGIC "\xce\xce\xce\xce"
#define PEM_DASHES "-----"
#define PEM_BEGIN PEM_DASHES "BEGIN "
#define PEM_END PEM_DASHES "END "
#define PEM_LINE_WIDTH 64

static void
append_pem_body(StringInfo out, const char *body, const char *end)
{
	int width = 0;

	/* Only OpenSSL's old encrypted keys have headers, and those need their own lines. */
	if (memchr(body, ':', end - body))
	{
		appendBinaryStringInfo(out, body, (int) (end - body));
		return;
	}
	for (const char *c = body; c < end; c++)
	{
		if (*c == '\\')
			c += c[1] == 'n' || c[1] == 'r';
		else if (!isspace((unsigned char) *c))
		{
			if (width++ % PEM_LINE_WIDTH == 0)
				appendStringInfoChar(out, '\n');
			appendStringInfoChar(out, *c);
		}
	}
	appendStringInfoChar(out, '\n');
}

/* A properties file joins the lines of a PEM text, which Kafka accepts and OpenSSL does not. */
static char *
rewrap_pem(const char *text)
{
	StringInfoData out;
	const char *begin;

	initStringInfo(&out);
	while ((begin = strstr(text, PEM_BEGIN)) != NULL)
	{
		const char *body = strstr(begin + strlen(PEM_BEGIN), PEM_DASHES);
		const char *end = body ? strstr(body + strlen(PEM_DASHES), PEM_END) : NULL;
		const char *last = end ? strstr(end + strlen(PEM_END), PEM_DASHES) : NULL;

		if (last == NULL)
			return NULL;
		body += strlen(PEM_DASHES);
		text = last + strlen(PEM_DASHES);
		appendBinaryStringInfo(&out, begin, (int) (body - begin));
		append_pem_body(&out, body, end);
		appendBinaryStringInfo(&out, end, (int) (text - end));
		appendStringInfoChar(&out, '\n');
	}
	return out.data;
}

/* Without this OpenSSL would ask at the terminal. */
static int
supply_password(char *buffer, int size, int writing, void *password)
{
	if (password == NULL || strlcpy(buffer, password, size) >= (size_t) size)
		return -1;
	return (int) strlen(buffer);
}

static void
add_certificate(Keystore *store, X509 *certificate)
{
	if (store->certificates == NULL)
		store->certificates = sk_X509_new_null();
	if (sk_X509_push(store->certificates, certificate) <= 0)
		X509_free(certificate);
}

static void
set_key(Keystore *store, EVP_PKEY *key)
{
	EVP_PKEY_free(store->key);
	store->key = key;
}

static const char *
password_problem(const KeystoreSource *source)
{
	return psprintf(source->password ? "%s does not decrypt it"
									 : "it is encrypted, and %s is not set",
					source->password_setting);
}

static const char *
load_pem_key(Keystore *store, const KeystoreSource *source, const char *pem)
{
	BIO *input = BIO_new_mem_buf(pem, -1);
	EVP_PKEY *key =
		PEM_read_bio_PrivateKey(input, NULL, supply_password, unconstify(char *, source->password));

	BIO_free(input);
	if (key == NULL)
		return strstr(pem, "ENCRYPTED") ? password_problem(source) : "its private key is malformed";
	set_key(store, key);
	return NULL;
}

static const char *
load_pem(Keystore *store, const KeystoreSource *source, const char *text)
{
	char *pem = rewrap_pem(text);
	X509 *certificate;

	if (pem == NULL)
		return "its PEM text is cut short";
	if (pem[0] == '\0')
		return "it is not in PEM format";

	BIO *input = BIO_new_mem_buf(pem, -1);

	while ((certificate = PEM_read_bio_X509_AUX(input, NULL, supply_password, NULL)) != NULL)
		add_certificate(store, certificate);
	BIO_free(input);
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return "one of its certificates is malformed";
	if (source->with_key && strstr(pem, "PRIVATE KEY" PEM_DASHES))
		return load_pem_key(store, source, pem);
	return NULL;
}

static const char *
load_pkcs12(Keystore *store, const KeystoreSource *source, PKCS12 *pkcs12)
{
	EVP_PKEY *key = NULL;
	X509 *own = NULL;
	STACK_OF(X509) *others = NULL;

	/* Java 8 and OpenSSL 1.1 encrypt their stores with RC2. */
	OSSL_PROVIDER *legacy = OSSL_PROVIDER_try_load(NULL, "legacy", true);
	int parsed = PKCS12_parse(pkcs12, source->password, &key, &own, &others);

	if (legacy)
		OSSL_PROVIDER_unload(legacy);
	PKCS12_free(pkcs12);
	if (!parsed)
		return password_problem(source);
	if (own)
		add_certificate(store, own);
	while (sk_X509_num(others) > 0)
		add_certificate(store, sk_X509_shift(others));
	sk_X509_free(others);
	if (key)
		set_key(store, key);
	return NULL;
}

static const char *
load_der(Keystore *store, const KeystoreSource *source, Bytes content)
{
	const unsigned char *start = (const unsigned char *) content.data;
	const unsigned char *next = start;
	PKCS12 *pkcs12 = d2i_PKCS12(NULL, &next, content.len);
	X509 *certificate;
	EVP_PKEY *key;

	if (pkcs12)
		return load_pkcs12(store, source, pkcs12);
	next = start;
	if ((certificate = d2i_X509(NULL, &next, content.len)) != NULL)
	{
		add_certificate(store, certificate);
		return NULL;
	}
	next = start;
	if ((key = d2i_AutoPrivateKey(NULL, &next, content.len)) == NULL)
		return "it is not in PEM, DER or PKCS12 format";
	set_key(store, key);
	return NULL;
}

static const char *
load_file(Keystore *store, const KeystoreSource *source, Bytes content)
{
	if (strncmp(content.data, JKS_MAGIC, 4) == 0 || strncmp(content.data, JCEKS_MAGIC, 4) == 0)
		return psprintf("it is in Java's own JKS format; convert it with: keytool -importkeystore "
						"-srckeystore %s -destkeystore %s.p12 -deststoretype PKCS12",
						source->path, source->path);
	if (strstr(content.data, PEM_BEGIN))
		return load_pem(store, source, content.data);
	return load_der(store, source, content);
}

char *
keystore_load(Keystore *store, const KeystoreSource *source)
{
	const char *problem;
	Bytes content;

	ERR_clear_error();
	if (source->pem && (problem = load_pem(store, source, source->pem)) != NULL)
		return psprintf("could not load the %s given in the settings: %s", source->what, problem);
	if (source->path == NULL)
		return NULL;
	problem = read_small_file(source->path, &content);
	if (problem == NULL)
		problem = load_file(store, source, content);
	return problem ? psprintf("could not load %s \"%s\": %s", source->what, source->path, problem)
				   : NULL;
}

void
keystore_clear(Keystore *store)
{
	sk_X509_pop_free(store->certificates, X509_free);
	EVP_PKEY_free(store->key);
	*store = (Keystore){0};
}

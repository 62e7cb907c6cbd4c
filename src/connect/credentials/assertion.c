/* The signed JSON Web Token by which a client proves itself to a token endpoint (RFC 7523). */
#include "postgres.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "mb/pg_wchar.h"
#include "nodes/value.h"
#include "utils/json.h"

#include "connect/credentials/fetch.h"
#include "net/keystore.h"
#include "pg/parse_json.h"
#include "pg/small_file.h"

#define ES256_NUMBER_SIZE 32
#define JTI_BYTES 18

static char *
base64url(const void *data, size_t len)
{
	char *text = palloc((len + 2) / 3 * 4 + 1);

	EVP_EncodeBlock((unsigned char *) text, data, (int) len);
	text[strcspn(text, "=")] = '\0';
	for (char *c = text; (c = strpbrk(c, "+/")) != NULL;)
		*c = *c == '+' ? '-' : '_';
	return text;
}

/* A JSON object that is being written.  The first value that a name is given counts. */
typedef struct JsonObject
{
	StringInfo text;
	List *names;
} JsonObject;

static void
add_member(JsonObject *object, const char *name, const char *json)
{
	String *key = makeString((char *) name);

	if (list_member(object->names, key))
		return;
	appendStringInfoChar(object->text, object->names == NIL ? '{' : ',');
	escape_json(object->text, name);
	appendStringInfo(object->text, ":%s", json);
	object->names = lappend(object->names, key);
}

static void
add_string(JsonObject *object, const char *name, const char *value)
{
	StringInfo json = makeStringInfo();

	if (value == NULL)
		return;
	escape_json(json, value);
	add_member(object, name, json->data);
}

static void
add_all(JsonObject *object, const JsonbValue *members)
{
	JsonbIterator *iterator = members ? JsonbIteratorInit(members->val.binary.data) : NULL;
	JsonbIteratorToken token;
	JsonbValue item;
	const char *name = NULL;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
		if (token == WJB_KEY)
			name = pnstrdup(item.val.string.val, item.val.string.len);
		else if (token == WJB_VALUE)
			add_member(object, name, JsonbToCString(NULL, &JsonbValueToJsonb(&item)->root, 0));
}

static char *
encode(JsonObject *object)
{
	appendStringInfoChar(object->text, '}');
	return base64url(object->text->data, object->text->len);
}

static bool
is_utf8(const char *text, int len)
{
	return pg_verify_mbstr(PG_UTF8, text, len, true);
}

static void
add_template(Fetch *fetch, JsonObject *header, JsonObject *claims)
{
	const char *path = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_TEMPLATE_FILE);
	Bytes content;
	JsonbValue root;

	if (path == NULL)
		return;

	const char *problem = read_small_file(path, &content);

	if (problem == NULL && !is_utf8(content.data, content.len))
		problem = "it is not text in UTF-8";

	bool is_object = !problem && try_parse_json(content, &root) && json_is_object(&root);
	const JsonbValue *own_header = is_object ? json_member(&root, "header") : NULL;
	const JsonbValue *payload = is_object ? json_member(&root, "payload") : NULL;

	if (!is_object || (own_header && !json_is_object(own_header)) ||
		(payload && !json_is_object(payload)))
	{
		fetch_fail(fetch, "could not read assertion template \"%s\": %s", path,
				   problem ? problem
						   : "it is not a JSON object with the objects \"header\" and \"payload\"");
		return;
	}
	add_all(header, own_header);
	add_all(claims, payload);

	/* PostgreSQL's parser turns an escape into the database's encoding. */
	if (!is_utf8(header->text->data, header->text->len) ||
		!is_utf8(claims->text->data, claims->text->len))
		fetch_fail(fetch, "could not read assertion template \"%s\": %s", path,
				   "in this database's encoding, write characters in place of \\u escapes");
}

/* As in Java, the times and the algorithm override the template, which overrides the settings. */
static char *
unsigned_assertion(Fetch *fetch)
{
	const Settings *settings = fetch->settings;
	JsonObject header = {makeStringInfo()};
	JsonObject claims = {makeStringInfo()};
	int64 now = time(NULL);
	int64 life = setting_int(settings, SETTING_SASL_OAUTHBEARER_ASSERTION_CLAIM_EXP_SECONDS);
	int64 leeway = setting_int(settings, SETTING_SASL_OAUTHBEARER_ASSERTION_CLAIM_NBF_SECONDS);
	char jti[JTI_BYTES];

	add_string(&header, "alg",
			   setting_text(settings, SETTING_SASL_OAUTHBEARER_ASSERTION_ALGORITHM));
	add_string(&header, "typ", "JWT");
	add_member(&claims, "iat", psprintf(INT64_FORMAT, now));
	add_member(&claims, "exp", psprintf(INT64_FORMAT, now + life));
	add_member(&claims, "nbf", psprintf(INT64_FORMAT, now - leeway));
	if (!pg_strong_random(jti, sizeof(jti)))
		fetch_fail(fetch, "could not generate a random id");
	else if (setting_bool(settings, SETTING_SASL_OAUTHBEARER_ASSERTION_CLAIM_JTI_INCLUDE))
		add_string(&claims, "jti", base64url(jti, sizeof(jti)));
	add_template(fetch, &header, &claims);
	add_string(&claims, "iss", fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_CLAIM_ISS));
	add_string(&claims, "sub", fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_CLAIM_SUB));
	add_string(&claims, "aud", fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_CLAIM_AUD));
	return psprintf("%s.%s", encode(&header), encode(&claims));
}

/* OpenSSL gives an ECDSA signature's two numbers in DER, and a token has them side by side. */
static bool
unpack_ecdsa(unsigned char *signature, size_t *len)
{
	const unsigned char *der = signature;
	ECDSA_SIG *numbers = d2i_ECDSA_SIG(NULL, &der, (long) *len);
	bool fits = numbers &&
				BN_bn2binpad(ECDSA_SIG_get0_r(numbers), signature, ES256_NUMBER_SIZE) > 0 &&
				BN_bn2binpad(ECDSA_SIG_get0_s(numbers), signature + ES256_NUMBER_SIZE,
							 ES256_NUMBER_SIZE) > 0;

	ECDSA_SIG_free(numbers);
	*len = (size_t) 2 * ES256_NUMBER_SIZE;
	return fits;
}

static char *
sign(Fetch *fetch, EVP_PKEY *key, const char *text)
{
	bool is_ecdsa = setting_enum(fetch->settings, SETTING_SASL_OAUTHBEARER_ASSERTION_ALGORITHM) ==
					ASSERTION_ES256;

	if (key == NULL || !EVP_PKEY_is_a(key, is_ecdsa ? "EC" : "RSA") ||
		(is_ecdsa && EVP_PKEY_get_bits(key) != ES256_NUMBER_SIZE * BITS_PER_BYTE))
	{
		fetch_fail(fetch, "sasl.oauthbearer.assertion.algorithm=%s",
				   is_ecdsa ? "ES256 needs a private key on the curve P-256"
							: "RS256 needs a private RSA key");
		return NULL;
	}

	size_t len = EVP_PKEY_get_size(key);
	unsigned char *signature = palloc(len);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_signed =
		context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
		EVP_DigestSign(context, signature, &len, (const unsigned char *) text, strlen(text)) == 1 &&
		(!is_ecdsa || unpack_ecdsa(signature, &len));

	EVP_MD_CTX_free(context);
	if (is_signed)
		return psprintf("%s.%s", text, base64url(signature, len));
	fetch_fail(fetch, "could not sign the assertion: %s", tls_library_error());
	return NULL;
}

char *
fetch_assertion(Fetch *fetch)
{
	const SettingId passphrase = SETTING_SASL_OAUTHBEARER_ASSERTION_PRIVATE_KEY_PASSPHRASE;
	const char *path = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_FILE);

	if (path)
		return fetch_token_file(fetch, path);

	KeystoreSource source = {
		.what = "assertion key",
		.path = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_PRIVATE_KEY_FILE),
		.pem = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ASSERTION_PRIVATE_KEY_PEM),
		.password = fetch_setting(fetch, passphrase),
		.password_setting = setting_name(passphrase),
		.with_key = true};

	if (source.path == NULL && source.pem == NULL)
		return NULL;

	const char *text = unsigned_assertion(fetch);
	Keystore store = {0};
	const char *error = keystore_load(&store, &source);

	if (error)
		fetch_fail(fetch, "%s", error);

	char *assertion = fetch->error ? NULL : sign(fetch, store.key, text);

	keystore_clear(&store);
	/* A backend shares this queue with its own client's connection. */
	ERR_clear_error();
	return assertion;
}

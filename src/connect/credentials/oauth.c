/* OAuth tokens: from a setting, a file or a token endpoint. */
#include "postgres.h"

#include "kafka/sasl/scratch.h"
#include "connect/credentials/fetch.h"

#define FILE_SCHEME "file:"
#define CLIENT_CREDENTIALS "grant_type=client_credentials"
#define JWT_BEARER "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer"
#define ASSERTION_TYPE "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
#define SECONDS_IF_UNTOLD 60.0

/* All but the URL may be NULL. */
typedef struct OauthClient
{
	const char *url;
	const char *id;
	const char *secret;
	const char *scope;
	const char *form; /* the grant, if it is not plain client_credentials */
} OauthClient;

static double
number_member(const char *json, const char *name)
{
	const char *text = json_text_member(json, name);

	return text ? strtod(text, NULL) : 0;
}

/* What a JSON Web Token says of its own expiry; not positive for other tokens. */
static double
seconds_left_in(const char *token)
{
	const char *dot = strchr(token, '.');
	int len = dot ? (int) strcspn(dot + 1, ".") : 0;

	if (len == 0)
		return 0;

	/* The claims are in the base64 alphabet for URLs, without padding. */
	char *encoded = psprintf("%.*s%.*s", len, dot + 1, -len & 3, "===");
	Scratch scratch = {0};

	for (char *c = encoded; (c = strpbrk(c, "-_")) != NULL;)
		*c = *c == '-' ? '+' : '/';

	Bytes decoded = scratch_unbase64(&scratch, encoded);
	char *claims = plain_text(decoded.data, Max(decoded.len, 0));

	scratch_free(&scratch);
	return number_member(claims, "exp") - (double) time(NULL);
}

static void
take_token(Fetch *fetch, const char *answer)
{
	const char *token = json_text_member(answer, "access_token");

	if (token == NULL)
	{
		fetch_fail(fetch, "the token endpoint's answer holds no access_token");
		return;
	}

	double announced = number_member(answer, "expires_in");
	double claimed = seconds_left_in(token);

	fetch->credentials.token = token;
	fetch->lifetime_seconds = announced >= 1 ? announced
							  : claimed > 0	 ? claimed
											 : SECONDS_IF_UNTOLD;
	if (claimed > 0 && claimed < announced)
		fetch->lifetime_seconds = claimed;
}

static const char *
with_field(const char *form, const char *name, const char *value)
{
	return value && *value ? psprintf("%s&%s=%s", form, name, http_escape(value)) : form;
}

static void
ask_for_token(Fetch *fetch, const OauthClient *client)
{
	const char *headers[] = {"Accept: application/json", NULL};
	const char *form = client->form ? client->form : CLIENT_CREDENTIALS;
	HttpRequest request = {.url = client->url, .headers = headers};

	if (client->secret)
	{
		request.user = client->id;
		request.password = client->secret;
	}
	else
		form = with_field(form, "client_id", client->id);
	request.body = with_field(form, "scope", client->scope);
	fetch_ask(fetch, "the token endpoint", request, take_token);
}

/* An assertion is either the grant itself (KIP-1139), or stands in for the client's secret. */
static void
ask_with_settings(Fetch *fetch, const char *url)
{
	const char *assertion = fetch_assertion(fetch);
	const char *refresh_token = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_REFRESH_TOKEN);
	const char *form = refresh_token
						   ? with_field("grant_type=refresh_token", "refresh_token", refresh_token)
						   : CLIENT_CREDENTIALS;
	OauthClient client = {.url = url,
						  .scope = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_SCOPE)};

	if (setting_enum(fetch->settings, SETTING_SASL_OAUTHBEARER_GRANT_TYPE) == GRANT_JWT_BEARER)
	{
		if (assertion == NULL)
			fetch_fail(fetch, "the jwt-bearer grant needs sasl.oauthbearer.assertion.file or "
							  "sasl.oauthbearer.assertion.private.key.file");
		form = with_field(JWT_BEARER, "assertion", assertion);
	}
	else if (assertion)
	{
		client.id = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_CLIENT_ID);
		form = with_field(with_field(form, "client_assertion_type", ASSERTION_TYPE),
						  "client_assertion", assertion);
	}
	else
	{
		client.id = fetch_required_setting(fetch, SETTING_SASL_OAUTHBEARER_CLIENT_ID);
		client.secret = refresh_token
							? fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_CLIENT_SECRET)
							: fetch_required_setting(fetch, SETTING_SASL_OAUTHBEARER_CLIENT_SECRET);
	}
	client.form =
		with_field(form, "audience", fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_AUDIENCE));
	ask_for_token(fetch, &client);
}

void
fetch_oauth_token(Fetch *fetch, const char *answer)
{
	fetch->credentials.extensions = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_EXTENSIONS);
	fetch->credentials.token = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_ACCESS_TOKEN);
	if (fetch->credentials.token)
		return;

	const char *url = fetch_required_setting(fetch, SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL);

	if (url == NULL)
		return;
	if (pg_strncasecmp(url, FILE_SCHEME, strlen(FILE_SCHEME)) == 0)
		fetch->credentials.token = fetch_token_file(fetch, url + strlen(FILE_SCHEME));
	else
		ask_with_settings(fetch, url);
}

void
fetch_registry_token(Fetch *fetch, const char *answer)
{
	OauthClient client = {
		.url = fetch_required_setting(fetch, SETTING_BEARER_AUTH_ISSUER_ENDPOINT_URL)};

	client.id = fetch_required_setting(fetch, SETTING_BEARER_AUTH_CLIENT_ID);
	client.secret = fetch_required_setting(fetch, SETTING_BEARER_AUTH_CLIENT_SECRET);
	client.scope = fetch_setting(fetch, SETTING_BEARER_AUTH_SCOPE);
	ask_for_token(fetch, &client);
}

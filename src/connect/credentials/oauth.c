/* OAuth tokens: from a file, or from an OIDC provider by the client credentials grant. */
#include "postgres.h"

#include "kafka/sasl/scratch.h"
#include "connect/credentials/fetch.h"

#define FILE_SCHEME "file:"
#define SECONDS_IF_UNTOLD 60.0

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

static void
ask_for_token(Fetch *fetch, const char *url, SettingId client, SettingId secret, SettingId scope_id)
{
	const char *scope = fetch_setting(fetch, scope_id);
	const char *headers[] = {"Accept: application/json", NULL};
	HttpRequest request = {.url = url, .headers = headers, .body = "grant_type=client_credentials"};

	request.user = fetch_required_setting(fetch, client);
	request.password = fetch_required_setting(fetch, secret);
	if (scope && *scope)
		request.body = psprintf("%s&scope=%s", request.body, http_escape(scope));
	fetch_ask(fetch, "the token endpoint", request, take_token);
}

void
fetch_oauth_token(Fetch *fetch, const char *answer)
{
	const char *url = fetch_required_setting(fetch, SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL);

	fetch->credentials.extensions = fetch_setting(fetch, SETTING_SASL_OAUTHBEARER_EXTENSIONS);
	if (url == NULL)
		return;
	if (pg_strncasecmp(url, FILE_SCHEME, strlen(FILE_SCHEME)) == 0)
		fetch->credentials.token = fetch_token_file(fetch, url + strlen(FILE_SCHEME));
	else
		ask_for_token(fetch, url, SETTING_SASL_OAUTHBEARER_CLIENT_ID,
					  SETTING_SASL_OAUTHBEARER_CLIENT_SECRET, SETTING_SASL_OAUTHBEARER_SCOPE);
}

void
fetch_registry_token(Fetch *fetch, const char *answer)
{
	ask_for_token(fetch, fetch_required_setting(fetch, SETTING_BEARER_AUTH_ISSUER_ENDPOINT_URL),
				  SETTING_BEARER_AUTH_CLIENT_ID, SETTING_BEARER_AUTH_CLIENT_SECRET,
				  SETTING_BEARER_AUTH_SCOPE);
}

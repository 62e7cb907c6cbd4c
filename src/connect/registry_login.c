/*
 * The credentials for the schema registry.  It is asked seldom, so a token is fetched when a
 * request needs one, and is not kept fresh in between.
 */
#include "postgres.h"

#include "base/host.h"
#include "connect/registry_login.h"

#define MAX_LIFETIME_SECONDS (24 * 3600.0)
#define POOL_EXTENSION "identityPoolId="

static BearerSource
source_of(const RegistryToken *token)
{
	return setting_enum(token->link->settings, SETTING_BEARER_AUTH_CREDENTIALS_SOURCE);
}

static void
forget_token(RegistryToken *token)
{
	fetch_free(token->fetch);
	token->fetch = NULL;
	token->renew_at_us = 0;
}

bool
registry_login_is_ready(RegistryToken *token)
{
	const Settings *settings = token->link->settings;
	int64 now_us = loop_now_us();

	if (source_of(token) == BEARER_STATIC_TOKEN || now_us < token->renew_at_us)
		return true;
	if (token->renew_at_us != 0)
		forget_token(token);
	if (token->fetch == NULL)
	{
		token->asked_us = now_us;
		token->fetch = fetch_start(&token->link->network, token->link->http, settings, "",
								   source_of(token) == BEARER_OAUTHBEARER ? fetch_registry_token
																		  : fetch_oauth_token);
	}
	if (!fetch_poll(token->fetch))
		return false;

	/* A failed fetch, or a token from a file, has no lifetime and so serves one request. */
	double seconds = Min(token->fetch->lifetime_seconds, MAX_LIFETIME_SECONDS);
	int64 percent = setting_int(settings, SETTING_SASL_LOGIN_REFRESH_WINDOW_FACTOR);

	token->renew_at_us = token->asked_us + (int64) (seconds * US_PER_SECOND) * percent / 100;
	return true;
}

static const char *
add_password(const Settings *settings, HttpRequest *request)
{
	char *error = NULL;

	if (setting_enum(settings, SETTING_BASIC_AUTH_CREDENTIALS_SOURCE) ==
		REGISTRY_LOGIN_SASL_INHERIT)
	{
		request->user = setting_resolve(settings, SETTING_SASL_USERNAME, &error);
		request->password = setting_resolve(settings, SETTING_SASL_PASSWORD, &error);
		return error;
	}

	char *user = setting_resolve(settings, SETTING_BASIC_AUTH_USER_INFO, &error);

	if (user == NULL)
		return error;

	char *colon = strchr(user, ':');

	if (colon == NULL)
		return "basic.auth.user.info is not of the form user:password";
	*colon = '\0';
	request->user = user;
	request->password = colon + 1;
	return NULL;
}

/* The identity pool that the brokers are told of, in "name=value,name=value". */
static char *
pool_in_extensions(const char *extensions)
{
	char *rest;

	for (char *item = strtok_r(pstrdup(extensions), ", ", &rest); item != NULL;
		 item = strtok_r(NULL, ", ", &rest))
		if (strncmp(item, POOL_EXTENSION, strlen(POOL_EXTENSION)) == 0)
			return item + strlen(POOL_EXTENSION);
	return NULL;
}

const char *
registry_login_apply(RegistryToken *token, HttpRequest *request, const char **headers)
{
	const Settings *settings = token->link->settings;
	const Fetch *fetch = token->fetch;
	char *error = NULL;

	host_assert((fetch == NULL) == (source_of(token) == BEARER_STATIC_TOKEN));
	if (fetch != NULL && fetch->error != NULL)
		return psprintf("could not get a token for the schema registry: %s", fetch->error);

	const char *bearer = fetch != NULL
							 ? fetch->credentials.token
							 : setting_resolve(settings, SETTING_BEARER_AUTH_TOKEN, &error);
	const char *cluster = setting_resolve(settings, SETTING_BEARER_AUTH_LOGICAL_CLUSTER, &error);
	const char *pool = setting_resolve(settings, SETTING_BEARER_AUTH_IDENTITY_POOL_ID, &error);

	if (pool == NULL && fetch != NULL && fetch->credentials.extensions != NULL)
		pool = pool_in_extensions(fetch->credentials.extensions);

	const char *names[REGISTRY_LOGIN_HEADERS] = {
		BEARER_HEADER, "target-sr-cluster:", "Confluent-Identity-Pool-Id:"};
	const char *values[REGISTRY_LOGIN_HEADERS] = {bearer, cluster, pool};

	for (int i = 0; i < REGISTRY_LOGIN_HEADERS; i++)
	{
		if (values[i] == NULL)
			continue;
		if (strpbrk(values[i], "\r\n") != NULL)
			return "the schema registry's token, cluster or identity pool has a line break in it";
		*headers++ = psprintf("%s %s", names[i], values[i]);
	}
	return error == NULL && bearer == NULL ? add_password(settings, request) : error;
}

const char *
registry_login_was_refused(RegistryToken *token)
{
	if (token->renew_at_us != 0)
		forget_token(token);
	return source_of(token) == BEARER_STATIC_TOKEN
			   ? "basic.auth.user.info or bearer.auth.token"
			   : "the token's scope, bearer.auth.logical.cluster and bearer.auth.identity.pool.id";
}

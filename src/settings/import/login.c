#include "postgres.h"

#include "pg/datum.h"
#include "settings/import/jaas.h"
#include "settings/import/login.h"

/* A name that ends in "*" is a prefix. */
static const struct
{
	const char *name;
	SettingId id;
} options[] = {
	{"username", SETTING_SASL_USERNAME},
	{"password", SETTING_SASL_PASSWORD},
	{"principal", SETTING_SASL_KERBEROS_PRINCIPAL},
	{"keyTab", SETTING_SASL_KERBEROS_KEYTAB},
	{"serviceName", SETTING_SASL_KERBEROS_SERVICE_NAME},
	{"clientId", SETTING_SASL_OAUTHBEARER_CLIENT_ID},
	{"clientSecret", SETTING_SASL_OAUTHBEARER_CLIENT_SECRET},
	{"scope", SETTING_SASL_OAUTHBEARER_SCOPE},
	{"extension_*", SETTING_SASL_OAUTHBEARER_EXTENSIONS},
	{"ssl.truststore.location", SETTING_HTTPS_CA_LOCATION},
	{"ssl.truststore.password", SETTING_HTTPS_CA_PASSWORD},
	{"ssl.truststore.certificates", SETTING_HTTPS_CA_PEM},
	/* Strimzi's */
	{"oauth.client.id", SETTING_SASL_OAUTHBEARER_CLIENT_ID},
	{"oauth.client.secret", SETTING_SASL_OAUTHBEARER_CLIENT_SECRET},
	{"oauth.client.assertion.location", SETTING_SASL_OAUTHBEARER_ASSERTION_FILE},
	{"oauth.scope", SETTING_SASL_OAUTHBEARER_SCOPE},
	{"oauth.audience", SETTING_SASL_OAUTHBEARER_AUDIENCE},
	{"oauth.token.endpoint.uri", SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL},
	{"oauth.access.token", SETTING_SASL_OAUTHBEARER_ACCESS_TOKEN},
	{"oauth.refresh.token", SETTING_SASL_OAUTHBEARER_REFRESH_TOKEN},
	{"oauth.sasl.extension.*", SETTING_SASL_OAUTHBEARER_EXTENSIONS},
	{"oauth.ssl.truststore.location", SETTING_HTTPS_CA_LOCATION},
	{"oauth.ssl.truststore.password", SETTING_HTTPS_CA_PASSWORD},
	{"oauth.ssl.truststore.certificates", SETTING_HTTPS_CA_PEM},
	{"oauth.ssl.endpoint.identification.algorithm",
	 SETTING_HTTPS_ENDPOINT_IDENTIFICATION_ALGORITHM},
	/* MSK's */
	{"awsRoleArn", SETTING_AWS_ROLE_ARN},
	{"awsRoleSessionName", SETTING_AWS_ROLE_SESSION_NAME},
	{"awsRoleExternalId", SETTING_AWS_ROLE_EXTERNAL_ID},
	{"awsRoleAccessKeyId", SETTING_AWS_ACCESS_KEY_ID},
	{"awsRoleSecretAccessKey", SETTING_AWS_SECRET_ACCESS_KEY},
	{"awsRoleSessionToken", SETTING_AWS_SESSION_TOKEN},
};

/* These tune Java's libraries, and change neither who logs in nor whom it trusts. */
static const char *const ignored_options[] = {"useKeyTab",
											  "storeKey",
											  "useTicketCache",
											  "ticketCache",
											  "renewTGT",
											  "renewTicket",
											  "doNotPrompt",
											  "refreshKrb5Config",
											  "isInitiator",
											  "client",
											  "debug",
											  "ssl.protocol",
											  "ssl.truststore.type",
											  "oauth.ssl.truststore.type",
											  "oauth.ssl.secure.random.implementation",
											  "oauth.username.*",
											  "oauth.fallback.username.*",
											  "oauth.access.token.is.jwt",
											  "oauth.max.token.expiry.seconds",
											  "oauth.connect.timeout.seconds",
											  "oauth.read.timeout.seconds",
											  "oauth.http.*",
											  "oauth.include.accept.header",
											  "oauth.enable.metrics",
											  "oauth.config.id",
											  "oauth.client.assertion.type",
											  "awsStsRegion",
											  "awsDebugCreds",
											  "awsMaxRetries",
											  "awsMaxBackOffTimeMs"};

static const struct
{
	const char *name;
	const char *reason;
} refused_options[] = {
	{"awsProfileName",
	 "AWS profiles are not read; set aws.credentials.source or aws.access.key.id."},
	{"tokenauth", "Delegation tokens are not supported."},
	{"oauth.password.grant.*", "The password grant is not supported."},
	{"oauth.client.assertion", "Put the assertion in a file, for oauth.client.assertion.location."},
	{"oauth.refresh.token.location", "Set sasl.oauthbearer.refresh.token to ${file:PATH} instead."},
};

bool
login_can_give(SettingId id)
{
	for (size_t i = 0; i < lengthof(options); i++)
		if (options[i].id == id)
			return true;
	return false;
}

static const char *
read_module(JaasLogin *login, const char *module)
{
	const char *name = unqualified_name(module);

	if (strcmp(name, "PlainLoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "PLAIN";
	else if (strcmp(name, "OAuthBearerLoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "OAUTHBEARER";
	else if (strcmp(name, "IAMLoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "AWS_MSK_IAM";
	else if (strcmp(name, "Krb5LoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "GSSAPI";
	else if (strcmp(name, "ScramLoginModule") != 0)
		return "The login module is none of PlainLoginModule, ScramLoginModule, "
			   "OAuthBearerLoginModule, Krb5LoginModule and IAMLoginModule.";
	return NULL;
}

static bool
matches(const char *name, const char *pattern)
{
	size_t length = strcspn(pattern, "*");

	return pg_strncasecmp(name, pattern, pattern[length] == '*' ? length : length + 1) == 0;
}

static void
set_value(JaasLogin *login, SettingId id, const char *pattern, const JaasOption *option)
{
	const char *value = option->value;
	const char *earlier = login->values[id];

	if (id == SETTING_SASL_OAUTHBEARER_EXTENSIONS)
		value = psprintf("%s%s%s=%s", earlier ? earlier : "", earlier ? "," : "",
						 option->name + strcspn(pattern, "*"), value);
	else if (id == SETTING_HTTPS_ENDPOINT_IDENTIFICATION_ALGORITHM)
		value = value[0] == '\0' ? "none" : "https";
	else if (id == SETTING_SASL_KERBEROS_SERVICE_NAME && value[0] == '\0')
		return;
	login->values[id] = value;
}

/* After a stray quote in a secret, the next option's name would be a piece of that secret. */
static bool
may_be_secret(const JaasLogin *login, const char *name)
{
	if (matches(name, "oauth.*") || matches(name, "ssl.*"))
		return false;
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (login->values[id] != NULL && setting_has(id, FLAG_SECRET))
			return true;
	return false;
}

static const char *
read_option(JaasLogin *login, const JaasOption *option, int position)
{
	for (size_t i = 0; i < lengthof(options); i++)
		if (matches(option->name, options[i].name))
		{
			set_value(login, options[i].id, options[i].name, option);
			return NULL;
		}
	if (matches(option->name, "oauth.access.token.location"))
	{
		login->values[SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL] =
			psprintf("file:%s", option->value);
		return NULL;
	}
	for (size_t i = 0; i < lengthof(ignored_options); i++)
		if (matches(option->name, ignored_options[i]))
		{
			login->ignored = lappend(login->ignored, (char *) ignored_options[i]);
			return NULL;
		}
	for (size_t i = 0; i < lengthof(refused_options); i++)
		if (matches(option->name, refused_options[i].name))
			return refused_options[i].reason;
	if (may_be_secret(login, option->name))
		return psprintf("Option number %d is unknown.", position);
	return psprintf("Option \"%.100s\" is unknown.", option->name);
}

JaasLogin *
login_from_jaas(const char *text)
{
	JaasLogin *login = palloc0(sizeof(JaasLogin));
	Jaas *jaas = palloc(JAAS_SIZE(text));

	jaas_parse(text, jaas);
	login->error = jaas->error != NULL ? jaas->error : read_module(login, jaas->module);
	for (int i = 0; i < jaas->option_count && login->error == NULL; i++)
		login->error = read_option(login, &jaas->options[i], i + 1);
	return login;
}

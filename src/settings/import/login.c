#include "postgres.h"

#include "settings/import/jaas.h"
#include "settings/import/login.h"

#define EXTENSION_PREFIX "extension_"

static const struct
{
	const char *name;
	SettingId id; /* NO_SETTING if it cannot matter */
} options[] = {
	{"username", SETTING_SASL_USERNAME},
	{"password", SETTING_SASL_PASSWORD},
	{"clientId", SETTING_SASL_OAUTHBEARER_CLIENT_ID},
	{"clientSecret", SETTING_SASL_OAUTHBEARER_CLIENT_SECRET},
	{"scope", SETTING_SASL_OAUTHBEARER_SCOPE},
	{EXTENSION_PREFIX, SETTING_SASL_OAUTHBEARER_EXTENSIONS},
	/* Strimzi's */
	{"oauth.client.id", SETTING_SASL_OAUTHBEARER_CLIENT_ID},
	{"oauth.client.secret", SETTING_SASL_OAUTHBEARER_CLIENT_SECRET},
	{"oauth.scope", SETTING_SASL_OAUTHBEARER_SCOPE},
	{"oauth.token.endpoint.uri", SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL},
	/* MSK's */
	{"awsRoleArn", SETTING_AWS_ROLE_ARN},
	{"awsRoleSessionName", SETTING_AWS_ROLE_SESSION_NAME},
	{"awsRoleExternalId", SETTING_AWS_ROLE_EXTERNAL_ID},
	{"awsRoleAccessKeyId", SETTING_AWS_ACCESS_KEY_ID},
	{"awsRoleSecretAccessKey", SETTING_AWS_SECRET_ACCESS_KEY},
	{"awsRoleSessionToken", SETTING_AWS_SESSION_TOKEN},
	{"awsStsRegion", NO_SETTING},
	{"awsDebugCreds", NO_SETTING},
	{"awsMaxRetries", NO_SETTING},
	{"awsMaxBackOffTimeMs", NO_SETTING},
	{"serviceName", NO_SETTING},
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
	const char *dot = strrchr(module, '.');
	const char *name = dot != NULL ? dot + 1 : module;

	if (strcmp(name, "PlainLoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "PLAIN";
	else if (strcmp(name, "OAuthBearerLoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "OAUTHBEARER";
	else if (strcmp(name, "IAMLoginModule") == 0)
		login->values[SETTING_SASL_MECHANISM] = "AWS_MSK_IAM";
	else if (strcmp(name, "Krb5LoginModule") == 0)
		return "Kerberos is not supported.";
	else if (strcmp(name, "ScramLoginModule") != 0)
		return "The login module is none of PlainLoginModule, ScramLoginModule, "
			   "OAuthBearerLoginModule and IAMLoginModule.";
	return NULL;
}

static const char *
read_option(JaasLogin *login, const JaasOption *option, int position)
{
	if (strncmp(option->name, EXTENSION_PREFIX, strlen(EXTENSION_PREFIX)) == 0)
	{
		const char **all = &login->values[SETTING_SASL_OAUTHBEARER_EXTENSIONS];

		*all = psprintf("%s%s%s=%s", *all != NULL ? *all : "", *all != NULL ? "," : "",
						option->name + strlen(EXTENSION_PREFIX), option->value);
		return NULL;
	}
	for (size_t i = 0; i < lengthof(options); i++)
	{
		if (pg_strcasecmp(option->name, options[i].name) != 0)
			continue;
		if (options[i].id != NO_SETTING)
			login->values[options[i].id] = option->value;
		return NULL;
	}
	if (strcmp(option->name, "awsProfileName") == 0)
		return "AWS profiles are not read; set aws.credentials.source or aws.access.key.id.";
	if (strcmp(option->name, "tokenauth") == 0)
		return "Delegation tokens are not supported.";
	/* After a stray quote the name would be a piece of the password, so it is not shown. */
	return psprintf("Option number %d is unknown.", position);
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

/*
 * The checks compare the values in effect, not what was typed, so that it makes no difference
 * whether a value arrives by name, by alias or inside sasl.jaas.config.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "settings/address.h"
#include "settings/guard.h"
#include "settings/references.h"

typedef struct Transition
{
	const Settings *before;
	const Settings *after;
} Transition;

static bool
has_changed(Transition step, SettingId id)
{
	const char *before = setting_text(step.before, id);
	const char *after = setting_text(step.after, id);

	return before == NULL || after == NULL ? before != after : strcmp(before, after) != 0;
}

static bool
has_reference(const Settings *settings, SettingId id)
{
	const char *text = setting_text(settings, id);

	return text != NULL && setting_has(id, FLAG_REFERENCES) && find_reference(text) != NULL;
}

static bool
is_token_file(const Settings *settings, SettingId id)
{
	return id == SETTING_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL &&
		   is_file_url(setting_text(settings, id));
}

/* Whether the relay would log in with the server's AWS identity, not with a key of its own. */
static bool
uses_cloud_identity(const Settings *settings)
{
	return setting_enum(settings, SETTING_SASL_MECHANISM) == MECHANISM_AWS_MSK_IAM &&
		   (setting_enum(settings, SETTING_AWS_CREDENTIALS_SOURCE) != AWS_SOURCE_AUTO ||
			setting_text(settings, SETTING_AWS_ACCESS_KEY_ID) == NULL ||
			setting_text(settings, SETTING_AWS_SECRET_ACCESS_KEY) == NULL);
}

static void
require_server_files(const char *detail)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to use the server's files, environment or cloud identity"),
			errdetail_internal("%s", detail),
			errhint("It takes the privileges of role pg_read_server_files. Certificates and "
					"credentials can also be given as text."));
}

static void
guard_server_resources(Transition step)
{
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (has_changed(step, id) && setting_text(step.after, id) != NULL &&
			(setting_has(id, FLAG_SERVER_FILE) || has_reference(step.after, id) ||
			 is_token_file(step.after, id)))
			require_server_files(psprintf("Setting \"%s\" would read them.", setting_name(id)));
	if (uses_cloud_identity(step.after) &&
		(!uses_cloud_identity(step.before) || has_changed(step, SETTING_AWS_CREDENTIALS_SOURCE) ||
		 (step.before->values[SETTING_SASL_JAAS_CONFIG]->is_missing &&
		  has_changed(step, SETTING_SASL_JAAS_CONFIG))))
		require_server_files("AWS_MSK_IAM without an access key of its own would use them.");
}

/* The https.* settings also say who may pose as the registry's token endpoint. */
static bool
guards_registry_login(const Settings *settings, SettingId id)
{
	return setting_enum(settings, SETTING_BEARER_AUTH_CREDENTIALS_SOURCE) == BEARER_OAUTHBEARER &&
		   strncmp(setting_name(id), "https.", strlen("https.")) == 0;
}

/* A changed setting that could send credentials to another server or expose them, or NO_SETTING. */
static SettingId
find_redirection(Transition step, bool of_registry)
{
	for (SettingId id = 0; id < SETTING_COUNT; id++)
		if (setting_has(id, FLAG_ADDRESS | FLAG_TRUST) && has_changed(step, id) &&
			(setting_has(id, FLAG_REGISTRY) == of_registry || setting_has(id, FLAG_SHARED) ||
			 guards_registry_login(step.after, id)))
			return id;
	if (of_registry)
		return NO_SETTING;
	if (has_changed(step, SETTING_SECURITY_PROTOCOL) && !settings_use_tls(step.after))
		return SETTING_SECURITY_PROTOCOL;
	if (has_changed(step, SETTING_SASL_MECHANISM) &&
		setting_enum(step.after, SETTING_SASL_MECHANISM) == MECHANISM_PLAIN)
		return SETTING_SASL_MECHANISM;
	return NO_SETTING;
}

/* Whether this setting is used to log in to the registry or, if that is false, to the brokers. */
static bool
goes_to(const Settings *settings, SettingId id, bool registry)
{
	bool is_login = id == SETTING_SASL_USERNAME || id == SETTING_SASL_PASSWORD ||
					id == SETTING_SASL_JAAS_CONFIG;
	bool buys_token =
		id == SETTING_SASL_JAAS_CONFIG ||
		strncmp(setting_name(id), "sasl.oauthbearer.", strlen("sasl.oauthbearer.")) == 0;

	if (id == SETTING_SOURCE_URL)
		return false;
	return setting_has(id, FLAG_REGISTRY) == registry ||
		   (buys_token && setting_enum(settings, SETTING_BEARER_AUTH_CREDENTIALS_SOURCE) ==
							  BEARER_SASL_INHERIT) ||
		   (is_login && setting_enum(settings, SETTING_BASIC_AUTH_CREDENTIALS_SOURCE) ==
							REGISTRY_LOGIN_SASL_INHERIT);
}

static void
guard_redirection(Transition step, const Changes *changes, bool of_registry)
{
	SettingId cause = find_redirection(step, of_registry);
	StringInfoData missing;

	if (cause == NO_SETTING)
		return;

	const char *detail =
		psprintf("The change of \"%s\" would take them somewhere new.", setting_name(cause));

	if (!of_registry && uses_cloud_identity(step.after))
		require_server_files(detail);
	initStringInfo(&missing);
	for (SettingId id = 0; id < SETTING_COUNT; id++)
	{
		if (setting_text(step.after, id) == NULL || !goes_to(step.after, id, of_registry))
			continue;
		if (setting_has(id, FLAG_IDENTITY) || is_token_file(step.after, id) ||
			(has_reference(step.after, id) && !setting_has(id, FLAG_TRUST | FLAG_ADDRESS)))
			require_server_files(detail);
		if (setting_has(id, FLAG_SECRET) && setting_is_set(step.after, id) && !changes->of[id])
			appendStringInfo(&missing, "%s%s", missing.len > 0 ? ", " : "", setting_name(id));
	}
	if (missing.len > 0)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("secrets must be given again to change \"%s\"", setting_name(cause)),
				errdetail("Only a superuser may send stored secrets to a new address, or with less "
						  "protection."),
				errhint("In the same call, set or reset %s.", missing.data));
}

static void
guard_source(const Settings *after)
{
	if (!setting_bool(after, SETTING_SOURCE_PASSWORD_REQUIRED))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to turn off source.password.required"),
			errhint(
				"Without it the source could be reached as the server, so it takes a superuser."));
}

void
guard_changes(const Settings *before, const Settings *after, const Changes *changes)
{
	Transition step = {before, after};

	if (superuser())
		return;
	if (has_changed(step, SETTING_SOURCE_PASSWORD_REQUIRED) || changes->of[SETTING_SOURCE_URL])
		guard_source(after);
	guard_server_resources(step);
	guard_redirection(step, changes, false);
	guard_redirection(step, changes, true);
}

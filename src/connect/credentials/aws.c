/* AWS keys: from settings, the environment, a web identity or metadata, then perhaps a role's. */
#include "postgres.h"

#include "kafka/sasl/aws_signature.h"
#include "connect/credentials/fetch.h"

#define CONTAINER_ENDPOINT "http://169.254.170.2"
#define INSTANCE_ENDPOINT "http://169.254.169.254"
#define INSTANCE_ROLES_PATH "/latest/meta-data/iam/security-credentials/"
#define STS "AWS STS"
#define STS_VERSION "2011-06-15"
#define INSTANCE_METADATA "the instance metadata service"

/* A key that seems to have expired is still tried, since our clock may be the one that is wrong. */
#define SECONDS_IF_EXPIRED 30.0

static const char *
environment(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static const char *
setting_or_environment(Fetch *fetch, SettingId id, const char *name)
{
	const char *value = fetch_setting(fetch, id);

	if (value == NULL && (value = environment(name)) == NULL)
		fetch_fail(fetch, "neither %s nor the server's %s is set", setting_name(id), name);
	return value;
}

static void
take_temporary_key(Fetch *fetch, const char *answer, char *(*member)(const char *, const char *),
				   const char *token_name)
{
	AwsKey key = {member(answer, "AccessKeyId"), member(answer, "SecretAccessKey"),
				  member(answer, token_name)};
	const char *expiration = member(answer, "Expiration");
	struct tm utc = {0};

	if (!key.id || !key.secret || !expiration || !strptime(expiration, "%Y-%m-%dT%H:%M:%S", &utc))
	{
		fetch_fail(fetch, "the answer of %s holds no credentials", fetch->service);
		return;
	}
	fetch->credentials.aws_key = key;
	fetch->lifetime_seconds = difftime(timegm(&utc), time(NULL));
	if (fetch->lifetime_seconds < 1)
		fetch->lifetime_seconds = SECONDS_IF_EXPIRED;
}

static void
take_role_key(Fetch *fetch, const char *answer)
{
	take_temporary_key(fetch, answer, xml_element_text, "SessionToken");
}

/* Returns the endpoint's URL without its path, or NULL. */
static char *
begin_sts_request(Fetch *fetch, AwsRequest *request, const char *action, const char *role,
				  Scratch *scratch)
{
	const char *region = fetch->credentials.aws_region;
	char *url = fetch_setting(fetch, SETTING_AWS_STS_ENDPOINT);

	if (region == NULL && (region = aws_region_of_host(fetch->broker_host, scratch)) == NULL)
	{
		fetch_fail(fetch, AWS_NO_REGION);
		return NULL;
	}
	if (url == NULL)
		url = psprintf("https://sts.%s.amazonaws.com%s", region,
					   strncmp(region, "cn-", 3) == 0 ? ".cn" : "");

	char *host = strstr(url, "://");

	host = host ? host + strlen("://") : url;
	host[strcspn(host, "/")] = '\0';
	*request = (AwsRequest){.host = host, .service = "sts", .region = region};
	aws_add(request, "Action", action);
	aws_add(request, "Version", STS_VERSION);
	aws_add(request, "RoleArn", role);
	aws_add(request, "RoleSessionName", fetch_setting(fetch, SETTING_AWS_ROLE_SESSION_NAME));
	return url;
}

static void
assume_role_if_named(Fetch *fetch)
{
	const char *role = fetch_setting(fetch, SETTING_AWS_ROLE_ARN);
	Scratch scratch = {0};
	AwsRequest request;

	if (role == NULL || fetch->error)
		return;

	const char *url = begin_sts_request(fetch, &request, "AssumeRole", role, &scratch);

	if (url)
	{
		aws_add(&request, "ExternalId", fetch_setting(fetch, SETTING_AWS_ROLE_EXTERNAL_ID));
		if (!aws_sign(&request, &fetch->credentials.aws_key, time(NULL), &scratch))
			fetch_fail(fetch, "could not compute the AWS signature");
		url = psprintf("%s/?%s", url, aws_query(&request, &scratch));
		fetch_ask(fetch, STS, (HttpRequest){.url = url}, take_role_key);
	}
	scratch_free(&scratch);
}

static void
take_pod_key(Fetch *fetch, const char *answer)
{
	take_role_key(fetch, answer);
	assume_role_if_named(fetch);
}

/*
 * The environment's token is for the environment's role, so another role is assumed in a second
 * step, as Java's library does.  A token from the settings is for the role in the settings.
 */
static void
from_web_identity(Fetch *fetch)
{
	const char *path = setting_or_environment(fetch, SETTING_AWS_WEB_IDENTITY_TOKEN_FILE,
											  "AWS_WEB_IDENTITY_TOKEN_FILE");
	const char *role = setting_or_environment(fetch, SETTING_AWS_ROLE_ARN, "AWS_ROLE_ARN");
	const char *pod_role = environment("AWS_ROLE_ARN");
	Scratch scratch = {0};
	AwsRequest request;

	if (fetch->error)
		return;

	bool chains = pod_role && strcmp(pod_role, role) != 0 &&
				  !setting_is_set(fetch->settings, SETTING_AWS_WEB_IDENTITY_TOKEN_FILE);
	const char *url = begin_sts_request(fetch, &request, "AssumeRoleWithWebIdentity",
										chains ? pod_role : role, &scratch);

	if (url)
	{
		aws_add(&request, "WebIdentityToken", fetch_token_file(fetch, path));
		fetch_ask(fetch, STS, (HttpRequest){.url = url, .body = aws_query(&request, &scratch)},
				  chains ? take_pod_key : take_role_key);
	}
	scratch_free(&scratch);
}

static void
take_metadata_key(Fetch *fetch, const char *answer)
{
	take_temporary_key(fetch, answer, json_text_member, "Token");
	assume_role_if_named(fetch);
}

/* NULL if neither the setting nor a fallback is there. */
static char *
metadata_url(Fetch *fetch, const char *fallback, const char *path)
{
	const char *endpoint = fetch_setting(fetch, SETTING_AWS_METADATA_ENDPOINT);

	if (endpoint == NULL && (endpoint = fallback) == NULL)
		return NULL;

	int len = (int) strlen(endpoint);

	return psprintf("%.*s%s", len - (*path && len > 0 && endpoint[len - 1] == '/'), endpoint, path);
}

static void
from_container(Fetch *fetch)
{
	const char *path = environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	const char *url =
		path ? metadata_url(fetch, CONTAINER_ENDPOINT, path)
			 : metadata_url(fetch, environment("AWS_CONTAINER_CREDENTIALS_FULL_URI"), "");
	const char *token_path = environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	const char *token = token_path ? fetch_token_file(fetch, token_path)
								   : environment("AWS_CONTAINER_AUTHORIZATION_TOKEN");
	const char *headers[] = {token ? psprintf("Authorization: %s", token) : NULL, NULL};

	if (url == NULL)
		fetch_fail(fetch, "the server's environment names no container credentials endpoint");
	fetch_ask(fetch, "the container credentials endpoint",
			  (HttpRequest){.url = url, .headers = headers}, take_metadata_key);
}

static void
ask_instance(Fetch *fetch, const char *role, FetchStep next)
{
	const char *headers[] = {fetch->state, NULL};
	const char *path = psprintf(INSTANCE_ROLES_PATH "%s", http_escape(role));

	fetch_ask(
		fetch, INSTANCE_METADATA,
		(HttpRequest){.url = metadata_url(fetch, INSTANCE_ENDPOINT, path), .headers = headers},
		next);
}

static void
take_instance_role(Fetch *fetch, const char *answer)
{
	ask_instance(fetch, answer, take_metadata_key);
}

static void
take_instance_session(Fetch *fetch, const char *answer)
{
	fetch->state = psprintf("X-aws-ec2-metadata-token: %s", answer);
	ask_instance(fetch, "", take_instance_role);
}

static void
from_instance(Fetch *fetch)
{
	const char *headers[] = {"X-aws-ec2-metadata-token-ttl-seconds: 60", NULL};
	const char *url = metadata_url(fetch, INSTANCE_ENDPOINT, "/latest/api/token");

	fetch_ask(fetch, INSTANCE_METADATA,
			  (HttpRequest){.method = "PUT", .url = url, .headers = headers, .body = ""},
			  take_instance_session);
}

static void
from_environment(Fetch *fetch)
{
	AwsKey key = {environment("AWS_ACCESS_KEY_ID"), environment("AWS_SECRET_ACCESS_KEY"),
				  environment("AWS_SESSION_TOKEN")};

	if (key.id == NULL || key.secret == NULL)
		fetch_fail(fetch,
				   "the server's AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not both set");
	fetch->credentials.aws_key = key;
	assume_role_if_named(fetch);
}

static void
from_settings(Fetch *fetch)
{
	AwsKey *key = &fetch->credentials.aws_key;

	key->id = fetch_required_setting(fetch, SETTING_AWS_ACCESS_KEY_ID);
	key->secret = fetch_required_setting(fetch, SETTING_AWS_SECRET_ACCESS_KEY);
	key->session_token = fetch_setting(fetch, SETTING_AWS_SESSION_TOKEN);
	assume_role_if_named(fetch);
}

static void
from_first_available(Fetch *fetch)
{
	const Settings *settings = fetch->settings;

	if (setting_is_set(settings, SETTING_AWS_ACCESS_KEY_ID) ||
		setting_is_set(settings, SETTING_AWS_SECRET_ACCESS_KEY))
		from_settings(fetch);
	else if (setting_is_set(settings, SETTING_AWS_WEB_IDENTITY_TOKEN_FILE))
		from_web_identity(fetch);
	else if (environment("AWS_ACCESS_KEY_ID"))
		from_environment(fetch);
	else if (environment("AWS_WEB_IDENTITY_TOKEN_FILE"))
		from_web_identity(fetch);
	else
		fetch_fail(fetch, "found no AWS credentials in the settings or the server's environment; "
						  "for a role of the machine, set aws.credentials.source to instance or "
						  "container");
}

void
fetch_aws_key(Fetch *fetch, const char *answer)
{
	static void (*const sources[])(Fetch *) = {
		[AWS_SOURCE_AUTO] = from_first_available,	   [AWS_SOURCE_ENVIRONMENT] = from_environment,
		[AWS_SOURCE_WEB_IDENTITY] = from_web_identity, [AWS_SOURCE_CONTAINER] = from_container,
		[AWS_SOURCE_INSTANCE] = from_instance,
	};

	fetch->credentials.aws_region = fetch_setting(fetch, SETTING_AWS_REGION);
	sources[setting_enum(fetch->settings, SETTING_AWS_CREDENTIALS_SOURCE)](fetch);
}

/* One question to a schema registry, in Confluent's REST API: which id has this schema? */
#include "postgres.h"

#include "utils/varlena.h"

#include "connect/link_transport.h"
#include "connect/registry_request.h"
#include "pg/parse_json.h"
#include "serialize/schema/schema.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

#define MEDIA_TYPE "application/vnd.schemaregistry.v1+json"
#define SHOWN_MESSAGE_LEN 600

#define HTTP_OK 200
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define HTTP_NOT_FOUND 404
#define HTTP_TOO_MANY_REQUESTS 429
#define HTTP_SERVER_ERROR 500

/* NULL if the strategy needs a record's name and the schema has none. */
static char *
subject_of(const RegistryQuestion *question, const Schema *schema)
{
	SubjectStrategy strategy =
		setting_enum(question->settings, question->is_key ? SETTING_KEY_SUBJECT_NAME_STRATEGY
														  : SETTING_VALUE_SUBJECT_NAME_STRATEGY);

	if (strategy == SUBJECT_TOPIC_NAME)
		return psprintf("%s-%s", question->topic, question->is_key ? "key" : "value");
	if (schema->record_name == NULL)
		return NULL;
	return strategy == SUBJECT_RECORD_NAME
			   ? pstrdup(schema->record_name)
			   : psprintf("%s-%s", question->topic, schema->record_name);
}

static char *
base_url(const char *urls, unsigned number)
{
	List *list = NIL;
	char *rest;

	for (char *url = strtok_r(pstrdup(urls), ", ", &rest); url; url = strtok_r(NULL, ", ", &rest))
		list = lappend(list, url);

	char *url = list != NIL ? list_nth(list, (int) (number % list_length(list))) : pstrdup("");

	for (size_t len = strlen(url); len > 0 && url[len - 1] == '/'; len--)
		url[len - 1] = '\0';
	return url;
}

static char *
utf8_string(Bytes text)
{
	return try_to_utf8(&text) ? pnstrdup(text.data, text.len) : NULL;
}

static char *
request_body(const Schema *schema)
{
	StringInfoData body;

	initStringInfo(&body);
	appendStringInfo(&body,
					 "{\"schemaType\":\"%s\",\"schema\":", schema_format_name(schema->format));
	write_json_string(&body, bytes_of_string(schema->definition));
	buffer_put_char(&body, '}');
	return utf8_string(buffer_since(&body, 0));
}

/* Returns what went wrong, or NULL. */
static const char *
add_credentials(const Settings *settings, HttpRequest *request, const char **header)
{
	char *error = NULL;
	char *token = setting_resolve(settings, SETTING_BEARER_AUTH_TOKEN, &error);

	if (token != NULL && strpbrk(token, "\r\n") != NULL)
		return "bearer.auth.token has a line break in it";
	if (token != NULL)
		*header = psprintf("Authorization: Bearer %s", token);
	else if (setting_enum(settings, SETTING_BASIC_AUTH_CREDENTIALS_SOURCE) ==
			 REGISTRY_LOGIN_SASL_INHERIT)
	{
		request->user = setting_resolve(settings, SETTING_SASL_USERNAME, &error);
		request->password = setting_resolve(settings, SETTING_SASL_PASSWORD, &error);
	}
	else
	{
		char *user = setting_resolve(settings, SETTING_BASIC_AUTH_USER_INFO, &error);
		char *colon = user != NULL ? strchr(user, ':') : NULL;

		if (user != NULL && colon == NULL)
			return "basic.auth.user.info is not of the form user:password";
		if (colon != NULL)
		{
			*colon = '\0';
			request->user = user;
			request->password = colon + 1;
		}
	}
	return error;
}

const char *
registry_request_start(Http *http, const RegistryQuestion *question, RegistryRequest *request)
{
	const Settings *settings = question->settings;
	const char *urls = setting_text(settings, SETTING_SCHEMA_REGISTRY_URL);
	Schema *schema = schema_load(question->fingerprint);

	*request =
		(RegistryRequest){.registers = setting_bool(settings, SETTING_AUTO_REGISTER_SCHEMAS)};
	if (urls == NULL)
		return "schema.registry.url is not set";
	if (schema == NULL)
		return psprintf("schema %lld is missing from kproducer.schemas",
						(long long) question->fingerprint);
	request->subject = subject_of(question, schema);
	if (request->subject == NULL)
		return "the subject name strategy needs a record's name, and the schema has none";

	const char *headers[] = {"Content-Type: " MEDIA_TYPE,
							 "Accept: " MEDIA_TYPE ", application/json", NULL, NULL};
	char *subject = utf8_string(bytes_of_string(request->subject));
	TlsOptions tls;
	HttpRequest call = {.headers = headers,
						.body = request_body(schema),
						.tls = &tls,
						.timeout_ms = (int) setting_int(settings, SETTING_REQUEST_TIMEOUT_MS)};
	const char *problem = tls_options_of(settings, REGISTRY_TLS_OFFSET, &tls);

	if (problem == NULL)
		problem = add_credentials(settings, &call, &headers[2]);
	if (problem != NULL)
		return problem;
	if (subject == NULL || call.body == NULL)
		return "the schema cannot be converted to UTF-8";
	call.url = psprintf("%s/subjects/%s%s", base_url(urls, question->url_number),
						http_escape(subject), request->registers ? "/versions" : "");
	request->call = http_start(http, &call);
	return NULL;
}

bool
registry_is_failing(const HttpResponse *response)
{
	return response->status == 0 || response->status == HTTP_TOO_MANY_REQUESTS ||
		   response->status >= HTTP_SERVER_ERROR;
}

static const char *
advice(const RegistryRequest *request, int status)
{
	if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
		return " (check basic.auth.user.info or bearer.auth.token)";
	if (status == HTTP_NOT_FOUND)
		return request->registers ? " (check schema.registry.url)"
								  : " (auto.register.schemas is false)";
	return "";
}

/* The registry's own words, if the answer is its JSON and not, say, a proxy's HTML. */
static const char *
quoted_message(const JsonbValue *answer)
{
	char *message = json_string_member(answer, "message");

	if (message == NULL)
		return "";
	for (char *c = message; *c != '\0'; c++)
		if ((unsigned char) *c < ' ')
			*c = ' ';
	return psprintf(": %.*s", pg_mbcliplen(message, (int) strlen(message), SHOWN_MESSAGE_LEN),
					message);
}

const char *
registry_request_result(const RegistryRequest *request, const HttpResponse *response, int32 *id)
{
	Bytes body = {response->body, response->body_len};
	JsonbValue answer = {.type = jbvNull};

	if (response->status == 0)
		return psprintf("could not ask the schema registry about subject \"%s\": %s",
						request->subject, response->error);
	if (try_convert_encoding(&body, PG_UTF8, GetDatabaseEncoding()))
		try_parse_json(body, &answer);
	*id = json_count_member(&answer, "id");
	if (response->status == HTTP_OK && *id >= 0)
		return NULL;
	return psprintf("the schema registry answered HTTP %d%s for subject \"%s\"%s%s",
					response->status, response->status == HTTP_OK ? " with no id" : "",
					request->subject, quoted_message(&answer), advice(request, response->status));
}

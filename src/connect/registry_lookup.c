/*
 * Finding out about one stored schema, in Confluent's REST API.
 *
 * A schema of our own is registered or looked up, which gives its id.  Otherwise the registry is
 * asked for the subject's latest schema, or for one by its id.  If the relay is to encode Avro, the
 * schemas that this one references are then fetched, one by one.
 */
#include "postgres.h"

#include "connect/link_transport.h"
#include "connect/registry_lookup.h"
#include "pg/parse_json.h"
#include "serialize/schema/options.h"
#include "serialize/text.h"
#include "serialize/utf8.h"

#define MEDIA_TYPE "application/vnd.schemaregistry.v1+json"
#define SHOWN_MESSAGE_LEN 600

static bool
finish(SchemaLookup *lookup, const char *problem)
{
	lookup->problem = problem;
	return true;
}

static bool
is_from_registry(const SchemaLookup *lookup)
{
	return lookup->stored->definition[0] == '\0';
}

/* NULL if the strategy needs a record's name and the schema has none. */
static const char *
subject_of(const SchemaLookup *lookup, SubjectStrategy strategy)
{
	const char *record_name = lookup->stored->record_name;

	if (strategy == SUBJECT_TOPIC_NAME)
		return psprintf("%s-%s", lookup->topic, lookup->is_key ? "key" : "value");
	if (record_name == NULL || strategy == SUBJECT_RECORD_NAME)
		return record_name;
	return psprintf("%s-%s", lookup->topic, record_name);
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
	if (schema->references != NULL)
		appendStringInfo(&body, ",\"references\":%s", schema->references);
	buffer_put_char(&body, '}');
	return utf8_string(buffer_since(&body, 0));
}

static const char *
subject_path(SchemaLookup *lookup, const char *subject, const char *rest)
{
	const char *utf8 = utf8_string(bytes_of_string(subject));

	lookup->asked_about = psprintf("subject \"%s\"", subject);
	return psprintf("/subjects/%s%s", http_escape(utf8 != NULL ? utf8 : subject), rest);
}

/* Sets the path and body of the next request.  Returns what went wrong, or NULL. */
static const char *
next_request(SchemaLookup *lookup, const Settings *settings, const char **path, const char **body)
{
	SchemaOptions options = schema_options(settings, lookup->is_key);
	const char *subject = subject_of(lookup, options.strategy);

	if (lookup->answers > 0)
	{
		const SchemaReference *next = list_nth(lookup->references, list_length(lookup->referenced));

		*path = subject_path(lookup, next->subject,
							 next->version < 0 ? "/versions/latest"
											   : psprintf("/versions/%d", next->version));
		lookup->asked_about = psprintf("referenced %s", lookup->asked_about);
	}
	else if (is_from_registry(lookup) && options.id >= 0)
	{
		lookup->id = options.id;
		lookup->asked_about = psprintf("schema id %d", options.id);
		*path = psprintf("/schemas/ids/%d", options.id);
	}
	else if (subject == NULL)
		return "the subject name strategy needs a record's name, and the schema has none";
	else if (is_from_registry(lookup))
	{
		lookup->is_latest = true;
		*path = subject_path(lookup, subject, "/versions/latest");
	}
	else
	{
		bool registers = setting_bool(settings, SETTING_AUTO_REGISTER_SCHEMAS);
		bool normalizes = setting_bool(settings, SETTING_NORMALIZE_SCHEMAS);

		*path = subject_path(
			lookup, subject,
			psprintf("%s%s", registers ? "/versions" : "", normalizes ? "?normalize=true" : ""));
		*body = request_body(lookup->stored);
		if (*body == NULL)
			return "the schema cannot be converted to UTF-8";
	}
	return NULL;
}

static const char *
start_request(SchemaLookup *lookup, const Settings *settings, RegistryToken *token)
{
	const char *urls = setting_text(settings, SETTING_SCHEMA_REGISTRY_URL);
	const char *headers[2 + REGISTRY_LOGIN_HEADERS + 1] = {
		"Content-Type: " MEDIA_TYPE, "Accept: " MEDIA_TYPE ", application/json"};
	const char *path = NULL;
	TlsOptions tls;
	HttpRequest request = {.headers = headers,
						   .tls = &tls,
						   .timeout_ms = (int) setting_int(settings, SETTING_REQUEST_TIMEOUT_MS)};

	if (urls == NULL)
		return "schema.registry.url is not set";

	const char *problem = next_request(lookup, settings, &path, &request.body);

	if (problem == NULL)
		problem = tls_options_of(settings, REGISTRY_TLS_OFFSET, &tls);
	if (problem == NULL)
		problem = registry_login_apply(token, &request, &headers[2]);
	if (problem != NULL)
		return problem;
	lookup->secret = request.password;
	if (headers[2] != NULL && strncmp(headers[2], BEARER_HEADER, strlen(BEARER_HEADER)) == 0)
		lookup->secret = headers[2] + strlen(BEARER_HEADER) + 1;
	request.url = psprintf("%s%s", base_url(urls, lookup->url_number), path);
	lookup->call = http_start(token->link->http, &request);
	return NULL;
}

static const char *
advice(const SchemaLookup *lookup, const Settings *settings, RegistryToken *token, int status)
{
	if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
		return psprintf(" (check %s)", registry_login_was_refused(token));
	if (status != HTTP_NOT_FOUND || lookup->answers > 0)
		return "";
	if (is_from_registry(lookup))
		return lookup->is_latest ? " (use.latest.version needs a schema to be registered there)"
								 : " (check use.schema.id)";
	if (setting_bool(settings, SETTING_AUTO_REGISTER_SCHEMAS))
		return " (check schema.registry.url)";
	return " (auto.register.schemas is false: register this very schema, or set "
		   "use.latest.version for new messages)";
}

/*
 * The registry's own words, if the answer is its JSON and not, say, a proxy's HTML.  A gateway that
 * refuses credentials may repeat them, and is then not quoted.
 */
static const char *
quoted_message(const JsonbValue *answer, const char *secret)
{
	char *message = json_string_member(answer, "message");

	if (message == NULL || (secret != NULL && secret[0] != '\0' && strstr(message, secret) != NULL))
		return "";
	for (char *c = message; *c != '\0'; c++)
		if ((unsigned char) *c < ' ')
			*c = ' ';
	return psprintf(": %.*s", pg_mbcliplen(message, (int) strlen(message), SHOWN_MESSAGE_LEN),
					message);
}

static bool
needs_references(const SchemaLookup *lookup)
{
	return lookup->stored->format == SERIALIZER_AVRO &&
		   lookup->stored->stored_form != STORED_ENCODED;
}

static const char *
add_references(SchemaLookup *lookup, const JsonbValue *json)
{
	if (!needs_references(lookup) || json == NULL || json->type == jbvNull ||
		(read_schema_references(json, &lookup->references) &&
		 list_length(lookup->references) <= MAX_SCHEMA_REFERENCES))
		return NULL;
	return psprintf("the schema of %s has malformed references, or leads to more than %d",
					lookup->asked_about, MAX_SCHEMA_REFERENCES);
}

/* Takes the schema that the registry has sent.  Returns what is wrong with it, or NULL. */
static const char *
take_schema(SchemaLookup *lookup, const JsonbValue *answer)
{
	const char *wanted = schema_format_name(lookup->stored->format);
	const char *format = json_string_member(answer, "schemaType");
	char *definition = json_string_member(answer, "schema");

	if (definition == NULL)
		return psprintf("the schema registry answered with no schema for %s", lookup->asked_about);

	/* Confluent's registry leaves the type out for Avro, and some others always do. */
	if (format != NULL && strcmp(format, wanted) != 0)
		return psprintf("the schema of %s is of type %s, and the serializer writes %s",
						lookup->asked_about, plain_text(format, (int) strnlen(format, NAMEDATALEN)),
						wanted);
	if (lookup->answers == 0)
		lookup->definition = definition;
	else
		lookup->referenced = lappend(lookup->referenced, definition);
	return add_references(lookup, json_member(answer, "references"));
}

static const char *
take_answer(SchemaLookup *lookup, const JsonbValue *answer)
{
	JsonbValue references;

	if (lookup->answers > 0 || (is_from_registry(lookup) && !lookup->is_latest))
		return take_schema(lookup, answer);

	lookup->id = json_count_member(answer, "id");
	if (lookup->id < 0)
		return psprintf("the schema registry answered HTTP 200 with no id for %s",
						lookup->asked_about);
	if (lookup->is_latest)
		return take_schema(lookup, answer);

	lookup->definition = lookup->stored->definition;
	if (lookup->stored->references == NULL)
		return NULL;
	try_parse_json(bytes_of_string(lookup->stored->references), &references);
	return add_references(lookup, &references);
}

static const char *
take_response(SchemaLookup *lookup, const Settings *settings, RegistryToken *token,
			  const HttpResponse *response)
{
	Bytes body = {response->body, response->body_len};
	JsonbValue answer = {.type = jbvNull};
	int status = response->status;

	lookup->status = status;
	lookup->is_registry_at_fault =
		status == 0 || status == HTTP_TOO_MANY_REQUESTS || status >= HTTP_SERVER_ERROR;
	if (status == 0)
		return psprintf("could not ask the schema registry about %s: %s", lookup->asked_about,
						response->error);

	bool is_json = try_convert_encoding(&body, PG_UTF8, GetDatabaseEncoding()) &&
				   try_parse_json(body, &answer);
	bool is_refusal = status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN;

	if (status != HTTP_OK)
		return psprintf("the schema registry answered HTTP %d for %s%s%s", status,
						lookup->asked_about,
						quoted_message(&answer, is_refusal ? lookup->secret : NULL),
						advice(lookup, settings, token, status));
	if (!is_json)
		return psprintf(
			"the schema registry's answer for %s is not JSON that encoding \"%s\" can hold",
			lookup->asked_about, GetDatabaseEncodingName());
	return take_answer(lookup, &answer);
}

static bool
read_definition(void *argument, Failure *failure)
{
	SchemaLookup *lookup = argument;
	AvroOptions options = {.referenced = lookup->referenced,
						   .values_are_of_sql = lookup->stored->stored_form == STORED_SQL};

	return given_schema_read(&lookup->given, lookup->stored->format, lookup->definition, options,
							 failure);
}

bool
schema_lookup_advance(SchemaLookup *lookup, const Settings *settings, RegistryToken *token)
{
	const char *problem;
	Failure failure;

	if (lookup->stored == NULL && (lookup->stored = schema_load(lookup->fingerprint)) == NULL)
		return finish(lookup, psprintf("schema %lld is missing from kproducer.schemas",
									   (long long) lookup->fingerprint));

	while (lookup->answers == 0 ||
		   list_length(lookup->referenced) < list_length(lookup->references))
	{
		if (lookup->call == NULL)
		{
			if (!registry_login_is_ready(token))
				return false;
			if ((problem = start_request(lookup, settings, token)) != NULL)
				return finish(lookup, problem);
		}
		if (http_response(lookup->call) == NULL)
			return false;
		problem = take_response(lookup, settings, token, http_response(lookup->call));
		http_call_free(lookup->call);
		lookup->call = NULL;
		if (problem != NULL)
			return finish(lookup, problem);
		lookup->answers++;
	}

	if (lookup->stored->stored_form != STORED_ENCODED &&
		!run_within_limits(read_definition, lookup, &failure))
		return finish(lookup, psprintf("schema id %d cannot be used as %s: %s", lookup->id,
									   schema_format_name(lookup->stored->format), failure.reason));
	return finish(lookup, NULL);
}

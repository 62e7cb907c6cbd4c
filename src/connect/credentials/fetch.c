#include "postgres.h"

#include "utils/memutils.h"

#include "connect/credentials/fetch.h"
#include "pg/small_file.h"

#define MAX_ANSWER_BYTES (64 * 1024)

void
fetch_fail(Fetch *fetch, const char *format, ...)
{
	char message[2 * NET_ERROR_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (fetch->error == NULL)
		fetch->error = pstrdup(message);
}

char *
fetch_setting(Fetch *fetch, SettingId id)
{
	char *error = NULL;
	char *value = setting_resolve(fetch->settings, id, &error);

	if (error)
		fetch_fail(fetch, "%s", error);
	return value;
}

char *
fetch_required_setting(Fetch *fetch, SettingId id)
{
	char *value = fetch_setting(fetch, id);

	if (value == NULL)
		fetch_fail(fetch, "%s is not set", setting_name(id));
	return value;
}

char *
fetch_token_file(Fetch *fetch, const char *path)
{
	Bytes content;
	const char *problem = read_small_file(path, &content);

	if (problem == NULL)
		return plain_text(content.data, content.len);
	fetch_fail(fetch, "could not read token file \"%s\": %s", path, problem);
	return NULL;
}

void
fetch_password(Fetch *fetch, const char *answer)
{
	fetch->credentials.user = fetch_required_setting(fetch, SETTING_SASL_USERNAME);
	fetch->credentials.password = fetch_required_setting(fetch, SETTING_SASL_PASSWORD);
}

void
fetch_ask(Fetch *fetch, const char *service, HttpRequest request, FetchStep next)
{
	const char *name_check = fetch_setting(fetch, SETTING_HTTPS_ENDPOINT_IDENTIFICATION_ALGORITHM);
	TlsOptions tls = {.truststore_path = fetch_setting(fetch, SETTING_HTTPS_CA_LOCATION),
					  .truststore_pem = fetch_setting(fetch, SETTING_HTTPS_CA_PEM),
					  .truststore_password = fetch_setting(fetch, SETTING_HTTPS_CA_PASSWORD),
					  .skip_name_check = name_check && strcmp(name_check, "none") == 0};

	if (fetch->error)
		return;
	request.tls = &tls;
	request.timeout_ms = (int) setting_int(fetch->settings, SETTING_SASL_LOGIN_READ_TIMEOUT_MS);
	request.max_response_bytes = MAX_ANSWER_BYTES;
	fetch->call = http_start(fetch->http, &request);
	fetch->service = service;
	fetch->next = next;
}

/* Only an error's code is quoted: its text may repeat the request, secrets and all. */
static void
fail_with_status(Fetch *fetch, int status, const char *answer)
{
	char *code = json_text_member(answer, "error");

	if (code == NULL)
		code = xml_element_text(answer, "Code");
	if (code == NULL || strlen(code) > 60 || strpbrk(code, " {"))
		fetch_fail(fetch, "%s answered with HTTP status %d", fetch->service, status);
	else
		fetch_fail(fetch, "%s answered with HTTP status %d (%s)", fetch->service, status,
				   plain_text(code, (int) strlen(code)));
}

bool
fetch_poll(Fetch *fetch)
{
	const HttpResponse *response;

	if (fetch->poll)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(fetch));
		bool is_over = fetch->poll(fetch);

		MemoryContextSwitchTo(caller);
		return is_over;
	}
	while (fetch->call && (response = http_response(fetch->call)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(fetch));
		char *answer = plain_text(response->body, response->body_len);

		if (response->status == 0)
			fetch_fail(fetch, "could not ask %s: %s", fetch->service, response->error);
		else if (response->status / 100 != 2)
			fail_with_status(fetch, response->status, answer);
		http_call_free(fetch->call);
		fetch->call = NULL;
		if (fetch->error == NULL)
			fetch->next(fetch, answer);
		MemoryContextSwitchTo(caller);
	}
	return fetch->call == NULL;
}

Fetch *
fetch_start(const Network *network, Http *http, const Settings *settings, const char *broker_host,
			FetchStep first)
{
	Fetch *fetch = network_object_create(network, sizeof(Fetch), NULL);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(fetch));

	fetch->network = *network;
	fetch->network.memory = CurrentMemoryContext;
	fetch->settings = settings;
	fetch->http = http;
	fetch->broker_host = pstrdup(broker_host);
	first(fetch, NULL);
	MemoryContextSwitchTo(caller);
	return fetch;
}

void
fetch_free(Fetch *fetch)
{
	if (fetch)
		http_call_free(fetch->call);
	network_object_free(fetch);
}

/* libcurl would resolve names in a thread, so it is handed the addresses that c-ares finds. */
#include "postgres.h"

#include <curl/curl.h>
#include <openssl/ssl.h>

#include "utils/memutils.h"

#include "net/dns.h"
#include "net/http.h"

#define DEFAULT_TIMEOUT_MS 30000
#define DEFAULT_MAX_RESPONSE_BYTES (1024 * 1024)
#define MAX_CONNECTIONS 16L

struct Http
{
	const Network *network;
	CURLM *multi;	  /* made for the first call */
	dlist_head calls; /* those in progress */
	int64 timer_us;
	TlsCache *tls;
	MemoryContextCallback cleanup;
};

struct HttpCall
{
	Http *http;
	dlist_node node;
	bool done;
	int64 deadline_us;
	CURLU *url;
	char *host;
	char *port;
	Lookup *lookup; /* NULL once it has answered */
	CURL *easy;
	struct curl_slist *headers;
	struct curl_slist *addresses;
	SSL_CTX *tls;
	size_t max_response_bytes;
	char *body; /* malloc'd, since an error must not be raised through libcurl */
	HttpResponse response;
	char error[NET_ERROR_SIZE];
	char library_error[CURL_ERROR_SIZE];
};

static int
on_socket_change(CURL *easy, curl_socket_t socket, int what, void *argument, void *unused)
{
	Http *http = argument;
	uint32 wanted = 0;

	if (what == CURL_POLL_IN || what == CURL_POLL_INOUT)
		wanted |= WL_SOCKET_READABLE;
	if (what == CURL_POLL_OUT || what == CURL_POLL_INOUT)
		wanted |= WL_SOCKET_WRITEABLE;

	/* A socket left unwatched for lack of memory makes its call time out. */
	loop_watch_for(http->network->loop, http, socket, wanted);
	return 0;
}

static int
on_timer_change(CURLM *multi, long timeout_ms, void *argument)
{
	Http *http = argument;

	http->timer_us = timeout_ms < 0 ? LOOP_NEVER : loop_now_us() + timeout_ms * US_PER_MS;
	loop_wake_at(http->network->loop, http->timer_us);
	return 0;
}

static size_t
on_body(char *data, size_t one, size_t len, void *argument)
{
	HttpCall *call = argument;
	size_t total = call->response.body_len + len;
	char *body = total <= call->max_response_bytes ? realloc(call->body, total + 1) : NULL;

	if (body == NULL)
		return 0;
	memcpy(body + call->response.body_len, data, len);
	body[total] = '\0';
	call->response.body = call->body = body;
	call->response.body_len = (int) total;
	return len;
}

static CURLcode
on_tls_context(CURL *easy, void *context, void *argument)
{
	return tls_copy_configuration(context, ((HttpCall *) argument)->tls) ? CURLE_OK
																		 : CURLE_SSL_CERTPROBLEM;
}

static int
refuse_to_resolve(void *resolver, void *reserved, void *argument)
{
	return 1;
}

static void
destroy_http(void *argument)
{
	curl_multi_cleanup(((Http *) argument)->multi);
}

Http *
http_create(const Network *network)
{
	Http *http = MemoryContextAllocZero(network->memory, sizeof(Http));

	http->network = network;
	http->tls = tls_cache_create(network->memory);
	http->timer_us = LOOP_NEVER;
	dlist_init(&http->calls);
	return http;
}

static bool
start_library(Http *http)
{
	if (http->multi)
		return true;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(http->multi = curl_multi_init()))
		return false;
	http->cleanup = (MemoryContextCallback){.func = destroy_http, .arg = http};
	MemoryContextRegisterResetCallback(http->network->memory, &http->cleanup);
	curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
	curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
	curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
	curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
	curl_multi_setopt(http->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, MAX_CONNECTIONS);
	return true;
}

static void
finish(HttpCall *call, const char *error)
{
	if (error)
	{
		strlcpy(call->error, error, sizeof(call->error));
		call->response = (HttpResponse){.error = call->error, .body = ""};
	}
	call->done = true;
	dlist_delete(&call->node);
	curl_multi_remove_handle(call->http->multi, call->easy);
	loop_wake_at(call->http->network->loop, 0);
}

static void
destroy_call(void *argument)
{
	HttpCall *call = argument;

	if (!call->done)
		finish(call, "abandoned");
	curl_easy_cleanup(call->easy);
	curl_url_cleanup(call->url);
	curl_free(call->host);
	curl_free(call->port);
	curl_slist_free_all(call->headers);
	curl_slist_free_all(call->addresses);
	SSL_CTX_free(call->tls);
	free(call->body);
}

static bool
has_scheme(const char *url, const char *scheme)
{
	return pg_strncasecmp(url, scheme, strlen(scheme)) == 0;
}

static const char *
set_url(HttpCall *call, const char *url)
{
	if (!has_scheme(url, "http://") && !has_scheme(url, "https://"))
		return "the URL starts with neither http:// nor https://";
	call->url = curl_url();
	if (curl_url_set(call->url, CURLUPART_URL, url, 0) != CURLUE_OK ||
		curl_url_get(call->url, CURLUPART_HOST, &call->host, 0) != CURLUE_OK ||
		curl_url_get(call->url, CURLUPART_PORT, &call->port, CURLU_DEFAULT_PORT) != CURLUE_OK)
		return "the URL is malformed";
	curl_easy_setopt(call->easy, CURLOPT_CURLU, call->url);
	return NULL;
}

static const char *
set_tls(HttpCall *call, const TlsOptions *options)
{
	char *error;
	SSL_CTX *context = tls_cache_context(call->http->tls, options, &error);

	if (context == NULL)
		return error;
	if (SSL_CTX_up_ref(context))
		call->tls = context;
	if (curl_easy_setopt(call->easy, CURLOPT_SSL_CTX_FUNCTION, on_tls_context) != CURLE_OK)
		return "libcurl was not built with OpenSSL";
	curl_easy_setopt(call->easy, CURLOPT_SSL_CTX_DATA, call);
	curl_easy_setopt(call->easy, CURLOPT_CAINFO, NULL);
	curl_easy_setopt(call->easy, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(call->easy, CURLOPT_SSL_VERIFYPEER, (long) !options->skip_certificate_check);
	curl_easy_setopt(call->easy, CURLOPT_SSL_VERIFYHOST, options->skip_name_check ? 0L : 2L);
	curl_easy_setopt(call->easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
	return NULL;
}

static const char *
set_headers(HttpCall *call, const char *const *headers)
{
	for (; headers && *headers; headers++)
	{
		if (strpbrk(*headers, "\r\n"))
			return "a request header holds a line break";

		struct curl_slist *longer = curl_slist_append(call->headers, *headers);

		if (longer == NULL)
			return "out of memory";
		call->headers = longer;
	}
	curl_easy_setopt(call->easy, CURLOPT_HTTPHEADER, call->headers);
	return NULL;
}

static const char *
set_request(HttpCall *call, const HttpRequest *request)
{
	if (!start_library(call->http) || (call->easy = curl_easy_init()) == NULL)
		return "could not start libcurl";

	CURL *easy = call->easy;

	curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->library_error);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_PROXY, "");
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_USERAGENT, "kproducer/" KPRODUCER_VERSION);
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);

	/* Calls are rare, and libcurl cannot see that two of them differ in whom they trust. */
	curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
	if (request->body)
		curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body);
	if (request->user)
	{
		curl_easy_setopt(easy, CURLOPT_USERNAME, request->user);
		curl_easy_setopt(easy, CURLOPT_PASSWORD, request->password);
	}

	const char *error = set_url(call, request->url);

	if (error == NULL && has_scheme(request->url, "https://"))
		error = set_tls(call, request->tls ? request->tls : &(TlsOptions){0});
	return error ? error : set_headers(call, request->headers);
}

static void
start_transfer(HttpCall *call)
{
	if (curl_multi_add_handle(call->http->multi, call->easy) != CURLM_OK)
		finish(call, "could not start the request");
}

static void
supply_addresses(HttpCall *call, const Addresses *addresses)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(call));
	const char *entry = psprintf("%s:%s:%s", call->host, call->port,
								 address_list(addresses->items, addresses->count));

	MemoryContextSwitchTo(caller);
	call->addresses = curl_slist_append(NULL, entry);
	curl_easy_setopt(call->easy, CURLOPT_RESOLVE, call->addresses);
	curl_easy_setopt(call->easy, CURLOPT_RESOLVER_START_FUNCTION, refuse_to_resolve);
}

static void
poll_call(HttpCall *call)
{
	int found = call->lookup ? lookup_poll(call->lookup) : NET_AGAIN;

	if (found == NET_FAILED)
		finish(call, lookup_error(call->lookup));
	else if (loop_now_us() >= call->deadline_us)
		finish(call, "no answer came in time");
	else if (found == NET_DONE)
	{
		supply_addresses(call, lookup_addresses(call->lookup));
		start_transfer(call);
	}
	if (found != NET_AGAIN || call->done)
	{
		lookup_free(call->lookup);
		call->lookup = NULL;
	}
	if (!call->done)
		loop_wake_at(call->http->network->loop, call->deadline_us);
}

HttpCall *
http_start(Http *http, const HttpRequest *request)
{
	HttpCall *call = network_object_create(http->network, sizeof(HttpCall), destroy_call);
	int timeout_ms = request->timeout_ms ? request->timeout_ms : DEFAULT_TIMEOUT_MS;

	call->http = http;
	dlist_push_tail(&http->calls, &call->node);
	call->response.body = "";
	call->deadline_us = loop_now_us() + timeout_ms * US_PER_MS;
	call->max_response_bytes =
		request->max_response_bytes ? request->max_response_bytes : DEFAULT_MAX_RESPONSE_BYTES;

	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(call));
	const char *error = set_request(call, request);

	MemoryContextSwitchTo(caller);
	if (error)
		finish(call, error);
	else if (call->host[0] == '[' || host_is_address(call->host))
		start_transfer(call);
	else
		call->lookup = lookup_start(http->network, call->host, 1);
	if (!call->done)
		poll_call(call);
	return call;
}

static void
collect_finished(Http *http)
{
	CURLMsg *message;
	int remaining;

	while ((message = curl_multi_info_read(http->multi, &remaining)) != NULL)
	{
		CURLcode result = message->data.result;
		HttpCall *call;
		long status = 0;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
		curl_easy_getinfo(message->easy_handle, CURLINFO_RESPONSE_CODE, &status);
		call->response.status = (int) status;
		if (result == CURLE_OK)
			finish(call, NULL);
		else if (result == CURLE_WRITE_ERROR)
			finish(call, "the answer is too large");
		else
			finish(call, call->library_error[0] ? call->library_error : curl_easy_strerror(result));
	}
}

void
http_poll(Http *http)
{
	Loop *loop = http->network->loop;
	dlist_mutable_iter iter;
	pgsocket socket;
	uint32 ready;
	int running;

	if (dlist_is_empty(&http->calls))
		return;
	while (loop_take_ready(loop, http, &socket, &ready))
		curl_multi_socket_action(http->multi, socket,
								 ((ready & WL_SOCKET_READABLE) ? CURL_CSELECT_IN : 0) |
									 ((ready & WL_SOCKET_WRITEABLE) ? CURL_CSELECT_OUT : 0),
								 &running);
	if (http->timer_us <= loop_now_us())
	{
		http->timer_us = LOOP_NEVER;
		curl_multi_socket_action(http->multi, CURL_SOCKET_TIMEOUT, 0, &running);
	}
	collect_finished(http);
	dlist_foreach_modify (iter, &http->calls)
		poll_call(dlist_container(HttpCall, node, iter.cur));
	loop_wake_at(loop, http->timer_us);
}

const HttpResponse *
http_response(const HttpCall *call)
{
	return call->done ? &call->response : NULL;
}

void
http_call_free(HttpCall *call)
{
	if (call)
		lookup_free(call->lookup);
	network_object_free(call);
}

char *
http_escape(const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);
	char *copy = escaped ? palloc_extended(strlen(escaped) + 1, MCXT_ALLOC_NO_OOM) : NULL;

	if (copy)
		memcpy(copy, escaped, strlen(escaped) + 1);
	curl_free(escaped);
	if (copy == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	return copy;
}

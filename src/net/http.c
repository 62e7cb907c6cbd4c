/* libcurl would resolve names in a thread, so it is handed the addresses that c-ares finds. */
#include "postgres.h"

#include <openssl/ssl.h>

#include "utils/memutils.h"

#include "net/http_call.h"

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
	int found = call->lookup ? dns_lookup_poll(call->lookup) : NET_AGAIN;

	if (found == NET_FAILED)
		finish(call, dns_lookup_error(call->lookup));
	else if (loop_now_us() >= call->deadline_us)
		finish(call, "no answer came in time");
	else if (found == NET_DONE)
	{
		supply_addresses(call, dns_lookup_addresses(call->lookup));
		start_transfer(call);
	}
	if (found != NET_AGAIN || call->done)
	{
		dns_lookup_free(call->lookup);
		call->lookup = NULL;
	}
	if (!call->done)
		loop_wake_at(call->http->network->loop, call->deadline_us);
}

HttpCall *
http_start(Http *http, const HttpRequest *request)
{
	HttpCall *call = network_object_create(http->network, sizeof(HttpCall), destroy_call);

	call->http = http;
	dlist_push_tail(&http->calls, &call->node);
	call->response.body = "";
	call->deadline_us = loop_now_us() + request->timeout_ms * US_PER_MS;
	call->max_response_bytes =
		request->max_response_bytes ? request->max_response_bytes : DEFAULT_MAX_RESPONSE_BYTES;

	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(call));
	const char *error =
		start_library(http) ? http_prepare(call, request, http->tls) : "could not start libcurl";

	MemoryContextSwitchTo(caller);
	if (error)
		finish(call, error);
	else if (call->host[0] == '[' || host_is_address(call->host))
		start_transfer(call);
	else
		call->lookup = dns_lookup_start(http->network, call->host, 1);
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
		dns_lookup_free(call->lookup);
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

/* Tells libcurl what to ask, and whom to trust. */
#include "postgres.h"

#include <openssl/ssl.h>

#include "net/http_call.h"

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
set_tls(HttpCall *call, TlsCache *cache, const TlsOptions *options)
{
	char *error;
	SSL_CTX *context = tls_cache_context(cache, options, &error);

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

const char *
http_prepare(HttpCall *call, const HttpRequest *request, TlsCache *tls)
{
	if ((call->easy = curl_easy_init()) == NULL)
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
		error = set_tls(call, tls, request->tls ? request->tls : &(TlsOptions){0});
	return error ? error : set_headers(call, request->headers);
}

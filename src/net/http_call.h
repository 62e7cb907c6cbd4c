/* The inside of an HttpCall, for http.c and http_request.c. */
#ifndef NET_HTTP_CALL_H
#define NET_HTTP_CALL_H

#include <curl/curl.h>

#include "net/dns.h"
#include "net/http.h"

struct HttpCall
{
	Http *http;
	dlist_node node;
	bool done;
	int64 deadline_us;
	CURLU *url;
	char *host;
	char *port;
	DnsLookup *lookup; /* NULL once it has answered */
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

/* Makes the call's libcurl handles.  Returns what went wrong, or NULL. */
extern const char *http_prepare(HttpCall *call, const HttpRequest *request, TlsCache *tls);

#endif

/* HTTP and HTTPS requests that never block.  They follow no redirect and use no proxy. */
#ifndef NET_HTTP_H
#define NET_HTTP_H

#include "net/network.h"
#include "net/tls_context.h"

typedef struct Http Http;
typedef struct HttpCall HttpCall;

typedef struct HttpRequest
{
	const char *method; /* NULL for GET, or POST if there is a body */
	const char *url;
	const char *const *headers; /* "Name: value", ending with NULL; may be NULL */
	const char *body;
	const char *user; /* for basic authentication; else any in the URL is used */
	const char *password;
	const TlsOptions *tls;	/* NULL to verify against the system's trust store */
	int timeout_ms;			/* for all of it, DNS included */
	int max_response_bytes; /* 0 for 1 MB */
} HttpRequest;

typedef struct HttpResponse
{
	int status;		   /* 0 if there was no whole answer */
	const char *error; /* then why; it quotes neither the URL nor a secret */
	const char *body;  /* never NULL, and ends with a zero byte; in no checked encoding */
	int body_len;
} HttpResponse;

/* Lasts as long as the network.  Whoever waits on its loop calls http_poll() afterwards. */
extern Http *http_create(const Network *network);
extern void http_poll(Http *http);

/* Copies the request.  Always returns a call; when it ends, so does the loop's wait. */
extern HttpCall *http_start(Http *http, const HttpRequest *request);

/* NULL while the call is in progress. */
extern const HttpResponse *http_response(const HttpCall *call);

/* Abandons the call if it is in progress. */
extern void http_call_free(HttpCall *call);

/* Percent-encodes all but unreserved characters, for a path segment, a query or a form. */
extern char *http_escape(const char *text);

#endif

/* One attempt to get credentials, which may take several requests. */
#ifndef CONNECT_CREDENTIALS_FETCH_H
#define CONNECT_CREDENTIALS_FETCH_H

#include "settings/settings.h"
#include "kafka/sasl/sasl.h"
#include "net/http.h"
#include "connect/credentials/answer.h"

typedef struct Fetch Fetch;

/* Fills in the credentials, fails, or sends a request with fetch_ask().  Runs in the fetch's memory
 * context. */
typedef void (*FetchStep)(Fetch *fetch, const char *answer);

struct Fetch
{
	Network network; /* with the fetch's memory, so that freeing it closes what the source opened */
	const Settings *settings;
	Http *http;
	const char *broker_host;
	void *state; /* the source's own */

	bool (*poll)(Fetch *fetch); /* of a source that does not use HTTP; true once it is over */
	HttpCall *call;				/* the HTTP request in progress */
	const char *service;
	FetchStep next;

	SaslCredentials credentials;
	double lifetime_seconds; /* 0 if they are cheap to read again for each connection */
	char *error;
};

/* The first step of each source; its answer is NULL. */
extern void fetch_password(Fetch *fetch, const char *answer);
extern void fetch_oauth_token(Fetch *fetch, const char *answer);
extern void fetch_registry_token(Fetch *fetch, const char *answer);
extern void fetch_aws_key(Fetch *fetch, const char *answer);
extern void fetch_kerberos_ticket(Fetch *fetch, const char *answer);

/* Read from its file, or signed afresh.  NULL if none is configured, or if the fetch has failed. */
extern char *fetch_assertion(Fetch *fetch);

extern Fetch *fetch_start(const Network *network, Http *http, const Settings *settings,
						  const char *broker_host, FetchStep first);
extern bool fetch_poll(Fetch *fetch); /* true once it is over */
extern void fetch_free(Fetch *fetch);

/* For the steps.  Only the first failure counts, and after it nothing is asked. */
extern void fetch_ask(Fetch *fetch, const char *service, HttpRequest request, FetchStep next);
extern void fetch_fail(Fetch *fetch, const char *format, ...) pg_attribute_printf(2, 3);
extern char *fetch_setting(Fetch *fetch, SettingId id);
extern char *fetch_required_setting(Fetch *fetch, SettingId id);
extern char *fetch_token_file(Fetch *fetch, const char *path);

#endif

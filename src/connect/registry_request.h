/* One question to a schema registry, in Confluent's REST API: which id has this schema? */
#ifndef CONNECT_REGISTRY_REQUEST_H
#define CONNECT_REGISTRY_REQUEST_H

#include "settings/settings.h"
#include "net/http.h"

typedef struct RegistryQuestion
{
	const Settings *settings; /* the topic's */
	const char *topic;
	bool is_key;
	int64 fingerprint;
	unsigned url_number; /* taken modulo the number of URLs */
} RegistryQuestion;

typedef struct RegistryRequest
{
	HttpCall *call; /* NULL if it could not be started */
	char *subject;
	bool registers;
} RegistryRequest;

/* Both allocate in the current memory context, and return what went wrong or NULL. */
extern const char *registry_request_start(Http *http, const RegistryQuestion *question,
										  RegistryRequest *request);
extern const char *registry_request_result(const RegistryRequest *request,
										   const HttpResponse *response, int32 *id);

/* Whether the registry itself is at fault, so that another of its URLs is worth a try. */
extern bool registry_is_failing(const HttpResponse *response);

#endif

/* The credentials for the schema registry: a password, a fixed token, or tokens from OAuth. */
#ifndef CONNECT_REGISTRY_LOGIN_H
#define CONNECT_REGISTRY_LOGIN_H

#include "connect/credentials/fetch.h"
#include "connect/link.h"

/* How many headers registry_login_apply() may add. */
#define REGISTRY_LOGIN_HEADERS 3
#define BEARER_HEADER "Authorization: Bearer" /* the first of them, if there is a token */

/* Starts as all zeroes but for the link, which frees what it holds. */
typedef struct RegistryToken
{
	Link *link;
	Fetch *fetch; /* in progress, or the last that succeeded */
	int64 asked_us;
	int64 renew_at_us; /* 0 while the fetch is in progress */
} RegistryToken;

/* False while a token is on its way.  The link's wait ends when it arrives. */
extern bool registry_login_is_ready(RegistryToken *token);

/* Once that is true, adds the credentials to a request.  Returns what went wrong, or NULL. */
extern const char *registry_login_apply(RegistryToken *token, HttpRequest *request,
										const char **headers);

/* The registry has refused the credentials, so a token is not used again.  Returns what to check.
 */
extern const char *registry_login_was_refused(RegistryToken *token);

#endif

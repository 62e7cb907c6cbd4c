/* Finding out about one stored schema, in as many requests to Confluent's REST API as it takes. */
#ifndef CONNECT_REGISTRY_LOOKUP_H
#define CONNECT_REGISTRY_LOOKUP_H

#include "connect/registry_login.h"
#include "serialize/schema/given.h"

#define HTTP_OK 200
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define HTTP_NOT_FOUND 404
#define HTTP_TOO_MANY_REQUESTS 429
#define HTTP_SERVER_ERROR 500

typedef struct SchemaLookup
{
	/* The caller sets these, and leaves the rest zero. */
	const char *topic;
	bool is_key;
	int64 fingerprint;
	unsigned url_number; /* taken modulo the number of URLs */

	const Schema *stored;
	const char *asked_about; /* such as: subject "orders-value" */
	HttpCall *call;
	const char *secret;		/* the token or password in that call, or NULL */
	int answers;			/* how many requests have succeeded */
	const char *definition; /* of the schema to encode by */
	List *references;		/* SchemaReferences, direct or not */
	List *referenced;		/* the definitions of the first so many of those */

	/* The outcome. */
	const char *problem;
	bool is_registry_at_fault; /* so another of its URLs is worth a try */
	int status;				   /* of the last HTTP response, or 0 */
	int32 id;
	bool is_latest;	   /* so it may change */
	GivenSchema given; /* if the relay encodes the messages */
} SchemaLookup;

/*
 * Goes as far as it can without waiting, and returns true once there is an outcome.  It needs a
 * transaction, and allocates in the current memory context.  The settings are the topic's.
 */
extern bool schema_lookup_advance(SchemaLookup *lookup, const Settings *settings,
								  RegistryToken *token);

#endif

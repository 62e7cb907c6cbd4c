/* Finding out about one stored schema, in as many requests to Confluent's REST API as it takes. */
#ifndef CONNECT_REGISTRY_LOOKUP_H
#define CONNECT_REGISTRY_LOOKUP_H

#include "connect/registry_login.h"
#include "serialize/schema/given.h"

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
	int answers;			/* how many requests have succeeded */
	const char *definition; /* of the schema to encode by */
	List *references;		/* SchemaReferences, direct or not */
	List *referenced;		/* the definitions of the first so many of those */

	/* The outcome. */
	const char *problem;
	bool is_registry_at_fault; /* so another of its URLs is worth a try */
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

/* Ids of stored schemas, asked of the schema registry without blocking and remembered. */
#ifndef CONNECT_REGISTRY_H
#define CONNECT_REGISTRY_H

#include "publisher/publisher.h"

typedef struct Registry Registry;

/*
 * Called inside a transaction, once per message, so a known id must be quick to find.  If the
 * sender left the encoding to the relay, *body is replaced.  It and *reason are valid until the
 * next call.
 */
extern RegistryAnswer registry_schema_id(Registry *registry, Bytes topic, bool is_key,
										 int64_t schema, int32_t *id, Bytes *body,
										 const char **reason);

/* The link must outlive the registry. */
struct Link;
extern Registry *registry_create(struct Link *link, int producer_number);
extern void registry_destroy(Registry *registry);

#endif

/* Ids of stored schemas, asked of the schema registry without blocking and remembered. */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "format/message.h"
#include "connect/link.h"
#include "connect/registry.h"
#include "connect/registry_request.h"

/* How long every topic waits for a healthy registry, before the one that needs it is held. */
#define PATIENCE_US 1000000
#define FIRST_BACKOFF_US 100000
#define MAX_BACKOFF_US 5000000
#define MAX_LOOKUPS 10000

#define NO_ANSWER_YET "the schema registry has not answered yet"

typedef struct LookupKey
{
	int64 schema;
	int32 topic_len;
	bool is_key;
	char topic[MESSAGE_MAX_TOPIC_LEN + 1];
} LookupKey;

typedef struct Lookup
{
	LookupKey key;
	int32 id;				 /* -1 until known */
	MemoryContext attempt;	 /* holds the request and the reason */
	RegistryRequest request; /* in progress if it has a call */
	const char *reason;		 /* NULL until patience runs out or an attempt fails */
	unsigned url_number;
	int64 patience_ends_us;
	int64 retry_at_us;
	int64 backoff_us;
} Lookup;

struct Registry
{
	MemoryContext memory;
	MemoryContext lookup_memory;
	Link *link;
	int producer_number;
	uint64 generation;
	HTAB *lookups;
	Lookup *last[2];	 /* for a value and for a key */
	unsigned url_number; /* which of the URLs to ask */
	bool failing;		 /* it was slow or down last time, so nothing waits for it */
};

static void
forget_lookups(Registry *registry)
{
	HASH_SEQ_STATUS scan;
	Lookup *lookup;

	if (registry->lookups == NULL)
		return;
	hash_seq_init(&scan, registry->lookups);
	while ((lookup = hash_seq_search(&scan)) != NULL)
		if (lookup->request.call != NULL)
			http_call_free(lookup->request.call);
	registry->lookups = NULL;
	registry->last[false] = registry->last[true] = NULL;
	MemoryContextReset(registry->lookup_memory);
}

Registry *
registry_create(Link *link, int producer_number)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "kproducer registry", ALLOCSET_SMALL_SIZES);
	Registry *registry = MemoryContextAllocZero(memory, sizeof(Registry));

	registry->memory = memory;
	registry->lookup_memory = AllocSetContextCreate(memory, "schema ids", ALLOCSET_SMALL_SIZES);
	registry->link = link;
	registry->producer_number = producer_number;
	return registry;
}

void
registry_destroy(Registry *registry)
{
	forget_lookups(registry);
	MemoryContextDelete(registry->memory);
}

static Lookup *
find_lookup(Registry *registry, Bytes topic, bool is_key, int64 schema)
{
	LookupKey key;
	bool found;

	if (registry->lookups != NULL && hash_get_num_entries(registry->lookups) >= MAX_LOOKUPS)
		forget_lookups(registry);
	if (registry->lookups == NULL)
		registry->lookups = hash_create("kproducer schema ids", 16,
										&(HASHCTL){.keysize = sizeof(LookupKey),
												   .entrysize = sizeof(Lookup),
												   .hcxt = registry->lookup_memory},
										HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	memset(&key, 0, sizeof(key));
	key.schema = schema;
	key.is_key = is_key;
	key.topic_len = Min(topic.len, MESSAGE_MAX_TOPIC_LEN);
	memcpy(key.topic, topic.data, key.topic_len);

	Lookup *lookup = hash_search(registry->lookups, &key, HASH_ENTER, &found);

	if (!found)
	{
		*lookup = (Lookup){.id = -1, .backoff_us = FIRST_BACKOFF_US};
		memcpy(&lookup->key, &key, sizeof(key));
	}
	return lookup;
}

static void
back_off(Lookup *lookup, const char *reason, int64 now_us)
{
	lookup->reason = reason;
	lookup->retry_at_us = now_us + lookup->backoff_us;
	lookup->backoff_us = Min(2 * lookup->backoff_us, MAX_BACKOFF_US);
}

static void
start_attempt(Registry *registry, Lookup *lookup, int64 now_us)
{
	const Producer *producer = producer_by_number(registry->producer_number);

	if (producer == NULL)
		elog(ERROR, "producer %d does not exist", registry->producer_number);

	RegistryQuestion question = {topic_settings(producer, bytes_of_string(lookup->key.topic)),
								 lookup->key.topic, lookup->key.is_key, lookup->key.schema,
								 registry->url_number};
	MemoryContext previous = lookup->attempt;

	lookup->attempt =
		AllocSetContextCreate(registry->lookup_memory, "registry request", ALLOCSET_SMALL_SIZES);
	lookup->url_number = registry->url_number;
	lookup->patience_ends_us = now_us + (registry->failing ? 0 : PATIENCE_US);

	MemoryContext caller = MemoryContextSwitchTo(lookup->attempt);

	if (lookup->reason != NULL)
		lookup->reason = pstrdup(lookup->reason);
	if (previous != NULL)
		MemoryContextDelete(previous);

	const char *problem =
		registry_request_start(link_http(registry->link), &question, &lookup->request);

	MemoryContextSwitchTo(caller);
	if (problem != NULL)
		back_off(lookup, problem, now_us);
}

static void
finish_attempt(Registry *registry, Lookup *lookup, const HttpResponse *response, int64 now_us)
{
	MemoryContext caller = MemoryContextSwitchTo(lookup->attempt);
	int32 id;
	const char *problem = registry_request_result(&lookup->request, response, &id);

	MemoryContextSwitchTo(caller);
	registry->failing = registry_is_failing(response);
	if (registry->failing && lookup->url_number == registry->url_number)
		registry->url_number++;
	http_call_free(lookup->request.call);
	lookup->request.call = NULL;
	if (problem != NULL)
	{
		back_off(lookup, problem, now_us);
		return;
	}
	lookup->id = id;
	MemoryContextDelete(lookup->attempt);
	lookup->attempt = NULL;
	lookup->reason = NULL;
}

static void
pursue(Registry *registry, Lookup *lookup)
{
	int64 now_us = link_now_us();

	if (lookup->request.call == NULL && now_us >= lookup->retry_at_us)
		start_attempt(registry, lookup, now_us);
	if (lookup->request.call != NULL && http_response(lookup->request.call) != NULL)
		finish_attempt(registry, lookup, http_response(lookup->request.call), now_us);
	if (lookup->id >= 0 || lookup->reason != NULL)
		return;
	if (now_us < lookup->patience_ends_us)
		link_wake_at(registry->link, lookup->patience_ends_us);
	else
	{
		registry->failing = true;
		lookup->reason = NO_ANSWER_YET;
	}
}

RegistryAnswer
registry_schema_id(Registry *registry, Bytes topic, bool is_key, int64 schema, int32_t *id,
				   const char **reason)
{
	/* The subject may be another now. */
	if (unlikely(registry->generation != producers_generation()))
	{
		forget_lookups(registry);
		registry->generation = producers_generation();
	}

	Lookup *lookup = registry->last[is_key];

	if (lookup == NULL || lookup->key.schema != schema ||
		!bytes_equal((Bytes){lookup->key.topic, lookup->key.topic_len}, topic))
	{
		lookup = find_lookup(registry, topic, is_key, schema);
		registry->last[is_key] = lookup;
	}
	if (unlikely(lookup->id < 0))
		pursue(registry, lookup);

	*id = lookup->id;
	*reason = lookup->reason != NULL ? lookup->reason : NO_ANSWER_YET;
	if (lookup->id >= 0)
		return REGISTRY_KNOWN;
	return lookup->reason != NULL ? REGISTRY_UNAVAILABLE : REGISTRY_ASKING;
}

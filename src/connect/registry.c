/*
 * A cache of the ids that the schema registry has for stored schemas.
 *
 * On a miss a request is started, and the relay waits a moment for the answer, so that a healthy
 * registry causes no holds.  That wait delays every topic.  So once the registry has been slow or
 * down, messages are held at once, until it answers again.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "format/message.h"
#include "connect/link.h"
#include "connect/registry.h"
#include "connect/registry_request.h"

#define MAX_WAIT_US 1000000
#define FIRST_BACKOFF_US 100000
#define MAX_BACKOFF_US 5000000
#define MAX_ENTRIES 10000

#define NO_ANSWER_YET "the schema registry has not answered yet"

typedef struct SchemaIdKey
{
	int64 schema;
	int32 topic_len;
	bool is_key;
	char topic[MESSAGE_MAX_TOPIC_LEN + 1];
} SchemaIdKey;

typedef struct SchemaId
{
	SchemaIdKey key;
	int32 id;				 /* -1 until known */
	MemoryContext attempt;	 /* holds the request and the reason */
	RegistryRequest request; /* in progress if it has a call */
	const char *reason;		 /* why there is no id; NULL while it is still worth waiting */
	unsigned url_number;
	int64 wait_ends_us;
	int64 retry_at_us;
	int64 backoff_us;
} SchemaId;

struct Registry
{
	MemoryContext memory;
	MemoryContext entry_memory;
	Link *link;
	int producer_number;
	uint64 generation;
	HTAB *entries;
	SchemaId *last[2];	 /* the entries last used, for a value and for a key */
	unsigned url_number; /* which of the URLs to ask */
	bool failing;		 /* it was slow or down last time, so nothing waits for it */
};

static void
forget_entries(Registry *registry)
{
	HASH_SEQ_STATUS scan;
	SchemaId *entry;

	if (registry->entries == NULL)
		return;
	hash_seq_init(&scan, registry->entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (entry->request.call != NULL)
			http_call_free(entry->request.call);
	registry->entries = NULL;
	registry->last[false] = registry->last[true] = NULL;
	MemoryContextReset(registry->entry_memory);
}

Registry *
registry_create(Link *link, int producer_number)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "kproducer registry", ALLOCSET_SMALL_SIZES);
	Registry *registry = MemoryContextAllocZero(memory, sizeof(Registry));

	registry->memory = memory;
	registry->entry_memory = AllocSetContextCreate(memory, "schema ids", ALLOCSET_SMALL_SIZES);
	registry->link = link;
	registry->producer_number = producer_number;
	return registry;
}

void
registry_destroy(Registry *registry)
{
	forget_entries(registry);
	MemoryContextDelete(registry->memory);
}

static SchemaId *
find_entry(Registry *registry, Bytes topic, bool is_key, int64 schema)
{
	SchemaIdKey key;
	bool found;

	if (registry->entries != NULL && hash_get_num_entries(registry->entries) >= MAX_ENTRIES)
		forget_entries(registry);
	if (registry->entries == NULL)
		registry->entries = hash_create("kproducer schema ids", 16,
										&(HASHCTL){.keysize = sizeof(SchemaIdKey),
												   .entrysize = sizeof(SchemaId),
												   .hcxt = registry->entry_memory},
										HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	memset(&key, 0, sizeof(key));
	key.schema = schema;
	key.is_key = is_key;
	key.topic_len = Min(topic.len, MESSAGE_MAX_TOPIC_LEN);
	memcpy(key.topic, topic.data, key.topic_len);

	SchemaId *entry = hash_search(registry->entries, &key, HASH_ENTER, &found);

	if (!found)
	{
		*entry = (SchemaId){.id = -1, .backoff_us = FIRST_BACKOFF_US};
		memcpy(&entry->key, &key, sizeof(key));
	}
	return entry;
}

static void
back_off(SchemaId *entry, const char *reason, int64 now_us)
{
	entry->reason = reason;
	entry->retry_at_us = now_us + entry->backoff_us;
	entry->backoff_us = Min(2 * entry->backoff_us, MAX_BACKOFF_US);
}

static void
start_attempt(Registry *registry, SchemaId *entry, int64 now_us)
{
	const Producer *producer = producer_by_number(registry->producer_number);

	host_assert(entry->id < 0 && entry->request.call == NULL);
	if (producer == NULL)
		elog(ERROR, "producer %d does not exist", registry->producer_number);

	RegistryQuestion question = {topic_settings(producer, bytes_of_string(entry->key.topic)),
								 entry->key.topic, entry->key.is_key, entry->key.schema,
								 registry->url_number};
	MemoryContext previous = entry->attempt;

	entry->attempt =
		AllocSetContextCreate(registry->entry_memory, "registry request", ALLOCSET_SMALL_SIZES);
	entry->url_number = registry->url_number;
	entry->wait_ends_us = now_us + (registry->failing ? 0 : MAX_WAIT_US);

	MemoryContext caller = MemoryContextSwitchTo(entry->attempt);

	if (entry->reason != NULL)
		entry->reason = pstrdup(entry->reason);
	if (previous != NULL)
		MemoryContextDelete(previous);

	const char *problem =
		registry_request_start(link_http(registry->link), &question, &entry->request);

	MemoryContextSwitchTo(caller);
	if (problem != NULL)
		back_off(entry, problem, now_us);
}

static void
finish_attempt(Registry *registry, SchemaId *entry, const HttpResponse *response, int64 now_us)
{
	MemoryContext caller = MemoryContextSwitchTo(entry->attempt);
	int32 id;
	const char *problem = registry_request_result(&entry->request, response, &id);

	MemoryContextSwitchTo(caller);
	registry->failing = registry_is_failing(response);
	if (registry->failing && entry->url_number == registry->url_number)
		registry->url_number++;
	http_call_free(entry->request.call);
	entry->request.call = NULL;
	if (problem != NULL)
	{
		back_off(entry, problem, now_us);
		return;
	}
	host_assert(id >= 0);
	entry->id = id;
	MemoryContextDelete(entry->attempt);
	entry->attempt = NULL;
	entry->reason = NULL;
}

static void
advance(Registry *registry, SchemaId *entry)
{
	int64 now_us = link_now_us();

	if (entry->request.call == NULL && now_us >= entry->retry_at_us)
		start_attempt(registry, entry, now_us);
	if (entry->request.call != NULL && http_response(entry->request.call) != NULL)
		finish_attempt(registry, entry, http_response(entry->request.call), now_us);
	if (entry->id >= 0 || entry->reason != NULL)
		return;
	if (now_us < entry->wait_ends_us)
		link_wake_at(registry->link, entry->wait_ends_us);
	else
	{
		registry->failing = true;
		entry->reason = NO_ANSWER_YET;
	}
}

RegistryAnswer
registry_schema_id(Registry *registry, Bytes topic, bool is_key, int64 schema, int32_t *id,
				   const char **reason)
{
	/* New settings may name another registry or subject. */
	if (unlikely(registry->generation != producers_generation()))
	{
		forget_entries(registry);
		registry->generation = producers_generation();
	}

	SchemaId *entry = registry->last[is_key];

	if (entry == NULL || entry->key.schema != schema ||
		!bytes_equal((Bytes){entry->key.topic, entry->key.topic_len}, topic))
	{
		entry = find_entry(registry, topic, is_key, schema);
		registry->last[is_key] = entry;
	}
	if (unlikely(entry->id < 0))
		advance(registry, entry);

	*id = entry->id;
	*reason = entry->reason != NULL ? entry->reason : NO_ANSWER_YET;
	if (entry->id >= 0)
		return REGISTRY_KNOWN;
	return entry->reason != NULL ? REGISTRY_UNAVAILABLE : REGISTRY_ASKING;
}

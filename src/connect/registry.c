/*
 * A cache of what the schema registry says about stored schemas: the id, and for messages that the
 * relay encodes, the schema itself.
 *
 * On a miss a lookup is started, and the relay waits a moment for the answer, so that a healthy
 * registry causes no holds.  That wait delays every topic.  So once the registry has been slow or
 * down, messages are held at once, until it answers again.
 *
 * A subject's latest schema is looked up again in the background, halfway through its time to live,
 * and before a message is refused for not fitting it.  If that fails, the known schema stays in
 * use.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "connect/registry.h"
#include "connect/registry_lookup.h"
#include "format/message.h"

#define MAX_WAIT_US 1000000
#define FIRST_BACKOFF_US 100000
#define MAX_BACKOFF_US 5000000
#define MAX_ENTRIES 10000

/* Looking again for messages that do not fit may take a tenth of the relay's time. */
#define TRUST_PER_WAIT 10

/* Parsing JSON takes many times its size in memory.  No record shrinks by more than this. */
#define MAX_SIZE_PER_REQUEST_SIZE 8

#define NO_ANSWER_YET "the schema registry has not answered yet"

typedef struct EntryKey
{
	int64 schema;
	int32 topic_len;
	bool is_key;
	char topic[MESSAGE_MAX_TOPIC_LEN + 1];
} EntryKey;

typedef struct Entry
{
	EntryKey key;
	int32 id;			   /* -1 until known */
	SchemaLookup *known;   /* the last lookup that succeeded, if the relay encodes */
	SchemaLookup *pending; /* each of these two has a memory context of its own */
	char *reason;		   /* why there is no id; NULL while it is still worth waiting */
	int64 max_size;		   /* of what the relay encodes */

	int64 lookup_at_us; /* when the next lookup is due */
	int64 backoff_us;
	int64 started_us; /* of the last lookup */
	int64 wait_ends_us;
	bool is_awaited;

	int64 expires_at_us;	/* from then on, messages wait for the pending lookup */
	int64 trusted_until_us; /* until then, a message that does not fit causes no lookup */
} Entry;

struct Registry
{
	MemoryContext memory;
	MemoryContext entry_memory;
	MemoryContext message_memory;
	RegistryToken token;
	int producer_number;
	uint64 generation;
	HTAB *entries;
	Entry *last[2];		 /* the entries last used, for a value and for a key */
	unsigned url_number; /* which of the URLs to ask */
	bool failing;		 /* it was slow or down last time, so nothing waits for it */
};

static void
forget_entries(Registry *registry)
{
	HASH_SEQ_STATUS scan;
	Entry *entry;

	if (registry->entries == NULL)
		return;
	hash_seq_init(&scan, registry->entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (entry->pending != NULL)
			http_call_free(entry->pending->call);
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
	registry->message_memory = AllocSetContextCreate(memory, "encoding", ALLOCSET_DEFAULT_SIZES);
	registry->token.link = link;
	registry->producer_number = producer_number;
	return registry;
}

void
registry_destroy(Registry *registry)
{
	forget_entries(registry);
	MemoryContextDelete(registry->memory);
}

static Entry *
find_entry(Registry *registry, Bytes topic, bool is_key, int64 schema)
{
	EntryKey key;
	bool found;

	if (registry->entries != NULL && hash_get_num_entries(registry->entries) >= MAX_ENTRIES)
		forget_entries(registry);
	if (registry->entries == NULL)
		registry->entries = hash_create("kproducer schema ids", 16,
										&(HASHCTL){.keysize = sizeof(EntryKey),
												   .entrysize = sizeof(Entry),
												   .hcxt = registry->entry_memory},
										HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	memset(&key, 0, sizeof(key));
	key.schema = schema;
	key.is_key = is_key;
	key.topic_len = Min(topic.len, MESSAGE_MAX_TOPIC_LEN);
	memcpy(key.topic, topic.data, key.topic_len);

	Entry *entry = hash_search(registry->entries, &key, HASH_ENTER, &found);

	if (!found)
	{
		*entry = (Entry){.id = -1, .backoff_us = FIRST_BACKOFF_US};
		memcpy(&entry->key, &key, sizeof(key));
	}
	return entry;
}

static void
set_reason(Registry *registry, Entry *entry, const char *reason)
{
	if (entry->reason != NULL)
		pfree(entry->reason);
	entry->reason = reason != NULL ? MemoryContextStrdup(registry->entry_memory, reason) : NULL;
}

static void
free_lookup(SchemaLookup *lookup)
{
	if (lookup != NULL)
		MemoryContextDelete(GetMemoryChunkContext(lookup));
}

static void
start_lookup(Registry *registry, Entry *entry, int64 now_us)
{
	MemoryContext memory =
		AllocSetContextCreate(registry->entry_memory, "schema lookup", ALLOCSET_SMALL_SIZES);

	entry->pending = MemoryContextAlloc(memory, sizeof(SchemaLookup));
	*entry->pending = (SchemaLookup){entry->key.topic, entry->key.is_key, entry->key.schema,
									 registry->url_number};
	entry->started_us = now_us;
	entry->wait_ends_us = now_us + (registry->failing ? 0 : MAX_WAIT_US);
	entry->is_awaited = false;
}

static void
take_outcome(Registry *registry, Entry *entry, const Settings *settings, int64 now_us)
{
	SchemaLookup *lookup = entry->pending;
	int64 ttl_us = setting_int(settings, SETTING_LATEST_CACHE_TTL_SEC) * US_PER_SECOND;
	int64 waited_us = entry->is_awaited ? Min(now_us - entry->started_us, MAX_WAIT_US) : 0;

	entry->pending = NULL;
	registry->failing = lookup->is_registry_at_fault;
	if (registry->failing && lookup->url_number == registry->url_number)
		registry->url_number++;
	set_reason(registry, entry, lookup->problem);
	if (lookup->problem != NULL)
	{
		entry->lookup_at_us = entry->trusted_until_us = now_us + entry->backoff_us;
		entry->backoff_us = Min(2 * entry->backoff_us, MAX_BACKOFF_US);
		free_lookup(lookup);
		return;
	}

	bool expires = lookup->is_latest && ttl_us > 0;

	host_assert(lookup->id >= 0 && lookup->call == NULL);
	entry->id = lookup->id;
	entry->backoff_us = FIRST_BACKOFF_US;
	entry->lookup_at_us = expires ? entry->started_us + ttl_us / 2 : PG_INT64_MAX;
	entry->expires_at_us = expires ? entry->started_us + ttl_us : PG_INT64_MAX;
	entry->trusted_until_us =
		lookup->is_latest ? entry->started_us + waited_us * TRUST_PER_WAIT + FIRST_BACKOFF_US
						  : PG_INT64_MAX;
	entry->max_size = setting_int(settings, SETTING_MAX_REQUEST_SIZE) * MAX_SIZE_PER_REQUEST_SIZE;
	free_lookup(entry->known);
	entry->known = lookup->stored->stored_form != STORED_ENCODED ? lookup : NULL;
	if (entry->known == NULL)
		free_lookup(lookup);
}

static void
advance_lookup(Registry *registry, Entry *entry, int64 now_us)
{
	const Producer *producer = producer_by_number(registry->producer_number);

	if (producer == NULL)
		elog(ERROR, "producer %d does not exist", registry->producer_number);

	const Settings *settings = topic_settings(producer, bytes_of_string(entry->key.topic));
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(entry->pending));
	int answers = entry->pending->answers;
	bool is_over = schema_lookup_advance(entry->pending, settings, &registry->token);

	MemoryContextSwitchTo(caller);
	if (is_over)
		take_outcome(registry, entry, settings, now_us);
	else if (entry->pending->answers > answers && entry->reason != NULL && entry->id < 0)
	{
		/* The registry is back.  Held messages should not back off between its next answers. */
		set_reason(registry, entry, NULL);
		entry->wait_ends_us = now_us + MAX_WAIT_US;
	}
}

/* An answer may have lain unread for so long that the next lookup is due at once. */
static void
advance(Registry *registry, Entry *entry, int64 now_us)
{
	if (entry->pending != NULL)
		advance_lookup(registry, entry, now_us);
	if (entry->pending == NULL && now_us >= entry->lookup_at_us)
	{
		start_lookup(registry, entry, now_us);
		advance_lookup(registry, entry, now_us);
	}
}

/* Whether a lookup is pending, and is still worth waiting for. */
static bool
wait_for_lookup(Registry *registry, Entry *entry, int64 now_us)
{
	if (entry->pending == NULL || entry->reason != NULL)
		return false;
	entry->is_awaited = true;
	if (now_us < entry->wait_ends_us)
	{
		loop_wake_at(registry->token.link->network.loop, entry->wait_ends_us);
		return true;
	}
	registry->failing = true;
	set_reason(registry, entry, NO_ANSWER_YET);
	return false;
}

typedef struct Encoding
{
	const Entry *entry;
	Bytes stored;
	StringInfoData out;
} Encoding;

static bool
encode(void *argument, Failure *failure)
{
	Encoding *encoding = argument;
	const Entry *entry = encoding->entry;

	if (encoding->stored.len > entry->max_size)
		return fail(failure, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					"it takes %d bytes, which is more than %d times max.request.size",
					encoding->stored.len, MAX_SIZE_PER_REQUEST_SIZE);
	initStringInfo(&encoding->out);
	return given_schema_write_stored(&encoding->out, &entry->known->given, entry->known->stored,
									 encoding->stored, entry->key.is_key, failure);
}

/* Returns why the body does not fit, or NULL. */
static const char *
encode_body(Registry *registry, const Entry *entry, Bytes *body)
{
	Encoding encoding = {entry, *body};
	const char *problem = NULL;
	Failure failure;

	MemoryContextReset(registry->message_memory);

	MemoryContext caller = MemoryContextSwitchTo(registry->message_memory);

	if (run_within_limits(encode, &encoding, &failure))
		*body = (Bytes){encoding.out.data, encoding.out.len};
	else
		problem = psprintf("the %s does not fit schema id %d of the registry" QUOTES_PAYLOAD "%s%s",
						   entry->key.is_key ? "key" : "value", entry->id,
						   failure.field != NULL ? psprintf("field \"%s\": ", failure.field) : "",
						   failure.reason);
	MemoryContextSwitchTo(caller);
	return problem;
}

static RegistryAnswer
look_up_and_encode(Registry *registry, Entry *entry, Bytes *body, const char **reason)
{
	int64 now_us = loop_now_us();

	advance(registry, entry, now_us);
	if ((entry->id < 0 || now_us >= entry->expires_at_us) &&
		wait_for_lookup(registry, entry, now_us))
		return REGISTRY_ASKING;
	if (entry->id < 0)
	{
		host_assert(entry->reason != NULL);
		*reason = entry->reason;
		return REGISTRY_UNAVAILABLE;
	}
	if (entry->known == NULL || (*reason = encode_body(registry, entry, body)) == NULL)
		return REGISTRY_KNOWN;
	if (now_us < entry->trusted_until_us)
		return REGISTRY_REFUSED;

	/* A version that it fits may have been registered since. */
	entry->lookup_at_us = now_us;
	if (entry->pending == NULL)
		advance(registry, entry, now_us);
	return wait_for_lookup(registry, entry, now_us) ? REGISTRY_ASKING : REGISTRY_REFUSED;
}

RegistryAnswer
registry_schema_id(Registry *registry, Bytes topic, bool is_key, int64 schema, int32_t *id,
				   Bytes *body, const char **reason)
{
	RegistryAnswer answer = REGISTRY_KNOWN;

	/* New settings may name another registry or subject. */
	if (unlikely(registry->generation != producers_generation()))
	{
		forget_entries(registry);
		registry->generation = producers_generation();
	}

	Entry *entry = registry->last[is_key];

	if (entry == NULL || entry->key.schema != schema ||
		!bytes_equal((Bytes){entry->key.topic, entry->key.topic_len}, topic))
	{
		entry = find_entry(registry, topic, is_key, schema);
		registry->last[is_key] = entry;
	}
	if (entry->id < 0 || entry->known != NULL)
		answer = look_up_and_encode(registry, entry, body, reason);
	*id = entry->id;
	return answer;
}

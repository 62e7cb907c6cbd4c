/*
 * Each process caches all settings of its database.  Any change sends a relation cache invalidation
 * for table kproducer.producers, upon which the whole cache is loaded again.  Only topics with
 * settings of their own have an entry.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "base/host.h"
#include "settings/build.h"
#include "settings/tables.h"

typedef struct CachedTopic
{
	Bytes name;
	List *stored;
	const Settings *settings; /* built on first use */
} CachedTopic;

typedef struct CachedProducer
{
	Producer producer; /* must be first: pointers to it are cast to CachedProducer */
	MemoryContext context;
	CachedTopic *topics; /* those with overrides, sorted by name */
	int topic_count;
	bool has_setting[SETTING_COUNT];
} CachedProducer;

typedef struct Cache
{
	MemoryContext context;
	uint64 generation;
	List *producers;
	const Producer *by_number[MAX_PRODUCERS_PER_DATABASE];
	const Producer *default_producer;
	List *limits;
} Cache;

static Cache *cache = NULL;
static uint64 generation = 1;
static Oid watched_relation = InvalidOid;

static void
relation_changed(Datum argument, Oid relation)
{
	/* Without the extension there is no table to watch, and any new one may be it. */
	if (relation == watched_relation || !OidIsValid(relation) || !OidIsValid(watched_relation))
		generation++;
}

static void
watch_relations(void)
{
	static bool registered = false;

	if (!registered)
		CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	registered = true;
}

static void
add_override(CachedProducer *cached, StoredSetting *setting)
{
	Bytes name = bytes_of_string(setting->topic);

	host_assert(name.len > 0);
	if (cached->topic_count == 0 ||
		!bytes_equal(cached->topics[cached->topic_count - 1].name, name))
		cached->topics[cached->topic_count++] = (CachedTopic){.name = name};

	CachedTopic *topic = &cached->topics[cached->topic_count - 1];

	topic->stored = lappend(topic->stored, setting);
}

static const Producer *
load_producer(const Producer *producer)
{
	List *stored = tables_read_settings(producer->number, NULL);
	CachedProducer *cached = palloc0(sizeof(CachedProducer));
	List *own = NIL;
	ListCell *cell;

	cached->producer = *producer;
	cached->context = CurrentMemoryContext;
	cached->topics = palloc(list_length(stored) * sizeof(CachedTopic));
	foreach (cell, stored)
	{
		StoredSetting *setting = lfirst(cell);

		cached->has_setting[setting->id] = true;
		if (strcmp(setting->topic, NO_TOPIC) == 0)
			own = lappend(own, setting);
		else
			add_override(cached, setting);
	}
	cached->producer.settings = build_producer_settings(own);
	return &cached->producer;
}

static void
load_tables(Cache *loading)
{
	ListCell *cell;

	tables_begin();
	foreach (cell, tables_read_producers())
	{
		const Producer *producer = load_producer(lfirst(cell));

		/* Without brokers it is not yet a producer: it is being configured, or restored. */
		if (!setting_is_set(producer->settings, SETTING_BOOTSTRAP_SERVERS))
			continue;
		loading->producers = lappend(loading->producers, unconstify(Producer *, producer));
		loading->by_number[producer->number] = producer;
		if (strcmp(producer->name, DEFAULT_PRODUCER) == 0)
			loading->default_producer = producer;
	}
	loading->limits = tables_read_limits();
	tables_end();
}

static pg_noinline void
load_cache(void)
{
	/* The context belongs to the transaction until it is complete, so an error leaks nothing. */
	MemoryContext context = AllocSetContextCreate(CurTransactionContext, "kproducer settings",
												  ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Cache *loading = palloc0(sizeof(Cache));

	watch_relations();
	watched_relation = tables_announced_relation();
	/* A change that is announced from here on makes our caller load again. */
	loading->generation = generation;
	loading->context = context;
	if (OidIsValid(watched_relation))
		load_tables(loading);
	MemoryContextSwitchTo(caller);

	/* Callers may use the old one until the transaction ends. */
	if (cache != NULL)
		MemoryContextSetParent(cache->context, TopTransactionContext);
	MemoryContextSetParent(context, CacheMemoryContext);
	cache = loading;
}

static inline const Cache *
current_cache(void)
{
	while (unlikely(cache == NULL || cache->generation != generation))
		load_cache();
	return cache;
}

Producer *
producer_in_list(List *producers, const char *name)
{
	ListCell *cell;

	foreach (cell, producers)
		if (strcmp(((const Producer *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static const Producer *
find_producer(const char *name)
{
	return name == NULL ? current_cache()->default_producer
						: producer_in_list(current_cache()->producers, name);
}

static void
report_not_configured(const char *name)
{
	bool is_default = name == NULL || strcmp(name, DEFAULT_PRODUCER) == 0;

	require_preloaded();
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("producer \"%s\" is not configured", is_default ? DEFAULT_PRODUCER : name),
			errhint("Run SELECT kproducer.configure('bootstrap.servers=HOST:PORT'%s%s).",
					is_default ? "" : ", producer => ",
					is_default ? "" : quote_literal_cstr(name)));
}

const Producer *
producer_by_name(const char *name, bool missing_ok)
{
	const Producer *producer = find_producer(name);

	if (likely(producer != NULL))
		return producer;
	AcceptInvalidationMessages();
	producer = find_producer(name);
	if (producer == NULL && !missing_ok)
		report_not_configured(name);
	return producer;
}

const Producer *
producer_by_number(int number)
{
	return number >= 0 && number < MAX_PRODUCERS_PER_DATABASE ? current_cache()->by_number[number]
															  : NULL;
}

List *
all_producers(void)
{
	return list_copy(current_cache()->producers);
}

List *
cached_topic_limits(void)
{
	return current_cache()->limits;
}

static int
compare_topics(const void *key, const void *element)
{
	const Bytes *a = key;
	const Bytes *b = &((const CachedTopic *) element)->name;
	int order = memcmp(a->data, b->data, Min(a->len, b->len));

	return order != 0 ? order : a->len - b->len;
}

const Settings *
topic_settings(const Producer *producer, Bytes topic)
{
	const CachedProducer *cached = (const CachedProducer *) producer;

	if (cached->topic_count == 0 || topic.len <= 0)
		return producer->settings;

	CachedTopic *found =
		bsearch(&topic, cached->topics, cached->topic_count, sizeof(CachedTopic), compare_topics);

	if (found == NULL)
		return producer->settings;
	host_assert(found->stored != NIL);
	if (found->settings == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(cached->context);

		found->settings = build_topic_settings(producer->settings, found->stored);
		MemoryContextSwitchTo(caller);
	}
	return found->settings;
}

bool
producer_has_setting(const Producer *producer, SettingId id)
{
	return ((const CachedProducer *) producer)->has_setting[id];
}

uint64
producers_generation(void)
{
	watch_relations();
	return generation;
}

char *
producer_transactional_id(const Producer *producer)
{
	const char *chosen = producer->settings->values[SETTING_TRANSACTIONAL_ID]->utf8;
	char identity[2 * UUID_LEN + 1] = "";

	hex_encode((const char *) producer->identity.data, UUID_LEN, identity);
	return chosen != NULL ? pstrdup(chosen) : psprintf(KAFKA_NAME_PREFIX "%s", identity);
}

char *
producer_cursor_group(const Producer *producer)
{
	return psprintf("%s-cursor", producer_transactional_id(producer));
}

/* Named after the transactional id, so that all servers that can fence each other share a lease. */
char *
producer_lease_group(const Producer *producer)
{
	return psprintf("%s-lease", producer_transactional_id(producer));
}

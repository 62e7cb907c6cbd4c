/* What sending needs of a topic's settings, cached so that a message costs one comparison. */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "send/topic_info.h"
#include "serialize/topic.h"

#define MAX_ROUTES 10000

static MemoryContext route_memory;
static HTAB *routes;
static uint64 routes_generation;
static const Route *last_route;

static uint32
hash_route_key(const void *pointer, Size size)
{
	const RouteKey *key = pointer;

	return hash_bytes((const unsigned char *) key->topic.data, key->topic.len) +
		   key->producer_number;
}

static int
compare_route_keys(const void *left, const void *right, Size size)
{
	const RouteKey *a = left;
	const RouteKey *b = right;

	return a->producer_number != b->producer_number || !bytes_equal(a->topic, b->topic);
}

static void
forget_routes(void)
{
	last_route = NULL;
	routes = NULL;
	if (route_memory == NULL)
		route_memory =
			AllocSetContextCreate(TopMemoryContext, "kproducer routes", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(route_memory);

	HASHCTL control = {.keysize = sizeof(RouteKey),
					   .entrysize = sizeof(Route),
					   .hash = hash_route_key,
					   .match = compare_route_keys,
					   .hcxt = route_memory};

	routes = hash_create("kproducer routes", 16, &control,
						 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

const Settings *
route_settings(const Producer *producer, Bytes topic)
{
	const Producer *current = producer_by_number(producer->number);

	return topic_settings(current != NULL ? current : producer, topic);
}

static const Route *
add_route(const Producer *producer, Bytes topic)
{
	const Settings *settings = route_settings(producer, topic);
	SettingId size_setting = SETTING_MAX_REQUEST_SIZE;

	if (setting_int(settings, SETTING_BUFFER_MEMORY) < setting_int(settings, size_setting))
		size_setting = SETTING_BUFFER_MEMORY;
	if (hash_get_num_entries(routes) >= MAX_ROUTES)
		forget_routes();

	Route route = {
		.has_interceptors = setting_functions(settings, SETTING_INTERCEPTORS_ON_SEND) != NIL,
		.has_partitioner_function = setting_functions(settings, SETTING_PARTITIONER) != NIL,
		.size_setting = size_setting,
		.max_size = setting_int(settings, size_setting),
		.backlog_max_bytes = setting_int(settings, SETTING_BACKLOG_MAX_BYTES),
		.max_block_ms = (int) setting_int(settings, SETTING_MAX_BLOCK_MS),
	};
	MemoryContext caller = MemoryContextSwitchTo(route_memory);

	route.id = (RouteKey){producer->number, {pnstrdup(topic.data, topic.len), topic.len}};
	route.key = serializer_create(settings, route.id.topic, true);
	route.value = serializer_create(settings, route.id.topic, false);
	MemoryContextSwitchTo(caller);
	return memcpy(hash_search(routes, &route.id, HASH_ENTER, NULL), &route, sizeof(route));
}

const Route *
find_route(const Producer *producer, Bytes topic)
{
	RouteKey key = {producer->number, topic};
	uint64 generation = producers_generation();

	if (unlikely(routes == NULL || generation != routes_generation))
	{
		forget_routes();
		routes_generation = generation;
	}
	if (likely(last_route != NULL && compare_route_keys(&last_route->id, &key, 0) == 0))
		return last_route;

	last_route = topic.len > 0 ? hash_search(routes, &key, HASH_FIND, NULL) : NULL;
	if (last_route == NULL && topic_name_problem(topic) == NULL)
		last_route = add_route(producer, topic);
	return last_route;
}

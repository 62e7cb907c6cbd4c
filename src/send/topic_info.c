/* What sending needs of a topic's settings, cached so that a message costs one comparison. */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "send/topic_info.h"
#include "base/topic_name.h"

#define MAX_TOPICS 10000

static MemoryContext topics_memory;
static HTAB *topics;
static uint64 topics_generation;
static const TopicInfo *last_topic;

static uint32
hash_topic_key(const void *pointer, Size size)
{
	const TopicKey *key = pointer;

	return hash_bytes((const unsigned char *) key->topic.data, key->topic.len) +
		   key->producer_number;
}

static int
compare_topic_keys(const void *left, const void *right, Size size)
{
	const TopicKey *a = left;
	const TopicKey *b = right;

	return a->producer_number != b->producer_number || !bytes_equal(a->topic, b->topic);
}

static void
forget_topics(void)
{
	last_topic = NULL;
	topics = NULL;
	if (topics_memory == NULL)
		topics_memory =
			AllocSetContextCreate(TopMemoryContext, "kproducer topics", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(topics_memory);

	HASHCTL control = {.keysize = sizeof(TopicKey),
					   .entrysize = sizeof(TopicInfo),
					   .hash = hash_topic_key,
					   .match = compare_topic_keys,
					   .hcxt = topics_memory};

	topics = hash_create("kproducer topics", 16, &control,
						 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

const Settings *
current_topic_settings(const Producer *producer, Bytes topic)
{
	const Producer *current = producer_by_number(producer->number);

	return topic_settings(current != NULL ? current : producer, topic);
}

static const TopicInfo *
add_topic_info(const Producer *producer, Bytes topic)
{
	const Settings *settings = current_topic_settings(producer, topic);
	SettingId size_setting = SETTING_MAX_REQUEST_SIZE;

	if (setting_int(settings, SETTING_BUFFER_MEMORY) < setting_int(settings, size_setting))
		size_setting = SETTING_BUFFER_MEMORY;
	if (hash_get_num_entries(topics) >= MAX_TOPICS)
		forget_topics();

	TopicInfo info = {
		.has_interceptors = setting_functions(settings, SETTING_INTERCEPTORS_ON_SEND) != NIL,
		.has_partitioner_function = setting_functions(settings, SETTING_PARTITIONER) != NIL,
		.size_setting = size_setting,
		.max_size = setting_int(settings, size_setting),
		.backlog_max_bytes = setting_int(settings, SETTING_BACKLOG_MAX_BYTES),
		.max_block_ms = (int) setting_int(settings, SETTING_MAX_BLOCK_MS),
	};
	MemoryContext caller = MemoryContextSwitchTo(topics_memory);

	info.id = (TopicKey){producer->number, {pnstrdup(topic.data, topic.len), topic.len}};
	info.key = serializer_create(settings, info.id.topic, true);
	info.value = serializer_create(settings, info.id.topic, false);
	MemoryContextSwitchTo(caller);
	return memcpy(hash_search(topics, &info.id, HASH_ENTER, NULL), &info, sizeof(info));
}

const TopicInfo *
find_topic_info(const Producer *producer, Bytes topic)
{
	TopicKey key = {producer->number, topic};
	uint64 generation = producers_generation();

	if (unlikely(topics == NULL || generation != topics_generation))
	{
		forget_topics();
		topics_generation = generation;
	}
	if (likely(last_topic != NULL && compare_topic_keys(&last_topic->id, &key, 0) == 0))
		return last_topic;

	last_topic = topic.len > 0 ? hash_search(topics, &key, HASH_FIND, NULL) : NULL;
	if (last_topic == NULL && topic_name_problem(topic) == NULL)
		last_topic = add_topic_info(producer, topic);
	return last_topic;
}

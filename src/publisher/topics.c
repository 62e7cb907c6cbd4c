/* The topics in use, and what is held back in each. */
#include "publisher/internal.h"

#include "base/host.h"

/* Past this many chains, every keyed message of the topic is looked up in the store. */
#define FILTER_MAX_KEYS 512
#define FILTER_BYTES 1024

Topic *
topic_named(Publisher *publisher, Bytes name)
{
	Topic *topic = publisher->last_topic;

	if (topic == NULL || !bytes_equal(topic->name, name))
	{
		Topic **link = &publisher->topics[host_crc32c(name.data, name.len) % TOPIC_BUCKETS];

		while (*link && !bytes_equal((*link)->name, name))
			link = &(*link)->next_in_bucket;
		if (*link == NULL)
		{
			*link = host_alloc_zero(sizeof(Topic) + name.len + 1);
			memcpy((*link)->name_data, name.data, name.len);
			(*link)->name = (Bytes){(*link)->name_data, name.len};
			publisher->topic_count++;
		}
		topic = publisher->last_topic = *link;
	}
	topic->last_round = publisher->cursor.round;
	return topic;
}

KafkaTopic *
topic_handle(Publisher *publisher, Topic *topic)
{
	if (topic->handle == NULL)
	{
		KafkaTopicConfig config;

		publisher->host.topic_config(publisher->host.context, topic->name, &config);
		topic->handle = kafka_topic_open(publisher->producer, topic->name_data, &config);
	}
	return topic->handle;
}

static void
close_handle(Topic *topic)
{
	if (topic->handle)
		kafka_topic_close(topic->handle);
	topic->is_announced = false;
	topic->handle = NULL;
}

void
topics_close_handles(Publisher *publisher)
{
	for_each_topic (topic, publisher)
		close_handle(topic);
}

void
topics_drop_handles(Publisher *publisher)
{
	for_each_topic (topic, publisher)
		topic->handle = NULL;
}

/* Blocks may go too: the next pass over the lanes finds those that matter. */
void
topics_forget(Publisher *publisher, int64_t unused_since_round)
{
	publisher->last_topic = NULL;
	for (int bucket = 0; bucket < TOPIC_BUCKETS; bucket++)
	{
		for (Topic **link = &publisher->topics[bucket]; *link;)
		{
			Topic *topic = *link;

			if (topic->last_round >= unused_since_round)
			{
				link = &topic->next_in_bucket;
				continue;
			}
			*link = topic->next_in_bucket;
			publisher->topic_count--;
			close_handle(topic);
			while (topic->block_count > 0)
				topic_unblock(publisher, topic, topic->blocks);
			host_free(topic->blocks);
			host_free(topic->chain_filter);
			host_free(topic);
		}
	}
}

static void
filter_add(Topic *topic, uint32_t hash)
{
	if (topic->chain_filter == NULL)
		topic->chain_filter = host_alloc_zero(FILTER_BYTES);
	topic->chain_filter[hash / 8 % FILTER_BYTES] |= 1 << hash % 8;
}

static void
filter_load(Publisher *publisher, Topic *topic)
{
	uint32_t hashes[FILTER_MAX_KEYS];
	int count = store_chained_keys(publisher->store, topic->name, hashes, FILTER_MAX_KEYS);

	host_free(topic->chain_filter);
	topic->chain_filter = NULL;
	for (int i = 0; i < count; i++)
		filter_add(topic, hashes[i]);
	if (topic->chain_filter && count == FILTER_MAX_KEYS)
		memset(topic->chain_filter, 0xff, FILTER_BYTES);
	topic->chains_version = publisher->chains_version;
}

bool
topic_may_have_chain(Publisher *publisher, Topic *topic, Bytes key)
{
	if (bytes_is_null(key))
		return false;
	if (topic->chains_version != publisher->chains_version)
		filter_load(publisher, topic);
	if (topic->chain_filter == NULL)
		return false;

	uint32_t hash = host_crc32c(key.data, key.len);

	return topic->chain_filter[hash / 8 % FILTER_BYTES] & 1 << hash % 8;
}

void
topic_note_chain(Topic *topic, Bytes key)
{
	if (!bytes_is_null(key))
		filter_add(topic, host_crc32c(key.data, key.len));
}

Block *
topic_find_block(const Topic *topic, int32_t lane)
{
	for (int i = 0; i < topic->block_count; i++)
		if (topic->blocks[i].lane == lane)
			return &topic->blocks[i];
	return NULL;
}

Block *
topic_block(Publisher *publisher, Topic *topic, int32_t lane, const char *error)
{
	Block *block = topic_find_block(topic, lane);
	char *error_copy = host_strdup(error);

	if (block == NULL)
	{
		topic->blocks = host_realloc(topic->blocks, (topic->block_count + 1) * sizeof(Block));
		block = &topic->blocks[topic->block_count++];
		*block = (Block){.lane = lane};
		publisher->block_count++;
	}
	else if (strcmp(block->error, error) != 0)
		block->has_new_error = true;
	host_free(block->error);
	block->error = error_copy;
	block->is_doubtful = true;
	block->pass = PASS_PENDING;
	return block;
}

void
topic_unblock(Publisher *publisher, Topic *topic, Block *block)
{
	host_free(block->error);
	*block = topic->blocks[--topic->block_count];
	publisher->block_count--;
}

void
blocks_set_pass(Publisher *publisher, int64_t pass)
{
	if (publisher->block_count == 0)
		return;
	for_each_topic (topic, publisher)
		for (int i = 0; i < topic->block_count; i++)
			if (pass == PASS_PENDING || topic->blocks[i].pass == PASS_PENDING)
				topic->blocks[i].pass = pass;
}

void
blocks_lift_empty(Publisher *publisher)
{
	if (publisher->block_count == 0)
		return;
	for_each_topic (topic, publisher)
		for (int i = topic->block_count - 1; i >= 0; i--)
			if (topic->blocks[i].pass < publisher->pass)
				topic_unblock(publisher, topic, &topic->blocks[i]);
}

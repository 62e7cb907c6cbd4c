/* The topics in use, and their handles. */
#include "publisher/internal.h"

#include "base/host.h"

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
	topic->is_requested = false;
	topic->handle = NULL;
}

void
topics_close_handles(Publisher *publisher)
{
	for_each_topic (topic, publisher)
		close_handle(topic);
}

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
			holds_forget_topic(publisher->holds, topic);
			host_free(topic);
		}
	}
}

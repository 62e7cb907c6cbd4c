/* What sending needs of a topic's settings, cached so that a message costs one comparison. */
#ifndef SEND_TOPIC_INFO_H
#define SEND_TOPIC_INFO_H

#include "settings/producers.h"
#include "serialize/serializer.h"

typedef struct TopicKey
{
	int producer_number;
	Bytes topic;
} TopicKey;

typedef struct TopicInfo
{
	TopicKey id;
	Serializer key;
	Serializer value;
	bool has_interceptors;
	bool has_partitioner_function;
	SettingId size_setting; /* the setting that max_size comes from, for errors */
	int64 max_size;
	int64 backlog_max_bytes; /* -1 for unlimited */
	int max_block_ms;
} TopicInfo;

/* The topic's settings now, which a function may have changed since the producer was looked up. */
extern const Settings *current_topic_settings(const Producer *producer, Bytes topic);

/*
 * NULL if Kafka would refuse the topic's name.  Valid only until the next call, which any SQL
 * function may make.
 */
extern const TopicInfo *find_topic_info(const Producer *producer, Bytes topic);

#endif

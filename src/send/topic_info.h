/* What sending needs of a topic's settings, cached so that a message costs one comparison. */
#ifndef SEND_ROUTE_H
#define SEND_ROUTE_H

#include "settings/producers.h"
#include "serialize/serializer.h"

typedef struct RouteKey
{
	int producer_number;
	Bytes topic;
} RouteKey;

typedef struct Route
{
	RouteKey id;
	Serializer key;
	Serializer value;
	bool has_interceptors;
	bool has_partitioner_function;
	SettingId size_setting; /* the one that gives max_size */
	int64 max_size;
	int64 backlog_max_bytes; /* -1 for unlimited */
	int max_block_ms;
} Route;

/* The topic's settings now, which a function may have changed since the producer was looked up. */
extern const Settings *route_settings(const Producer *producer, Bytes topic);

/*
 * NULL if Kafka would refuse the topic's name.  Valid only until the next call, which any SQL
 * function may make.
 */
extern const Route *find_route(const Producer *producer, Bytes topic);

#endif

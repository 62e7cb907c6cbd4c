/* What the benchmark's librdkafka programs share. */
#ifndef BENCH_CLIENT_H
#define BENCH_CLIENT_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <librdkafka/rdkafka.h>

static inline void
fail(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s\n", what, why);
	exit(1);
}

static inline double
seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static inline void
require_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *opaque)
{
	if (message->err)
		fail("delivery", rd_kafka_err2str(message->err));
}

/* settings is a NULL-terminated list of name=value. */
static inline rd_kafka_t *
open_client(rd_kafka_type_t type, char **settings)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *client;
	char error[512];

	for (; *settings != NULL; settings++)
	{
		const char *name = strsep(settings, "=");

		if (rd_kafka_conf_set(conf, name, *settings, error, sizeof(error)) != RD_KAFKA_CONF_OK)
			fail(name, error);
	}
	if (type == RD_KAFKA_PRODUCER)
		rd_kafka_conf_set_dr_msg_cb(conf, require_delivery);
	client = rd_kafka_new(type, conf, error, sizeof(error));
	if (client == NULL)
		fail("librdkafka", error);
	return client;
}

/* The value is not copied.  Waits while the queue is full. */
static inline void
produce(rd_kafka_t *client, rd_kafka_topic_t *topic, const char *key, size_t key_len, char *value,
		size_t value_len, const char *id)
{
	rd_kafka_resp_err_t error;

	while ((error = rd_kafka_producev(client, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_KEY(key, key_len),
									  RD_KAFKA_V_VALUE(value, value_len),
									  RD_KAFKA_V_HEADER("id", id, 36), RD_KAFKA_V_END)) ==
		   RD_KAFKA_RESP_ERR__QUEUE_FULL)
		rd_kafka_poll(client, 1);
	if (error)
		fail("produce", rd_kafka_err2str(error));
}

#endif

/* The path of every message into the outbox: interceptors, serializers, checks, staging. */
#ifndef SEND_SEND_H
#define SEND_SEND_H

#include "settings/producers.h"
#include "format/message.h"
#include "serialize/types.h"

typedef struct SendRequest
{
	const Producer *producer;
	Message message; /* topic, headers, partition and timestamp in; id out */
	TypedValue key;
	TypedValue value;
	/* A captured change needs no right to the topic, and is held where kafka_send would raise. */
	bool captured;
	/* Not NULL at a gateway.  Such a message counts as captured, and keeps its id. */
	const struct PulledMessage *pulled;
	const int64 *deliver_us; /* NULL unless it is scheduled */
} SendRequest;

/*
 * Of request->message, only the id and the topic mean anything afterwards.  May leave garbage in
 * the current memory context.
 */
extern void send_message(SendRequest *request);

/* Whether the topic's serializer derives a schema from SQL types, and so needs a row, not JSON. */
extern bool topic_takes_rows(const Producer *producer, Bytes topic, bool is_key);

#endif

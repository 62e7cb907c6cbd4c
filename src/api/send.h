/* The path of every message into the outbox: interceptors, serializers, checks, staging. */
#ifndef API_SEND_H
#define API_SEND_H

#include "api/settings/producers.h"
#include "outbox/message.h"

typedef struct TypedValue
{
	Datum datum;
	Oid type;
	int32 typmod;
	bool isnull;
} TypedValue;

typedef struct SendRequest
{
	const Producer *producer;
	Message message; /* topic, headers, partition and timestamp in; id out */
	TypedValue key;
	TypedValue value;
	/* Needs no right to the topic, and what is too large or cannot be encoded is held. */
	bool captured;
} SendRequest;

extern void send_message(SendRequest *request);

#endif

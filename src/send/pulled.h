/* Takes a message that a gateway has pulled from the SQL edition into the usual path. */
#ifndef SEND_PULLED_H
#define SEND_PULLED_H

#include "send/send.h"
#include "send/topic_info.h"

/* None of this is trusted. */
typedef struct PulledMessage
{
	const uint8 *id;
	Bytes topic;
	/* As the serializer auto writes them, with their base types at the source. */
	Bytes key;
	Oid key_type;
	Bytes value;
	Oid value_type;
	Bytes headers; /* JSON text, or null */
	NullableDatum partition;
	NullableDatum event_time;
} PulledMessage;

/* It keeps its id.  Where kafka_send would raise an error, it is stored to be held. */
extern void send_pulled(const Producer *producer, const PulledMessage *pulled);

/* Holds the message if a serializer would need more of its SQL types than the source has told. */
extern void check_pulled_types(SendRequest *request, const TopicInfo *info);

#endif

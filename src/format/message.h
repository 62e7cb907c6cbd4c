/* One message, as the outbox takes it and gives it back. */
#ifndef FORMAT_MESSAGE_H
#define FORMAT_MESSAGE_H

#include "base/topic_name.h"

#define MESSAGE_ID_SIZE 16
#define MESSAGE_MAX_SIZE (256 * 1024 * 1024)
#define MESSAGE_TIME_OF_ID INT64_MIN
#define SCHEMA_PREFIX_SIZE 5 /* a zero byte and the registry id */

/*
 * In the reason for a hold, text after this may quote the payload.  It is kept out of the log, and
 * shown only to roles that may read payloads.
 */
#define QUOTES_PAYLOAD "\n"

typedef struct Message
{
	uint8_t id[MESSAGE_ID_SIZE];
	Bytes topic;
	Bytes key;
	Bytes value;
	Bytes headers; /* opaque here; never null */
	int32_t header_count;
	bool has_id_header;	  /* the caller gave a header "id", so the relay adds none */
	int32_t partition;	  /* -1 if not given */
	int64_t hash;		  /* from a partitioner function, or -1 */
	int64_t timestamp_ms; /* since 1970; when staging, MESSAGE_TIME_OF_ID stands for now */
	/* Not 0: the schema whose registry id the relay puts before these bytes. */
	int64_t key_schema;
	int64_t value_schema;
	Bytes defect; /* not null: why this captured row is to be held, not sent */
} Message;

/* Start from this rather than from {0}, which compiles to a slower string instruction. */
extern const Message empty_message;

#endif

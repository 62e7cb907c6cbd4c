/* Checks and sets a message's topic, headers, partition and time, from a caller or interceptor. */
#ifndef SEND_OPTIONS_H
#define SEND_OPTIONS_H

#include "utils/timestamp.h"

#include "format/message.h"
#include "serialize/headers.h"
#include "serialize/types.h"
#include "pg/unix_time.h"

static inline void
set_topic(Message *message, NullableDatum topic)
{
	if (unlikely(topic.isnull))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("topic must not be null"),
				errhint("Name the Kafka topic that the message is for."));
	message->topic = bytes_of_varlena(topic.value);
}

static inline void
set_headers(Message *message, NullableDatum headers)
{
	StringInfoData buffer;

	message->headers = (Bytes){"", 0};
	message->header_count = 0;
	message->has_id_header = false;
	if (headers.isnull)
		return;
	initStringInfo(&buffer);
	add_jsonb_headers(message, &buffer, DatumGetJsonbP(headers.value));
}

static inline void
set_partition(Message *message, NullableDatum partition)
{
	message->partition = partition.isnull ? -1 : DatumGetInt32(partition.value);
	if (!partition.isnull && message->partition < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("partition %d is negative", message->partition),
				errhint("Partitions count from 0. Pass NULL to let the partitioner choose."));
}

static inline bool
is_kafka_time(TimestampTz time)
{
	return time >= -UNIX_TO_POSTGRES_US && time <= PG_INT64_MAX - UNIX_TO_POSTGRES_US;
}

static inline void
set_event_time(Message *message, NullableDatum event_time)
{
	message->timestamp_ms = MESSAGE_TIME_OF_ID;
	if (event_time.isnull)
		return;

	TimestampTz time = DatumGetTimestampTz(event_time.value);

	if (!is_kafka_time(time))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("event time \"%s\" is out of range", timestamptz_to_str(time)),
				errhint("Kafka takes finite times from 1970 on. Pass NULL for the current time."));
	message->timestamp_ms = (time + UNIX_TO_POSTGRES_US) / 1000;
}

#endif

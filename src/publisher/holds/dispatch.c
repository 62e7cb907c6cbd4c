/* Turns one message into a Kafka record, or finds the reason to hold it. */
#include "publisher/holds/internal.h"

#include "format/message_id.h"

/*
 * A new topic, or a partition's new leader, usually needs only a moment, and waiting for it keeps
 * the transaction whole.  But all other messages wait too.  So after one wait has been in vain,
 * messages are held at once for a while.
 */
#define LONGEST_WAIT MILLISECONDS(1000)
#define PAUSE_BETWEEN_WAITS MILLISECONDS(10000)

#define SPREAD_ATTEMPTS 1024

static Dispatch
hold_in(const ClosedLane *closed, Hold *hold)
{
	*hold = (Hold){.lane = closed->lane, .error = closed->error};
	return DISPATCH_HOLD;
}

static bool
may_wait(Publisher *publisher)
{
	if (publisher->holds->wait_until == 0 ||
		publisher->now >= publisher->holds->wait_until + PAUSE_BETWEEN_WAITS)
		publisher->holds->wait_until = publisher->now + LONGEST_WAIT;
	if (publisher->now >= publisher->holds->wait_until)
		return false;
	wake_by(publisher, publisher->holds->wait_until);
	return true;
}

RegistryAnswer
add_schema_id(Publisher *publisher, Topic *topic, bool is_key, int64_t schema, Bytes *bytes,
			  const char **reason)
{
	int32_t id;

	if (schema == 0 || bytes_is_null(*bytes))
		return REGISTRY_KNOWN;

	RegistryAnswer answer = publisher->host.schema_id(publisher->host.context, topic->name, is_key,
													  schema, &id, bytes, reason);

	if (answer != REGISTRY_KNOWN)
		return answer;

	size_t size = SCHEMA_PREFIX_SIZE + (size_t) bytes->len;

	if (size > publisher->prefixed_size[is_key])
	{
		publisher->prefixed[is_key] = host_realloc(publisher->prefixed[is_key], size);
		publisher->prefixed_size[is_key] = size;
	}

	char *out = publisher->prefixed[is_key];

	out[0] = 0;
	for (int i = 1; i < SCHEMA_PREFIX_SIZE; i++)
		out[i] = (char) ((uint32_t) id >> (32 - 8 * i));
	memcpy(out + SCHEMA_PREFIX_SIZE, bytes->data, bytes->len);
	*bytes = (Bytes){out, (int32_t) size};
	return REGISTRY_KNOWN;
}

/* The lane that is being released is open to its own messages. */
static ClosedLane *
find_closed_lane(const Publisher *publisher, const Topic *topic, int32_t lane)
{
	return lane == publisher->round.released_lane ? NULL : lane_find_closed(topic, lane);
}

/* The record's partition, if that is closed.  One that may go anywhere is steered to an open one.
 */
static ClosedLane *
find_closed_partition(Publisher *publisher, Topic *topic, KafkaRecord *record)
{
	KafkaTopic *handle = topic_handle(publisher, topic);
	int32_t partition =
		record->partition >= 0 ? record->partition : kafka_topic_partition_for(handle, record);
	ClosedLane *closed = NULL;

	if (partition >= 0)
		return find_closed_lane(publisher, topic, partition);

	for (int attempt = 0; attempt < SPREAD_ATTEMPTS; attempt++)
	{
		KafkaRecord steered = *record;

		steered.hash = publisher->holds->spread++;
		partition = kafka_topic_partition_for(handle, &steered);
		if (partition < 0)
			return NULL;
		closed = find_closed_lane(publisher, topic, partition);
		if (closed == NULL)
		{
			record->partition = partition;
			break;
		}
	}
	return closed;
}

static Dispatch
hold_unavailable(Publisher *publisher, Topic *topic, int32_t lane, Hold *hold)
{
	const char *reason = kafka_topic_unavailable(topic->handle, lane);

	return hold_in(
		lane_close(publisher->holds, topic, lane, reason ? reason : "it is not available"), hold);
}

static Dispatch
append(Publisher *publisher, Topic *topic, const KafkaRecord *record, Hold *hold)
{
	switch (kafka_producer_append(topic_handle(publisher, topic), record))
	{
		case KAFKA_APPENDED:
			/* No batch may stay open for so long that pending acks pile up behind its first record.
			 */
			if ((record->tag + 1) % (MAX_PENDING_ACKS / 2) == 0)
				kafka_producer_flush(publisher->producer);
			if (publisher->now < publisher->holds->wait_until)
				publisher->holds->wait_until = 0;
			return DISPATCH_SENT;
		case KAFKA_APPEND_FULL:
		case KAFKA_APPEND_NO_METADATA:
			break;
		case KAFKA_APPEND_NO_TOPIC:
			if (may_wait(publisher))
				break;
			return hold_unavailable(publisher, topic, LANE_TOPIC, hold);
		case KAFKA_APPEND_TOPIC_DENIED:
			return hold_unavailable(publisher, topic, LANE_TOPIC, hold);
		case KAFKA_APPEND_NO_PARTITION:
			return hold_unavailable(publisher, topic, record->partition, hold);
		case KAFKA_APPEND_NO_LEADER:
			/* A release does not wait, so it would come back to this message for ever. */
			if (publisher->round.released_lane == NO_LANE && may_wait(publisher))
				break;
			return hold_unavailable(publisher, topic, kafka_topic_leaderless(topic->handle), hold);
		case KAFKA_APPEND_TOO_LARGE:
			return hold_refused(
				KAFKA_MESSAGE_TOO_LARGE,
				"MESSAGE_TOO_LARGE: the record is larger than max.request.size or buffer.memory",
				hold);
	}
	return DISPATCH_WAIT;
}

Dispatch
dispatch(Publisher *publisher, Topic *topic, const Message *message, Hold *hold)
{
	/* Header "id" as a record holds it: each part after its length as a zigzag varint. */
	char id_header[4 + MESSAGE_ID_TEXT_LEN] = {2 * 2, 'i', 'd', MESSAGE_ID_TEXT_LEN * 2};
	KafkaRecord record = {
		.key = message->key,
		.value = message->value,
		.headers = {{id_header, message->has_id_header ? 0 : sizeof(id_header)}, message->headers},
		.header_count = message->header_count + !message->has_id_header,
		.timestamp_ms = message->timestamp_ms,
		.partition = message->partition,
		.hash = message->hash,
		.tag = acks_next_tag(&publisher->acks)};
	ClosedLane *closed;

	if (!bytes_is_null(message->defect))
	{
		snprintf(publisher->holds->error, sizeof(publisher->holds->error), "%.*s",
				 message->defect.len, message->defect.data);
		return hold_refused(KAFKA_NONE, publisher->holds->error, hold);
	}
	if (topic->holds.closed_lane_count > 0 &&
		(closed = find_closed_lane(publisher, topic, LANE_TOPIC)))
		return hold_in(closed, hold);
	if (message->key_schema || message->value_schema)
	{
		const char *reason = NULL;
		RegistryAnswer answer =
			add_schema_id(publisher, topic, true, message->key_schema, &record.key, &reason);

		if (answer == REGISTRY_KNOWN)
			answer = add_schema_id(publisher, topic, false, message->value_schema, &record.value,
								   &reason);
		if (answer == REGISTRY_ASKING)
			return DISPATCH_WAIT;
		if (answer == REGISTRY_REFUSED)
			return hold_refused(KAFKA_NONE, reason, hold);
		if (answer == REGISTRY_UNAVAILABLE)
			return hold_in(lane_close(publisher->holds, topic, LANE_TOPIC, reason), hold);
	}
	if (topic->holds.closed_lane_count > 0 &&
		(closed = find_closed_partition(publisher, topic, &record)))
		return hold_in(closed, hold);

	message_id_format(message->id, id_header + 4);
	if ((int64_t) record.key.len + record.value.len + message->headers.len +
				record.headers[0].len >=
			topic->holds.limits.safe_size ||
		publisher->now >= topic->holds.limits.expires_at)
	{
		Dispatch result = limits_check(publisher, topic, &record, hold);

		if (result != DISPATCH_SENT)
			return result;
	}
	if (!publisher->round.is_begun)
		round_begin(publisher);
	return append(publisher, topic, &record, hold);
}

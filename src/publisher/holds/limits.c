/*
 * Predicts which records a topic will refuse, so that they are held without being sent.
 *
 * A refusal aborts its whole round, which costs every other topic time, and shows their messages
 * twice to consumers on read_uncommitted.  So the relay reads each topic's configuration before it
 * first writes there.  What that does not tell, or all of it if the ACL is missing, it learns from
 * the first refusal.
 *
 * A wrong prediction would hold a good message, so a described limit is read again before it holds
 * anything.  A learned one cannot be checked: it is dropped when the configuration changes, when
 * the user calls retry, and after five minutes.
 */
#include "publisher/holds/internal.h"

#include <stdlib.h>

#define MAX_AGE MILLISECONDS(300000)

/* A release that waits for an answer comes back a pass later, so it must accept an older one. */
#define MAX_AGE_IN_RELEASE MILLISECONDS(30000)

#define DESCRIBE_TIMEOUT MILLISECONDS(3000)
#define MAX_TOPICS_PER_CALL 512

/* More than a batch's header and one record's framing take. */
#define MOST_OVERHEAD 128

/* The broker read its clock some time before we had its answer. */
#define CLOCK_MARGIN_MS 60000

static void
update_safe_size(Limits *limits)
{
	const LearnedLimits *learned = &limits->learned;
	int64_t size = INT32_MAX;

	if (limits->described.max_message_bytes > 0)
		size = limits->described.max_message_bytes;
	if (learned->size > 0)
		size = min64(size, learned->plain_size);
	if (limits->described.is_compacted || learned->needs_key || learned->has_time_range)
		size = 0;
	limits->safe_size = size - MOST_OVERHEAD;
}

static void
drop_learned_if_old(const Publisher *publisher, Limits *limits)
{
	if (limits->learned.at > 0 &&
		limits->learned.at <= max64(publisher->holds->retried_at, publisher->now - MAX_AGE))
	{
		limits->learned = (LearnedLimits){0};
		update_safe_size(limits);
	}
}

static void
learn_time_range(LearnedLimits *learned, const char *error, int64_t now)
{
	const char *range = strstr(error, "should be within [");
	char *end;

	if (range == NULL)
		return;

	int64_t earliest = strtoll(strchr(range, '[') + 1, &end, 10);

	if (*end != ',')
		return;

	int64_t latest = strtoll(end + 1, &end, 10);

	if (*end != ']')
		return;
	learned->has_time_range = true;
	learned->earliest_ms = earliest;
	/* Without an upper limit the broker's own sum overflows. */
	learned->latest_ms = latest < earliest ? INT64_MAX : latest;
	learned->time_range_at = now;
}

void
limits_learn(Publisher *publisher, Topic *topic, const KafkaRefusal *refusal)
{
	Limits *limits = &topic->holds.limits;
	LearnedLimits *learned = &limits->learned;

	drop_learned_if_old(publisher, limits);
	if (kafka_error_class(refusal->error) == KAFKA_CLASS_TOO_LARGE && refusal->size > 0)
	{
		bool is_first = learned->size == 0;

		learned->size_error = refusal->error;
		learned->size = is_first ? refusal->size : min64(learned->size, refusal->size);
		learned->plain_size =
			is_first ? refusal->plain_size : min64(learned->plain_size, refusal->plain_size);
	}
	/* INVALID_RECORD has other causes too, and only the broker's words tell them apart. */
	else if (refusal->error == KAFKA_INVALID_RECORD && strstr(refusal->message, "without key"))
		learned->needs_key = true;
	else if (refusal->error == KAFKA_INVALID_TIMESTAMP)
		learn_time_range(learned, refusal->message, publisher->now);
	if (learned->at == 0)
		learned->at = publisher->now;
	/* The configuration may have changed. */
	if (limits->described.is_described)
		limits->expires_at = 0;
	update_safe_size(limits);
}

/* One new topic seldom comes alone, so this also asks about the others that will soon need it. */
static void
describe(Publisher *publisher, const Topic *first)
{
	const char *names[MAX_TOPICS_PER_CALL] = {first->name_data};
	int count = 1;

	for_each_topic (topic, publisher)
		if (count < MAX_TOPICS_PER_CALL && topic != first && topic->handle &&
			kafka_topic_partition_count(topic->handle) > 0 &&
			(topic->holds.limits.is_wanted ||
			 topic->holds.limits.expires_at < publisher->now + MAX_AGE / 2))
			names[count++] = topic->name_data;
	publisher->holds->configs_call = kafka_describe_topics(publisher->client, names, count);
	publisher->holds->configs_asked_at = publisher->now;
}

/* A broker that does not answer is treated like one that may not. */
static void
take_descriptions(Publisher *publisher)
{
	int count;

	if (publisher->holds->configs_call == NULL ||
		(!kafka_configs_call_is_done(publisher->holds->configs_call) &&
		 publisher->now < publisher->holds->configs_asked_at + DESCRIBE_TIMEOUT))
		return;

	const KafkaDescribedTopic *topics =
		kafka_described_topics(publisher->holds->configs_call, &count);

	for (int i = 0; i < count; i++)
	{
		Limits *limits = &topic_named(publisher, bytes_of_string(topics[i].name))->holds.limits;

		if (limits->described.checksum != topics[i].limits.checksum)
			limits->learned = (LearnedLimits){0};
		limits->described = topics[i].limits;
		limits->asked_at = publisher->holds->configs_asked_at;
		limits->expires_at = limits->asked_at + MAX_AGE;
		limits->is_wanted = false;
		update_safe_size(limits);
	}
	kafka_configs_call_free(publisher->holds->configs_call);
	publisher->holds->configs_call = NULL;
}

static int16_t
predict_too_large(Topic *topic, const KafkaRecord *record, char *text)
{
	const LearnedLimits *learned = &topic->holds.limits.learned;
	int64_t limit = topic->holds.limits.described.max_message_bytes;
	int64_t plain_size = kafka_record_size(topic->handle, record, false);
	bool exceeds_learned = learned->size > 0 && plain_size >= learned->plain_size;

	if (!exceeds_learned && (limit == 0 || plain_size <= limit))
		return KAFKA_NONE;

	int64_t size = kafka_record_size(topic->handle, record, true);

	if (limit > 0 && size > limit)
	{
		kafka_format(text, "it takes %lld bytes, and max.message.bytes is %lld", (long long) size,
					 (long long) limit);
		return KAFKA_MESSAGE_TOO_LARGE;
	}
	/* A topic that compresses anew goes by another size than ours, so both must be as large. */
	if (!exceeds_learned || size < learned->size)
		return KAFKA_NONE;
	kafka_format(text, "it takes %lld bytes, and one of %lld was refused", (long long) size,
				 (long long) learned->size);
	return learned->size_error;
}

static bool
is_out_of_time_range(const LearnedLimits *learned, int64_t timestamp_ms, int64_t now)
{
	int64_t passed_ms = (now - learned->time_range_at) / MILLISECONDS(1) + CLOCK_MARGIN_MS;

	return learned->has_time_range && timestamp_ms >= 0 &&
		   (timestamp_ms < learned->earliest_ms || timestamp_ms - passed_ms > learned->latest_ms);
}

/* Kafka's error for the record, or KAFKA_NONE.  The checks come in the broker's order. */
static int16_t
predict(const Publisher *publisher, Topic *topic, const KafkaRecord *record, char *text)
{
	const Limits *limits = &topic->holds.limits;
	int16_t error = predict_too_large(topic, record, text);

	if (error != KAFKA_NONE)
		return error;
	if (bytes_is_null(record->key) && (limits->described.is_compacted || limits->learned.needs_key))
	{
		kafka_format(text, "a compacted topic takes no record without key");
		return KAFKA_INVALID_RECORD;
	}
	if (!is_out_of_time_range(&limits->learned, record->timestamp_ms, publisher->now))
		return KAFKA_NONE;
	kafka_format(text, "its timestamp %lld is out of range", (long long) record->timestamp_ms);
	return KAFKA_INVALID_TIMESTAMP;
}

/* Whether the description is newer than the message, or than the user's last word on it. */
static bool
is_current(const Publisher *publisher, const Limits *limits)
{
	if (publisher->round.released_lane == NO_LANE)
		return limits->asked_at >= publisher->round.started_at;
	return limits->asked_at >=
		   max64(publisher->holds->decided_at, publisher->now - MAX_AGE_IN_RELEASE);
}

Dispatch
limits_check(Publisher *publisher, Topic *topic, const KafkaRecord *record, Hold *hold)
{
	Limits *limits = &topic->holds.limits;
	char cause[KAFKA_TEXT_SIZE];

	/* Appending will tell why the topic is not there. */
	if (kafka_topic_partition_count(topic_handle(publisher, topic)) == 0)
		return DISPATCH_SENT;
	take_descriptions(publisher);
	drop_learned_if_old(publisher, limits);

	bool has_expired = publisher->now >= limits->expires_at;
	int16_t error = (int16_t) (has_expired ? KAFKA_NONE : predict(publisher, topic, record, cause));

	if (has_expired ||
		(error != KAFKA_NONE && limits->described.is_described && !is_current(publisher, limits)))
	{
		limits->is_wanted = true;
		if (publisher->holds->configs_call == NULL)
			describe(publisher, topic);
		return DISPATCH_WAIT;
	}
	if (error == KAFKA_NONE)
		return DISPATCH_SENT;
	kafka_topic_count_refusal(topic->handle);
	snprintf(publisher->holds->error, sizeof(publisher->holds->error),
			 "topic \"%s\" would answer %s: %s", topic->name_data, kafka_error_name(error), cause);
	return hold_refused(error, publisher->holds->error, hold);
}

/*
 * What Kafka has refused.  A refusal fails its round, and is only remembered here; the message is
 * held when the rebuilt round comes to it.  If the relay forgets, Kafka refuses again.
 */
#include "publisher/internal.h"

#include <stdio.h>

#include "base/host.h"

#define LEAST_BLOCK_BACKOFF MILLISECONDS(200)
#define MOST_BLOCK_BACKOFF MILLISECONDS(5000)

/* The index of the first record at or above the identity. */
static int
search(const Publisher *publisher, int64_t identity)
{
	int low = 0;
	int high = publisher->refused_count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (publisher->refused[middle].identity < identity)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

RefusedRecord *
refusal_find(const Publisher *publisher, int64_t identity)
{
	int i = search(publisher, identity);

	return i < publisher->refused_count && publisher->refused[i].identity == identity
			   ? &publisher->refused[i]
			   : NULL;
}

static void
remember_record(Publisher *publisher, int64_t identity, const char *error)
{
	if (refusal_find(publisher, identity))
		return;

	/* Any one will do to make room: a forgotten record is refused once more. */
	if (publisher->refused_count == MAX_REFUSED_RECORDS)
		host_free(publisher->refused[--publisher->refused_count].error);

	int i = search(publisher, identity);

	memmove(&publisher->refused[i + 1], &publisher->refused[i],
			(publisher->refused_count++ - i) * sizeof(RefusedRecord));
	publisher->refused[i] = (RefusedRecord){identity, host_strdup(error), 0};
}

/* Forgets the records that this round held; all of them for round -1. */
void
refusals_forget(Publisher *publisher, int64_t held_in_round)
{
	int kept = 0;

	for (int i = 0; i < publisher->refused_count; i++)
	{
		if (held_in_round < 0 || publisher->refused[i].held_in_round == held_in_round)
			host_free(publisher->refused[i].error);
		else
			publisher->refused[kept++] = publisher->refused[i];
	}
	publisher->refused_count = kept;
}

void
block_back_off(Publisher *publisher, Block *block)
{
	if (block->retry_at <= publisher->now)
		block->backoff_us = doubled(block->backoff_us, LEAST_BLOCK_BACKOFF, MOST_BLOCK_BACKOFF);
	block->retry_at = publisher->now + block->backoff_us;
}

void
refusal_record(void *context, const KafkaRefusal *refusal)
{
	Publisher *publisher = context;

	if (refusal->scope == KAFKA_REFUSED_RECORD)
	{
		remember_record(publisher, publisher->ledger.entries[refusal->tag].identity,
						refusal->message);
		return;
	}

	Topic *topic = topic_named(publisher, bytes_of_string(kafka_topic_name(refusal->topic)));
	int32_t lane = refusal->scope == KAFKA_REFUSED_TOPIC ? LANE_TOPIC : refusal->partition;

	block_back_off(publisher, topic_block(publisher, topic, lane, refusal->message));
}

void
warn_of_hold(Publisher *publisher, const Topic *topic, const char *error)
{
	char warning[sizeof(publisher->problem)];

	snprintf(warning, sizeof(warning), "holding messages for topic \"%s\": %.*s", topic->name_data,
			 (int) strcspn(error, QUOTES_PAYLOAD), error);
	publisher->host.warn(publisher->host.context, warning);
}

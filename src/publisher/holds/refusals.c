/*
 * What Kafka has refused.  A refusal fails its round, and is only remembered here; the message is
 * held when the rebuilt round comes to it.
 *
 * None is forgotten before that, or two rounds could make each other fail for ever.  The list stays
 * short all the same: a round ends after a few thousand holds, so once it has that many to make, it
 * sends nothing that lies beyond them.
 */
#include "publisher/holds/internal.h"

#include <stdlib.h>

/* The latest first, so that the next one to be parked can be taken off the end. */
static int
compare_refusals(const void *a, const void *b)
{
	const MessageAddress *x = &((const RefusedRecord *) a)->address;
	const MessageAddress *y = &((const RefusedRecord *) b)->address;
	int order = compare64(y->position, x->position);

	return order != 0 ? order : compare64(y->ordinal, x->ordinal);
}

static void
sort(Refusals *refusals)
{
	if (!refusals->is_sorted)
		qsort(refusals->records, (size_t) refusals->count, sizeof(RefusedRecord), compare_refusals);
	refusals->is_sorted = true;
}

void
refusal_add(Refusals *refusals, MessageAddress address, int16_t error_code, const char *error)
{
	refusals->records =
		kafka_grow(refusals->records, refusals->count, &refusals->capacity, sizeof(RefusedRecord));
	refusals->records[refusals->count++] = (RefusedRecord){address, error_code, host_strdup(error)};
	refusals->is_sorted = false;
}

const RefusedRecord *
refusal_find(Refusals *refusals, MessageAddress address)
{
	if (refusals->count == 0)
		return NULL;
	sort(refusals);
	return bsearch(&(RefusedRecord){address}, refusals->records, (size_t) refusals->count,
				   sizeof(RefusedRecord), compare_refusals);
}

const RefusedRecord *
refusal_oldest(Refusals *refusals)
{
	if (refusals->count == 0)
		return NULL;
	sort(refusals);
	return &refusals->records[refusals->count - 1];
}

void
refusal_forget_oldest(Refusals *refusals)
{
	host_assert(refusals->is_sorted && refusals->count > 0);
	host_free(refusals->records[--refusals->count].error);
}

void
refusals_forget(Refusals *refusals, const Cursor *covered)
{
	int kept = 0;

	for (int i = 0; i < refusals->count; i++)
	{
		if (covered == NULL || cursor_covers(covered, refusals->records[i].address))
			host_free(refusals->records[i].error);
		else
			refusals->records[kept++] = refusals->records[i];
	}
	refusals->count = kept;
	if (kept > 0)
		return;
	host_free(refusals->records);
	*refusals = (Refusals){0};
}

void
holds_note_refusal(Publisher *publisher, const KafkaRefusal *refusal)
{
	Topic *topic = topic_named(publisher, bytes_of_string(kafka_topic_name(refusal->topic)));

	if (refusal->scope == KAFKA_REFUSED_RECORD)
	{
		const PendingAck *sent = &publisher->acks.entries[refusal->tag];

		if (sent->position == RELEASE_POSITION)
			refusal_add(&publisher->holds->refused_held,
						(MessageAddress){.ordinal = sent->identity}, refusal->error,
						refusal->message);
		else
			refusal_add(&publisher->holds->refused_new,
						(MessageAddress){sent->position, sent->ordinal}, refusal->error,
						refusal->message);
		limits_learn(publisher, topic, refusal);
		return;
	}

	int32_t lane = refusal->scope == KAFKA_REFUSED_TOPIC ? LANE_TOPIC : refusal->partition;

	lane_back_off(lane_close(publisher->holds, topic, lane, refusal->message), publisher->now);
}

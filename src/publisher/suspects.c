/*
 * Carries what the producer knows about markers (kafka/producer/markers.h) across crashes.
 *
 * A receipt names the last round whose records were all seen stable, and a new producer is told of
 * every record since.  A partition that stays in doubt is stored as a suspect, with copies of its
 * messages, so that it does not hold that round back.
 */
#include "publisher/internal.h"

#include <stdio.h>

#include "kafka/protocol/util.h"

static KafkaTopic *
handle_of(Publisher *publisher, Bytes topic)
{
	return topic_handle(publisher, topic_named(publisher, topic));
}

int64_t
suspects_stable_round(const Publisher *publisher, int64_t last_round)
{
	return min64(last_round, kafka_markers_unproven_round(publisher->producer) - 1);
}

static int64_t
count_unknown_offsets(Store *store, int64_t after_round)
{
	const DeliveredMessage *delivered;
	int64_t count = 0;

	store_seek_delivered(store, after_round);
	while ((delivered = store_next_delivered(store)))
		count += delivered->offset < 0;
	return count;
}

/*
 * The last receipt that all messages of unknown offset come after.  It has to be exact, because it
 * tells whether they can be on a partition that has been suspect since some round.
 */
static int64_t
round_before_unknown_offsets(Store *store, int64_t low, int64_t high)
{
	int64_t all = count_unknown_offsets(store, low);

	while (all > 0 && high - low > 1)
	{
		int64_t middle = low + (high - low) / 2;
		int64_t receipt = store_receipt_round(store, middle);

		if (count_unknown_offsets(store, receipt) == all)
			low = receipt;
		else
			high = middle;
	}
	return low;
}

void
suspects_watch_rounds(Publisher *publisher, int64_t after_round)
{
	const DeliveredMessage *delivered;
	int64_t unknown_after =
		round_before_unknown_offsets(publisher->store, after_round, publisher->cursor.round);

	store_seek_delivered(publisher->store, after_round);
	while ((delivered = store_next_delivered(publisher->store)))
	{
		publisher->has_unknown_offsets |= delivered->offset < 0;
		kafka_markers_watch_record(handle_of(publisher, delivered->message->topic),
								   delivered->partition, delivered->offset,
								   (delivered->offset < 0 ? unknown_after : after_round) + 1);
	}
}

void
suspects_load(Publisher *publisher)
{
	Suspect suspect = {.topic = ""};
	const Cursor *cursor = &publisher->cursor;

	store_last_receipt(publisher->store, &publisher->cursor);
	while (store_next_suspect(publisher->store, &suspect))
		kafka_suspect_saved(handle_of(publisher, bytes_of_string(suspect.topic)),
							suspect.partition);
	if (cursor->stable_round < cursor->round)
		suspects_watch_rounds(publisher, cursor->stable_round);
}

void
suspects_resolve_attempts(Publisher *publisher)
{
	Suspect suspect = {.topic = ""};

	while (store_next_suspect(publisher->store, &suspect))
	{
		if (suspect.stage != SUSPECT_COMMITTING && suspect.stage != SUSPECT_RESENDING)
			continue;
		/* Recovery follows each attempt, so no later round can have moved the cursor. */
		if (publisher->cursor.round < suspect.round)
			suspect.stage = SUSPECT_OPEN;
		else
			suspect.stage =
				suspect.stage == SUSPECT_COMMITTING ? SUSPECT_COMMITTED : SUSPECT_RESENT;
		store_write_suspect(publisher->store, &suspect);
	}
}

/*
 * The history that this database has lost may include a settlement that aborted these messages.  So
 * they count as open, at an offset that no leader will confirm, and are sent again.
 */
void
suspects_assume_aborted(Publisher *publisher)
{
	Suspect suspect = {.topic = ""};

	while (store_next_suspect(publisher->store, &suspect))
	{
		if (suspect.stage != SUSPECT_WATCHED || !store_kept_message(publisher->store, &suspect, 0))
			continue;
		suspect.stage = SUSPECT_OPEN;
		suspect.first_offset = 0;
		suspect.open_through = -1;
		store_write_suspect(publisher->store, &suspect);
	}
}

bool
suspect_find(Publisher *publisher, const KafkaSuspect *seen, Suspect *suspect)
{
	*suspect = (Suspect){.partition = seen->partition};
	snprintf(suspect->topic, sizeof(suspect->topic), "%s", kafka_topic_name(seen->topic));
	return store_find_suspect(publisher->store, suspect);
}

typedef struct Unsaved
{
	KafkaSuspect seen;
	Suspect stored;
	int64_t next_unknown;
} Unsaved;

/* Without a receipt for it, a message may be on any partition that it is free to go to. */
static bool
may_be_on(const KafkaSuspect *seen, const Message *message)
{
	KafkaRecord record = {
		.key = message->key, .partition = message->partition, .hash = message->hash};
	int32_t partition = message->partition;

	/* A key that needs a schema's id is hashed with that id. */
	if (partition < 0 && (message->key_schema == 0 || message->hash >= 0))
		partition = kafka_topic_partition_for(seen->topic, &record);
	return partition < 0 || partition == seen->partition;
}

static void
keep_if_unproven(Publisher *publisher, Unsaved *unsaved, const DeliveredMessage *delivered)
{
	const KafkaSuspect *seen = &unsaved->seen;
	int64_t offset = delivered->offset;

	/* A round that began after the partition became suspect wrote nothing there. */
	if (offset < 0
			? seen->unknown_since_round < 1 || unsaved->stored.round <= seen->unknown_since_round
			: delivered->partition != seen->partition || offset < seen->unproven_from)
		return;
	if (kafka_compare_name(delivered->message->topic, unsaved->stored.topic) != 0)
		return;
	if (offset >= 0)
		unsaved->stored.end_offset = max64(unsaved->stored.end_offset, offset + 1);
	else if (may_be_on(seen, delivered->message))
		offset = unsaved->next_unknown++;
	else
		return;
	store_keep_message(publisher->store, &unsaved->stored, offset, delivered->message);
}

static void
keep_messages(Publisher *publisher, Unsaved *unsaved, int count)
{
	const DeliveredMessage *delivered;
	int64_t round = kafka_markers_unproven_round(publisher->producer);

	if (round == INT64_MAX)
		return;
	store_seek_delivered(publisher->store, round - 1);
	while ((delivered = store_next_delivered(publisher->store)))
		for (int i = 0; i < count; i++)
			keep_if_unproven(publisher, &unsaved[i], delivered);
}

static void
warn_of_hidden_messages(Publisher *publisher, const Suspect *suspect)
{
	char warning[KAFKA_TEXT_SIZE];

	kafka_format(warning,
				 "the last messages for partition %d of topic \"%s\" may be hidden from consumers "
				 "until its leader answers again",
				 suspect->partition, suspect->topic);
	publisher->host.warn(publisher->host.context, warning);
}

bool
suspects_save(Publisher *publisher)
{
	Unsaved *unsaved = NULL;
	int count = 0;
	int capacity = 0;
	KafkaSuspect seen;

	for (int position = 0; kafka_suspect_next(publisher->producer, &position, &seen);)
	{
		if (!seen.is_unsaved)
			continue;
		unsaved = kafka_grow(unsaved, count, &capacity, sizeof(Unsaved));
		unsaved[count] = (Unsaved){.seen = seen, .next_unknown = UNKNOWN_OFFSETS};
		/* In recovery, the round after the last receipt may yet turn out to be committed. */
		if (!suspect_find(publisher, &seen, &unsaved[count].stored))
			unsaved[count].stored.round =
				publisher->cursor.round + 1 + step_is_recovery(publisher->step);
		count++;
	}
	if (count == 0)
		return false;

	keep_messages(publisher, unsaved, count);
	for (int i = 0; i < count; i++)
	{
		Suspect *stored = &unsaved[i].stored;

		if (unsaved[i].seen.open_at >= 0 && stored->stage == SUSPECT_WATCHED)
		{
			publisher->has_sealed_suspects = false;
			stored->stage = SUSPECT_OPEN;
			stored->open_through = stored->first_offset = unsaved[i].seen.open_at;
		}
		if (stored->end_offset > 0 || unsaved[i].next_unknown > UNKNOWN_OFFSETS)
			warn_of_hidden_messages(publisher, stored);
		store_write_suspect(publisher->store, stored);
		kafka_suspect_saved(unsaved[i].seen.topic, stored->partition);
	}
	host_free(unsaved);
	store_commit_durably(publisher->store);
	return true;
}

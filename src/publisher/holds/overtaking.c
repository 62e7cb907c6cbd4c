/* Finds the pending transactions that need not wait for a run of holds. */
#include "publisher/holds/internal.h"

#define MESSAGES_PER_TURN (2 * MAX_PENDING_ACKS)
#define MAX_OVERTAKER_BYTES ((int64_t) 4 * 1024 * 1024)
#define RECORD_OVERHEAD 64

/* The cursor's other gaps are left for transactions that are prepared, or committing. */
#define MAX_DEFERRED (CURSOR_MAX_GAPS - 128)

#define WORDS ((int) (sizeof(TopicSet) / sizeof(uint64_t)))

static void
add_topic(TopicSet *set, Bytes topic)
{
	uint32_t hash = host_crc32c(topic.data, topic.len);

	set->words[hash / 64 % WORDS] |= UINT64_C(1) << hash % 64;
}

void
holds_note_long_run(Holds *holds)
{
	holds->overtaking.is_due = true;
	holds->overtaking.held_topic = (TopicSet){0};
	add_topic(&holds->overtaking.held_topic, holds->topic->name);
}

static bool
may_overtake(const Overtaking *overtaking, int64_t position)
{
	return cursor_covers_position(&overtaking->sorted, position) &&
		   cursor_covers_position(&overtaking->deferred, position);
}

/* A replay, or an ordinary round that stopped inside an overtaker, has left that partly sent. */
static bool
is_outdated(const Overtaking *overtaking, const Cursor *from)
{
	return from->partial.position != 0 && may_overtake(overtaking, from->partial.position);
}

static void
start_over(Overtaking *overtaking, const Cursor *from)
{
	cursor_copy(&overtaking->sorted, from);
	overtaking->sorted.partial = (MessageAddress){0};
	cursor_copy(&overtaking->deferred, &cursor_of_everything);
	overtaking->deferred_topics = overtaking->held_topic;
	overtaking->last_deferred = from->partial.position;
	overtaking->last_overtaker = 0;
	overtaking->is_full = overtaking->is_reading = false;
}

/* Decides about the transaction that has just been read. */
static void
sort_transaction(Overtaking *overtaking, const Cursor *from, int cursor_size)
{
	int64_t position = overtaking->position;
	bool must_wait = position == from->partial.position || overtaking->bytes > MAX_OVERTAKER_BYTES;

	for (int i = 0; i < WORDS; i++)
		must_wait |= (overtaking->topics.words[i] & overtaking->deferred_topics.words[i]) != 0;
	if (!must_wait)
	{
		if (position > overtaking->last_overtaker ||
			cursor_covers_position(from, overtaking->last_overtaker))
			overtaking->last_overtaker = position;
	}
	else if (overtaking->deferred.gap_count < MAX_DEFERRED &&
			 cursor_add_gap(&overtaking->deferred, position, cursor_size))
	{
		for (int i = 0; i < WORDS; i++)
			overtaking->deferred_topics.words[i] |= overtaking->topics.words[i];
		if (position > overtaking->last_deferred)
			overtaking->last_deferred = position;
	}
	else
	{
		cursor_cut(&overtaking->sorted, &overtaking->ahead.end, (MessageAddress){position});
		overtaking->is_full = true;
	}
}

/* Reads on through what was planned.  False if the budget ran out first. */
static bool
read_ahead(Overtaking *overtaking, Store *store, const Cursor *from, int cursor_size, int *budget)
{
	Span *span = &overtaking->span;

	do
	{
		store_seek_messages(store, span);
		for (const StoredMessage *stored; (stored = store_next_message(store));)
		{
			const Message *message = &stored->message;

			if (--*budget < 0)
			{
				span->start = stored->address;
				return false;
			}
			if (stored->address.position != overtaking->position)
			{
				if (overtaking->position != 0)
					sort_transaction(overtaking, from, cursor_size);
				if (overtaking->is_full)
					return true;
				overtaking->position = stored->address.position;
				overtaking->bytes = 0;
				overtaking->topics = (TopicSet){0};
			}
			add_topic(&overtaking->topics, message->topic);
			overtaking->bytes += (int64_t) RECORD_OVERHEAD + message->key.len + message->value.len +
								 message->headers.len;
		}
	} while (
		cursor_next_span(&overtaking->sorted, &overtaking->ahead.end, span->last_position, span));
	if (overtaking->position != 0)
		sort_transaction(overtaking, from, cursor_size);
	return true;
}

static void
sort_pending(Overtaking *overtaking, Store *store, const Cursor *from, int64_t max_bytes,
			 int cursor_size)
{
	int budget = MESSAGES_PER_TURN;

	while (!overtaking->is_full)
	{
		if (!overtaking->is_reading)
		{
			if (!plan_round(store, &overtaking->sorted, max_bytes, cursor_size, &overtaking->ahead))
				return;
			cursor_next_span(&overtaking->sorted, &overtaking->ahead.end, 0, &overtaking->span);
			overtaking->position = 0;
		}
		overtaking->is_reading = !read_ahead(overtaking, store, from, cursor_size, &budget);
		if (overtaking->is_reading)
			return;
		cursor_copy(&overtaking->sorted, &overtaking->ahead.end);
		if (!overtaking->ahead.is_full)
			return;
	}
}

/* Gives `end` those gaps of another cursor that lie above a position and within its own range. */
static bool
copy_gaps(Cursor *end, const Cursor *other, int64_t after, int cursor_size)
{
	for (int i = 0; i < other->gap_count; i++)
		if (other->gaps[i] > after && other->gaps[i] <= end->high_water &&
			!cursor_add_gap(end, other->gaps[i], cursor_size))
			return false;
	return true;
}

bool
holds_plan_overtaking(Publisher *publisher)
{
	Overtaking *overtaking = &publisher->holds->overtaking;
	const Cursor *from = &publisher->cursor;
	Cursor *end = &publisher->round.plan.end;

	if (!overtaking->is_due)
		return false;
	overtaking->is_due = false;

	if (overtaking->last_deferred == 0 || cursor_covers_position(from, overtaking->last_deferred) ||
		is_outdated(overtaking, from))
		start_over(overtaking, from);
	sort_pending(overtaking, publisher->store, from, publisher->round_bytes,
				 publisher->cursor_size);
	if (overtaking->last_overtaker == 0 || !may_overtake(overtaking, overtaking->last_overtaker) ||
		cursor_covers_position(from, overtaking->last_overtaker) || is_outdated(overtaking, from))
		return false;

	publisher->round.plan = (RoundPlan){.is_full = true};
	cursor_copy(end, from);
	end->round++;
	for (int i = 0; i < from->gap_count; i++)
		if (may_overtake(overtaking, from->gaps[i]))
			cursor_remove_gap(end, from->gaps[i]);
	host_assert(end->partial.position == from->partial.position);
	if (overtaking->sorted.high_water <= from->high_water)
		return true;
	end->high_water = overtaking->sorted.high_water;
	return copy_gaps(end, &overtaking->sorted, from->high_water, publisher->cursor_size) &&
		   copy_gaps(end, &overtaking->deferred, from->high_water, publisher->cursor_size);
}

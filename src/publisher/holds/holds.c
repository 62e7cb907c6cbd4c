/* Holding new messages, and following the rounds that do. */
#include "publisher/holds/internal.h"

/* Past this many chains, every keyed message of the topic is looked up in the store. */
#define FILTER_MAX_KEYS 512
#define FILTER_BYTES 1024

Holds *
holds_create(void)
{
	Holds *holds = host_alloc_zero(sizeof(Holds));

	/* Decisions made while no relay ran have yet to be acted on, so no totals may match these. */
	holds->decisions.discarded = -1;
	return holds;
}

void
holds_destroy(Holds *holds)
{
	host_assert(holds->closed_lane_count == 0);
	kafka_configs_call_free(holds->configs_call);
	refusals_forget(&holds->refused_new, NULL);
	refusals_forget(&holds->refused_held, NULL);
	host_free(holds->dead_letter_headers);
	host_free(holds);
}

/* The next pass closes its lanes again, if they have messages. */
void
holds_forget_topic(Holds *holds, Topic *topic)
{
	while (topic->holds.closed_lane_count > 0)
		lane_open(holds, topic, topic->holds.closed_lanes);
	host_free(topic->holds.closed_lanes);
	host_free(topic->holds.chain_filter);
}

static void
note_hash(TopicHolds *own, uint32_t key_hash)
{
	if (own->chain_filter == NULL)
		own->chain_filter = host_alloc_zero(FILTER_BYTES);
	filter_add(own->chain_filter, FILTER_BYTES, key_hash);
}

void
note_chain(Topic *topic, Bytes key)
{
	if (!bytes_is_null(key))
		note_hash(&topic->holds, host_crc32c(key.data, key.len));
}

/* A message that was committed after a redirection must find the chain that it made. */
void
holds_round_planned(Publisher *publisher)
{
	int64_t mends = store_decisions(publisher->store).mends;

	if (mends != publisher->holds->filtered_mends)
		publisher->holds->chains_version++;
	publisher->holds->filtered_mends = mends;
}

static void
load_chain_filter(Publisher *publisher, Topic *topic)
{
	TopicHolds *own = &topic->holds;
	uint32_t hashes[FILTER_MAX_KEYS];
	int count = store_chained_keys(publisher->store, topic->name, hashes, FILTER_MAX_KEYS);

	host_free(own->chain_filter);
	own->chain_filter = NULL;
	for (int i = 0; i < count; i++)
		note_hash(own, hashes[i]);
	if (own->chain_filter && count == FILTER_MAX_KEYS)
		memset(own->chain_filter, 0xff, FILTER_BYTES);
	own->chains_version = publisher->holds->chains_version;
}

/* Spares nearly every message a look-up in the store. */
static bool
may_have_chain(Publisher *publisher, Topic *topic, Bytes key)
{
	if (bytes_is_null(key))
		return false;
	if (topic->holds.chains_version != publisher->holds->chains_version)
		load_chain_filter(publisher, topic);
	return topic->holds.chain_filter &&
		   filter_has(topic->holds.chain_filter, FILTER_BYTES, host_crc32c(key.data, key.len));
}

void
warn_of_hold(Publisher *publisher, const Topic *topic, const char *error)
{
	char warning[sizeof(publisher->problem)];

	snprintf(warning, sizeof(warning), "holding messages for topic \"%s\": %.*s", topic->name_data,
			 (int) strcspn(error, QUOTES_PAYLOAD), error);
	publisher->host.warn(publisher->host.context, warning);
}

static void
hold_message(Publisher *publisher, Topic *topic, const StoredMessage *stored, const Hold *hold)
{
	Cursor *end = &publisher->round.plan.end;
	Topic *destination = topic_named(publisher, stored->message.topic);
	ClosedLane *closed = lane_find_closed(destination, hold->lane);

	host_assert(hold->error != NULL && (hold->parked || !hold->refused));
	host_assert(publisher->round.released_lane == NO_LANE);
	if (end->holds == publisher->cursor.holds && !blames_another(hold))
		warn_of_hold(publisher, topic, hold->error);
	store_hold(publisher->store, ++end->holds, stored, hold);
	note_chain(destination, stored->message.key);
	if (closed)
		closed->used_in_pass = publisher->holds->pass.number;
	publisher->holds->topic = topic;
}

static Dispatch
hold_or_dead_letter(Publisher *publisher, Topic *topic, const StoredMessage *stored, Hold *hold)
{
	StoredMessage letter;
	char buffer[HOLD_ERROR_SIZE];
	DeadLetter outcome = dead_letter_make(publisher, topic, stored, hold, &letter);

	if (outcome == DEAD_LETTER_WAIT)
		return DISPATCH_WAIT;
	if (outcome == DEAD_LETTER_NONE)
	{
		hold_message(publisher, topic, stored, hold);
		return DISPATCH_HOLD;
	}

	HeldEntry last = {INT64_MAX, *hold, .topic = letter.message.topic, .key = letter.message.key};

	chain_insert(publisher->store, &last, buffer);
	hold_message(publisher, topic, &letter, &last.hold);
	return DISPATCH_HOLD;
}

Dispatch
holds_send_or_hold(Publisher *publisher, Topic *topic, const StoredMessage *stored)
{
	Holds *holds = publisher->holds;
	const Message *message = &stored->message;
	const RefusedRecord *refused =
		holds->refused_new.count > 0 ? refusal_find(&holds->refused_new, stored->address) : NULL;
	Dispatch result = DISPATCH_HOLD;
	Hold hold;

	if (!may_have_chain(publisher, topic, message->key) ||
		!chain_join(publisher->store, message,
					kafka_topic_partition_count(topic_handle(publisher, topic)), &hold,
					holds->error))
		result = refused ? hold_refused(refused->error_code, refused->error, &hold)
						 : dispatch(publisher, topic, message, &hold);
	if (result != DISPATCH_HOLD)
		return result;
	if (hold.refused)
		return hold_or_dead_letter(publisher, topic, stored, &hold);
	hold_message(publisher, topic, stored, &hold);
	return DISPATCH_HOLD;
}

void
holds_round_committed(Publisher *publisher)
{
	Holds *holds = publisher->holds;
	const Cursor *end = &publisher->round.plan.end;

	host_assert(end->holds >= publisher->cursor.holds && end->releases <= end->holds);
	host_assert(end->holds == publisher->cursor.holds ||
				end->releases == publisher->cursor.releases);
	if (end->holds > publisher->cursor.holds && holds->pass.due_at == KAFKA_NEVER)
		holds->pass.due_at = publisher->now;
	if (publisher->round.released_lane != NO_LANE)
		release_committed(publisher);
	refusals_forget(&holds->refused_new, end);
}

void
holds_rolled_back(Publisher *publisher)
{
	publisher->holds->chains_version++;
	publisher->holds->pass.stays_on_lane = false;
	publisher->holds->pass.due_at = publisher->now;
}

/*
 * Holds: the messages that cannot be sent now are set aside, so that the others go on.
 *
 * docs/architecture.md explains lanes, chains, parking and releases.  The rest of the publisher
 * only hands over new messages, offers a turn between rounds, and says how each round ended.
 */
#ifndef PUBLISHER_HOLDS_HOLDS_H
#define PUBLISHER_HOLDS_HOLDS_H

#include "kafka/client/topic_configs.h"
#include "publisher/publisher.h"

typedef struct Holds Holds;
typedef struct Topic Topic;

/* What a topic's refusals have shown. */
typedef struct LearnedLimits
{
	int64_t at; /* of the first; 0 if there was none */
	bool needs_key;
	int64_t size;		/* the least of a record that was too large; 0 if none was */
	int64_t plain_size; /* likewise, before compression */
	int16_t size_error;
	bool has_time_range;
	int64_t earliest_ms;
	int64_t latest_ms;
	int64_t time_range_at;
} LearnedLimits;

typedef struct Limits
{
	int64_t safe_size; /* a record with fewer bytes than this needs no check */
	int64_t expires_at;
	int64_t asked_at;
	bool is_wanted; /* a message waits for a new description */
	KafkaTopicLimits described;
	LearnedLimits learned;
} Limits;

/* Part of each Topic, for this folder's use only.  It starts zeroed. */
typedef struct TopicHolds
{
	struct ClosedLane *closed_lanes;
	int closed_lane_count;
	uint8_t *chain_filter;	/* a bit for each key that may have a chain; NULL if none has */
	int64_t chains_version; /* when the filter was loaded */
	Limits limits;
} TopicHolds;

extern Holds *holds_create(void);
extern void holds_destroy(Holds *holds);
extern void holds_forget_topic(Holds *holds, Topic *topic);

typedef enum Dispatch
{
	DISPATCH_SENT,
	DISPATCH_WAIT,
	DISPATCH_HOLD
} Dispatch;

/* Appends a message to a batch, or says why it must be held.  This ignores the key's chain. */
extern Dispatch dispatch(Publisher *publisher, Topic *topic, const Message *message, Hold *hold);

/* The round's transactions have been chosen, and none of their messages read yet. */
extern void holds_round_planned(Publisher *publisher);

/* Appends a new message to a batch, or stores it among the held ones, unless it must wait. */
extern Dispatch holds_send_or_hold(Publisher *publisher, Topic *topic, const StoredMessage *stored);

/* For the producer's callback.  The round is about to fail. */
extern void holds_note_refusal(Publisher *publisher, const KafkaRefusal *refusal);

/* The round ends early because it has held so much, so other topics should get a turn. */
extern void holds_note_long_run(Holds *holds);

/* Between rounds.  True if the first has begun a round, and if the second has planned one. */
extern bool holds_release_if_due(Publisher *publisher);
extern bool holds_plan_overtaking(Publisher *publisher);

/* The receipt is written, and the publisher's cursor is still the one before it. */
extern void holds_round_committed(Publisher *publisher);

/* A round has failed, and later, recovery has rolled back what it held or released. */
extern void holds_round_abandoned(Publisher *publisher);
extern void holds_rolled_back(Publisher *publisher);

/* No new message is pending. */
extern void holds_note_idle(Publisher *publisher);

#endif

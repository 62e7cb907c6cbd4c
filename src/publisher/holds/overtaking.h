/*
 * Lets other topics go ahead of a long run of messages that are being held.
 *
 * Holding a message costs some fifty times as much as reading it, so a million would keep all
 * later transactions waiting for many seconds.  Order is promised only within a partition, though.
 * So between the rounds that hold, the relay reads ahead and sorts the pending transactions.  One
 * is deferred if it writes to the topic whose messages are being held, or to any topic of an
 * earlier deferred one.  The others go in a round whose cursor leaves the deferred ones as gaps.
 *
 * A cursor has room for only one partly sent transaction, and the run may be using that.  Such a
 * round therefore never splits a transaction, and large ones are deferred too.
 */
#ifndef PUBLISHER_HOLDS_OVERTAKING_H
#define PUBLISHER_HOLDS_OVERTAKING_H

#include "publisher/plan.h"

/* A bit for each hash of a name.  A collision only defers a transaction needlessly. */
typedef struct TopicSet
{
	uint64_t words[32];
} TopicSet;

typedef struct Overtaking
{
	bool is_due;
	TopicSet held_topic; /* of the round that made it due */

	Cursor sorted;	 /* covers the transactions that have been sorted, */
	Cursor deferred; /* and has a gap for each that must wait */
	TopicSet deferred_topics;
	int64_t last_deferred; /* all this is needless once that position has been dealt with */
	int64_t last_overtaker;
	bool is_full;

	/* Reading ahead takes several turns. */
	bool is_reading;
	RoundPlan ahead;
	Span span;
	int64_t position; /* of the transaction being read */
	int64_t bytes;
	TopicSet topics;
} Overtaking;

#endif

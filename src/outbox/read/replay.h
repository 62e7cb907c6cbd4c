/*
 * Publishing retained messages again.  A backend only asks: the relay makes the copies, between two
 * rounds, because only then can no newer message of a key slip in ahead of them.
 */
#ifndef OUTBOX_READ_REPLAY_H
#define OUTBOX_READ_REPLAY_H

#include "outbox/ring.h"

/* The messages of a topic that were committed from `since_us` to before `until_us`. */
typedef struct Replay
{
	Bytes topic;
	Bytes key; /* null for all */
	int64 since_us;
	int64 until_us;
} Replay;

/* Returns how many messages it covers so far.  Raises an error if some have been reclaimed. */
extern int64 replay_request(int producer, const Replay *replay);

extern void replay_cancel_all(int producer);
extern bool replay_is_requested(int producer);

/* As store_copy_replay(), with the active snapshot.  A replay that fails is given up. */
extern bool replay_copy(Ring *ring, int segment, const Cursor *delivered, int64 position);

#endif

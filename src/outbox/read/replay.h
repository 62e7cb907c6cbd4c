/*
 * Publishing retained messages again.  A backend only asks: the relay makes the copies, between two
 * rounds, because only then can no newer message of a key slip in ahead of them.
 */
#ifndef OUTBOX_READ_REPLAY_H
#define OUTBOX_READ_REPLAY_H

#include "datatype/timestamp.h"

#include "outbox/ring.h"

/* Returns how many messages it covers so far.  Raises an error if some have been reclaimed. */
extern int64 replay_request(int producer, Bytes topic, TimestampTz since);

extern bool replay_is_requested(int producer);

/* As store_copy_replay(), with the active snapshot. */
extern bool replay_copy(Ring *ring, int segment, const Cursor *delivered, int64 position);

#endif

/*
 * Which lanes are closed.  This is kept only in memory: after a restart, the first pass over the
 * lanes closes each that has messages.
 *
 * A lane opens when a release empties it.  It can also be emptied by the user, or never get the
 * messages that closed it.  So it opens, too, once a whole pass has gone by without finding it.
 */
#include "publisher/holds/internal.h"

#define LEAST_BACKOFF MILLISECONDS(200)
#define MOST_BACKOFF MILLISECONDS(5000)

ClosedLane *
lane_find_closed(const Topic *topic, int32_t lane)
{
	for (int i = 0; i < topic->holds.closed_lane_count; i++)
		if (topic->holds.closed_lanes[i].lane == lane)
			return &topic->holds.closed_lanes[i];
	return NULL;
}

/* The error may be the lane's own. */
ClosedLane *
lane_close(Holds *holds, Topic *topic, int32_t lane, const char *error)
{
	TopicHolds *own = &topic->holds;
	ClosedLane *closed = lane_find_closed(topic, lane);
	char *error_copy = host_strdup(error);

	host_assert(lane >= LANE_TOPIC);
	if (closed == NULL)
	{
		own->closed_lanes =
			host_realloc(own->closed_lanes, (own->closed_lane_count + 1) * sizeof(ClosedLane));
		closed = &own->closed_lanes[own->closed_lane_count++];
		*closed = (ClosedLane){.lane = lane};
		holds->closed_lane_count++;
	}
	else if (strcmp(closed->error, error) != 0)
		closed->has_new_error = true;
	host_free(closed->error);
	closed->error = error_copy;
	closed->has_delivered = false;
	closed->used_in_pass = AWAITING_MESSAGES;
	return closed;
}

void
lane_open(Holds *holds, Topic *topic, ClosedLane *closed)
{
	host_assert(closed == lane_find_closed(topic, closed->lane) && holds->closed_lane_count > 0);
	host_free(closed->error);
	*closed = topic->holds.closed_lanes[--topic->holds.closed_lane_count];
	holds->closed_lane_count--;
}

/* Several refusals in one round count as one. */
void
lane_back_off(ClosedLane *closed, int64_t now)
{
	if (closed->retry_at <= now)
		closed->backoff_us = doubled(closed->backoff_us, LEAST_BACKOFF, MOST_BACKOFF);
	closed->retry_at = now + closed->backoff_us;
}

void
lanes_open_empty(Publisher *publisher)
{
	Holds *holds = publisher->holds;

	if (holds->closed_lane_count > 0)
		for_each_topic (topic, publisher)
			for (int i = topic->holds.closed_lane_count - 1; i >= 0; i--)
				if (topic->holds.closed_lanes[i].used_in_pass < holds->pass.number)
					lane_open(holds, topic, &topic->holds.closed_lanes[i]);
}

/* Recovery will take the round's holds back, so any lane may be empty until it is rebuilt. */
void
holds_round_abandoned(Publisher *publisher)
{
	if (publisher->holds->closed_lane_count > 0)
		for_each_topic (topic, publisher)
			for (int i = 0; i < topic->holds.closed_lane_count; i++)
				topic->holds.closed_lanes[i].used_in_pass = AWAITING_MESSAGES;
}

/* Whatever messages a lane awaited have either arrived or are not coming. */
void
holds_note_idle(Publisher *publisher)
{
	if (publisher->holds->closed_lane_count > 0)
		for_each_topic (topic, publisher)
			for (int i = 0; i < topic->holds.closed_lane_count; i++)
				if (topic->holds.closed_lanes[i].used_in_pass == AWAITING_MESSAGES)
					topic->holds.closed_lanes[i].used_in_pass = publisher->holds->pass.number;
}

/*
 * A round costs the broker milliseconds of CPU however little it carries.  At low rates nobody
 * misses that CPU, and latency is what counts; at high rates it is the other way round.  So the
 * space between rounds grows with the cube of the rate, up to a bound.  Nor is there more to
 * save once a round carries so much that its own cost is small beside that of its bytes.
 */
#include "relay/publisher/pace.h"

#include <math.h>

#define FULL_LOAD_PER_SECOND 4000.0
#define FULL_LOAD_SPACING_US 100000.0
#define NON_TRANSACTIONAL_COST 0.125
#define RATE_WINDOW_US 25000.0
#define AMPLE_BYTES (4.0 * 1024 * 1024)
#define FINEST_GRAIN_US 100

int64_t
pace_round(Pace *pace, int64_t messages, int64_t bytes, int64_t now_us)
{
	double elapsed_us = (double) (now_us - pace->last_start_us);

	pace->last_start_us = now_us;
	if (pace->linger_ms >= 0)
		return now_us + (int64_t) pace->linger_ms * 1000;

	/* A burst counts for no more than a high rate would have brought, so it delays nothing. */
	double counted = fmin((double) messages, 2 * FULL_LOAD_PER_SECOND * elapsed_us / 1e6);

	pace->messages_per_second = (pace->messages_per_second * RATE_WINDOW_US + counted * 1e6) /
								(RATE_WINDOW_US + elapsed_us);

	double load = pace->messages_per_second / FULL_LOAD_PER_SECOND;
	double share = load * load * load * (pace->transactional ? 1 : NON_TRANSACTIONAL_COST);
	double spacing_us = FULL_LOAD_SPACING_US * fmin(share, 1);

	if (spacing_us * (double) bytes > elapsed_us * AMPLE_BYTES)
		spacing_us = elapsed_us * AMPLE_BYTES / (double) bytes;
	return now_us + (int64_t) spacing_us;
}

void
commit_times_reset(CommitTimes *times)
{
	times->grain_us = FINEST_GRAIN_US;
	times->count = 0;
}

static void
merge_neighbours(CommitTimes *times)
{
	for (int from = 0, to = 0; from < COMMIT_GROUPS; from += 2, to++)
	{
		times->groups[to] = times->groups[from];
		times->groups[to].messages += times->groups[from + 1].messages;
	}
	times->count = COMMIT_GROUPS / 2;
	times->grain_us =
		(times->groups[times->count - 1].committed_us - times->groups[0].committed_us) /
		times->count;
}

void
commit_times_add(CommitTimes *times, int64_t committed_us)
{
	if (times->count == 0 ||
		committed_us - times->groups[times->count - 1].committed_us > times->grain_us)
	{
		if (times->count == COMMIT_GROUPS)
			merge_neighbours(times);
		times->groups[times->count].committed_us = committed_us;
		times->groups[times->count++].messages = 0;
	}
	times->groups[times->count - 1].messages++;
}

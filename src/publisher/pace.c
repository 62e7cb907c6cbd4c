/*
 * Decides how long to wait between rounds, under linger.ms=auto.
 *
 * A round costs milliseconds of CPU, mostly the broker's, however little it carries.  At low rates
 * that hardly matters, so rounds start at once.  The wait grows with the cube of the message rate,
 * up to a bound that is short on an idle machine and long on a busy one.  It is never longer than
 * it takes to collect AMPLE_BYTES, since a larger round saves nothing more.
 */
#include "publisher/pace.h"

#include <math.h>

#define HIGH_RATE_PER_SECOND 4000.0
#define HIGH_RATE_SPACING_US 100000.0
#define RATE_WINDOW_US 25000.0

#define EASY_MACHINE_LOAD 0.55
#define EASY_BOUND_US 6000.0
#define HEAVY_MACHINE_LOAD 0.72
#define HEAVY_BOUND_US 200000.0
#define BULK_BYTES_PER_SECOND 100e6

#define NON_TRANSACTIONAL_COST 0.125
#define AMPLE_BYTES (4.0 * 1024 * 1024)
#define FINEST_GRAIN_US 100

/* The bound rises exponentially with the load, so a slightly busy machine adds little latency. */
static double
bound_us(double machine_load)
{
	double strain = (machine_load - EASY_MACHINE_LOAD) / (HEAVY_MACHINE_LOAD - EASY_MACHINE_LOAD);

	return EASY_BOUND_US * pow(HEAVY_BOUND_US / EASY_BOUND_US, fmax(0, fmin(strain, 1)));
}

int64_t
pace_round(Pace *pace, int64_t messages, int64_t bytes, double machine_load, int64_t now_us)
{
	double elapsed_us = (double) (now_us - pace->last_start_us);

	pace->last_start_us = now_us;
	if (pace->linger_ms >= 0)
		return now_us + (int64_t) pace->linger_ms * 1000;

	/* Cap what one round adds to the rate, so that a single burst does not delay the next round. */
	double counted = fmin((double) messages, 2 * HIGH_RATE_PER_SECOND * elapsed_us / 1e6);

	pace->messages_per_second = (pace->messages_per_second * RATE_WINDOW_US + counted * 1e6) /
								(RATE_WINDOW_US + elapsed_us);

	/* A bulk load makes the machine busy, but may be over before the average shows that. */
	bool is_bulk = (double) bytes * 1e6 >= BULK_BYTES_PER_SECOND * elapsed_us;
	double longest_us = is_bulk ? HEAVY_BOUND_US : bound_us(machine_load);
	double rate = pace->messages_per_second / HIGH_RATE_PER_SECOND;
	double spacing_us = fmin(HIGH_RATE_SPACING_US * rate * rate * rate, longest_us) *
						(pace->transactional ? 1 : NON_TRANSACTIONAL_COST);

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

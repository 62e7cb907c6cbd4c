/* When rounds start, and how long their messages waited. */
#ifndef PUBLISHER_PACE_H
#define PUBLISHER_PACE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct Pace
{
	int32_t linger_ms; /* negative: by load */
	bool transactional;
	int64_t last_start_us;
	double messages_per_second;
} Pace;

/* Notes a round's start, and returns the earliest time for the next. */
extern int64_t pace_round(Pace *pace, int64_t messages, int64_t bytes, double machine_load,
						  int64_t now_us);

#define COMMIT_GROUPS 64

/* For the latency metric: a round's messages, counted in groups that committed close together. */
typedef struct CommitTimes
{
	int64_t grain_us;
	int count;
	struct
	{
		int64_t committed_us;
		int64_t messages;
	} groups[COMMIT_GROUPS];
} CommitTimes;

extern void commit_times_reset(CommitTimes *times);
extern void commit_times_add(CommitTimes *times, int64_t committed_us);

#endif

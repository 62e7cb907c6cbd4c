/* The order in which scheduled messages leave: by time, then by commit, then by call. */
#ifndef OUTBOX_SCHEDULE_KEY_H
#define OUTBOX_SCHEDULE_KEY_H

typedef struct ScheduleKey
{
	int64 deliver_us; /* since 1970 */
	int64 position;
	int64 ordinal;
} ScheduleKey;

#define START_OF_SCHEDULE ((ScheduleKey){0})
#define END_OF_SCHEDULE ((ScheduleKey){PG_INT64_MAX})

static inline ScheduleKey
earlier_key(ScheduleKey a, ScheduleKey b)
{
	if (a.deliver_us != b.deliver_us)
		return a.deliver_us < b.deliver_us ? a : b;
	if (a.position != b.position)
		return a.position < b.position ? a : b;
	return a.ordinal < b.ordinal ? a : b;
}

#endif

/* Kafka, Avro and the outbox count time from 1970, and PostgreSQL from 2000. */
#ifndef PG_UNIX_TIME_H
#define PG_UNIX_TIME_H

#include "utils/timestamp.h"

#define UNIX_TO_POSTGRES_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define UNIX_TO_POSTGRES_US (UNIX_TO_POSTGRES_DAYS * USECS_PER_DAY)

static inline int64
unix_now_us(void)
{
	return GetCurrentTimestamp() + UNIX_TO_POSTGRES_US;
}

/*
 * Hides a step back of the clock of up to a second.  A longer step is believed: it may be the
 * correction of a jump ahead, and everything after it would keep the wrong time.
 */
static inline int64
steady_time_us(int64 previous_us, int64 now_us)
{
	return now_us < previous_us && previous_us - now_us <= USECS_PER_SEC ? previous_us : now_us;
}

#endif

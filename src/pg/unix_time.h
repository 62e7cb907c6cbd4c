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

#endif

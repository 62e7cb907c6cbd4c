/* Dates and times as Debezium writes them.  Text comes without quotes. */
#ifndef CAPTURE_FORMATS_DEBEZIUM_TIME_H
#define CAPTURE_FORMATS_DEBEZIUM_TIME_H

#include "lib/stringinfo.h"
#include "utils/date.h"
#include "utils/timestamp.h"

/* Since 1970.  The infinities have Debezium's placeholders. */
extern int32 epoch_days(DateADT date);
extern int64 epoch_millis(Timestamp timestamp);

/* These two are false if the result is out of range. */
extern bool epoch_micros(Timestamp timestamp, int64 *micros);
extern bool interval_micros(const Interval *interval, int64 *micros);

/* ISO 8601, with this many digits of a second. */
extern void write_utc_timestamp(StringInfo out, TimestampTz timestamp, int digits);
extern void write_utc_time(StringInfo out, const TimeTzADT *time);
extern void write_iso_interval(StringInfo out, const Interval *interval);

#endif

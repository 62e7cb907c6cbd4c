/* Dates and times as the counts that Avro and Protobuf want. */
#ifndef SERIALIZE_SCHEMA_INSTANTS_H
#define SERIALIZE_SCHEMA_INSTANTS_H

#include "serialize/failure.h"

/* Each takes its own SQL types or ISO 8601 text, and fails on infinity, 24:00 and overflow. */
extern bool as_days_since_1970(const SqlType *type, Datum value, int64 *days, Failure *failure);
extern bool as_micros_of_day(const SqlType *type, Datum value, int64 *micros, Failure *failure);
extern bool as_micros_since_1970(const SqlType *type, Datum value, int64 *micros, Failure *failure);
extern bool as_nanos_since_1970(const SqlType *type, Datum value, int64 *nanos, Failure *failure);

extern bool fail_time_range(const SqlType *type, Datum value, Failure *failure);

/* The years 1 to 9999, which is all that RFC 3339 and Google's Date and Timestamp cover. */
static inline bool
is_four_digit_year(int64 days_since_1970)
{
	return days_since_1970 >= -719162 && days_since_1970 <= 2932896;
}

static inline int64
floor_divide(int64 dividend, int64 divisor)
{
	return dividend / divisor - (dividend % divisor < 0);
}

#endif

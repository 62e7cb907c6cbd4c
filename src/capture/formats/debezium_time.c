/* Dates and times as Debezium writes them. */
#include "postgres.h"

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#include "capture/formats/debezium_time.h"
#include "serialize/buffer.h"

#define DAYS_FROM_1970_TO_2000 (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define USECS_PER_MSEC 1000
#define USECS_PER_MEAN_MONTH INT64CONST(2629800000000)

int32
epoch_days(DateADT date)
{
	if (DATE_NOT_FINITE(date))
		return DATE_IS_NOEND(date) ? 2146033979 : -2147472691;
	return date + DAYS_FROM_1970_TO_2000;
}

int64
epoch_millis(Timestamp timestamp)
{
	/* Debezium sends the JDBC driver's values for the infinities. */
	if (TIMESTAMP_NOT_FINITE(timestamp))
		return TIMESTAMP_IS_NOEND(timestamp) ? INT64CONST(9223372036825200000)
											 : INT64CONST(-9223372036832400000);
	return timestamp / USECS_PER_MSEC - (timestamp % USECS_PER_MSEC < 0) +
		   DAYS_FROM_1970_TO_2000 * (USECS_PER_DAY / USECS_PER_MSEC);
}

bool
epoch_micros(Timestamp timestamp, int64 *micros)
{
	*micros = timestamp;
	return TIMESTAMP_NOT_FINITE(timestamp) ||
		   !pg_add_s64_overflow(timestamp, DAYS_FROM_1970_TO_2000 * USECS_PER_DAY, micros);
}

bool
interval_micros(const Interval *interval, int64 *micros)
{
	int64 months;
	int64 days;

	return !pg_mul_s64_overflow(interval->month, USECS_PER_MEAN_MONTH, &months) &&
		   !pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &days) &&
		   !pg_add_s64_overflow(months, days, micros) &&
		   !pg_add_s64_overflow(*micros, interval->time, micros);
}

/* A character, then a number padded with zeros. */
static void
put_field(StringInfo out, char before, int64 number, int width)
{
	char *next = buffer_room(out, MAXINT8LEN + 2);

	if (before != '\0')
		*next++ = before;
	out->len = (int) (pg_ultostr_zeropad(next, (uint32) number, width) - out->data);
}

static void
put_clock(StringInfo out, char before, int64 time)
{
	put_field(out, before, time / USECS_PER_HOUR, 2);
	put_field(out, ':', time / USECS_PER_MINUTE % MINS_PER_HOUR, 2);
	put_field(out, ':', time / USECS_PER_SEC % SECS_PER_MINUTE, 2);
}

static void
put_shortest_fraction(StringInfo out, int64 micros)
{
	if (micros == 0)
		return;
	put_field(out, '.', micros, MAX_TIMESTAMP_PRECISION);
	while (out->data[out->len - 1] == '0')
		out->len--;
}

void
write_utc_timestamp(StringInfo out, TimestampTz timestamp, int digits)
{
	int year;
	int month;
	int day;

	if (TIMESTAMP_NOT_FINITE(timestamp))
	{
		appendStringInfoString(out, TIMESTAMP_IS_NOEND(timestamp) ? LATE : EARLY);
		return;
	}

	int64 days = timestamp / USECS_PER_DAY - (timestamp % USECS_PER_DAY < 0);
	int64 time = timestamp - days * USECS_PER_DAY;

	j2date((int) days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	if (year < 0 || year > 9999)
		buffer_put_char(out, year < 0 ? '-' : '+');
	put_field(out, '\0', abs(year), 4);
	put_field(out, '-', month, 2);
	put_field(out, '-', day, 2);
	put_clock(out, 'T', time);
	if (digits > 0)
	{
		put_field(out, '.', time % USECS_PER_SEC, MAX_TIMESTAMP_PRECISION);
		out->len -= MAX_TIMESTAMP_PRECISION - digits;
	}
	buffer_put_char(out, 'Z');
}

void
write_utc_time(StringInfo out, const TimeTzADT *time)
{
	int64 utc = time->time + time->zone * USECS_PER_SEC;

	if (utc != USECS_PER_DAY || time->zone != 0)
		utc = (utc + USECS_PER_DAY) % USECS_PER_DAY;
	put_clock(out, '\0', utc);
	put_shortest_fraction(out, utc % USECS_PER_SEC);
	buffer_put_char(out, 'Z');
}

void
write_iso_interval(StringInfo out, const Interval *interval)
{
	int64 seconds = interval->time % USECS_PER_MINUTE;

	appendStringInfo(
		out, "P%dY%dM%dDT" INT64_FORMAT "H%dM%s", interval->month / MONTHS_PER_YEAR,
		interval->month % MONTHS_PER_YEAR, interval->day, interval->time / USECS_PER_HOUR,
		(int) (interval->time / USECS_PER_MINUTE % MINS_PER_HOUR), seconds < 0 ? "-" : "");
	seconds = seconds < 0 ? -seconds : seconds;
	put_field(out, '\0', seconds / USECS_PER_SEC, 1);
	put_shortest_fraction(out, seconds % USECS_PER_SEC);
	buffer_put_char(out, 'S');
}

/*
 * Dates and times as the counts that Avro and Protobuf want.  PostgreSQL's input functions would
 * raise errors and read the session's time zone, so ISO 8601 is parsed here.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "serialize/scalars.h"
#include "serialize/schema/instants.h"
#include "pg/unix_time.h"

static bool
take_character(const char **text, char wanted)
{
	if (**text != wanted)
		return false;
	++*text;
	return true;
}

static bool
take_number(const char **text, int digits, int least, int most, int *number)
{
	for (*number = 0; digits > 0; digits--)
	{
		if (!isdigit((unsigned char) **text))
			return false;
		*number = *number * 10 + (*(*text)++ - '0');
	}
	return *number >= least && *number <= most;
}

static bool
take_date(const char **text, int64 *days)
{
	int year;
	int month;
	int day;

	if (!take_number(text, 4, 1, 9999, &year) || !take_character(text, '-') ||
		!take_number(text, 2, 1, MONTHS_PER_YEAR, &month) || !take_character(text, '-') ||
		!take_number(text, 2, 1, day_tab[isleap(year)][month - 1], &day))
		return false;
	*days = date2j(year, month, day) - UNIX_EPOCH_JDATE;
	return true;
}

/* *nanos is what the text has beyond whole microseconds: 0 to 999. */
static bool
take_time(const char **text, int64 *micros, int64 *nanos)
{
	int hour;
	int minute;
	int second = 0;
	int digit;

	if (!take_number(text, 2, 0, 23, &hour) || !take_character(text, ':') ||
		!take_number(text, 2, 0, 59, &minute) ||
		(take_character(text, ':') && !take_number(text, 2, 0, 59, &second)))
		return false;
	*micros = hour * USECS_PER_HOUR + minute * USECS_PER_MINUTE + second * USECS_PER_SEC;
	*nanos = 0;
	if (take_character(text, '.'))
		for (int64 weight = USECS_PER_SEC * 100; take_number(text, 1, 0, 9, &digit); weight /= 10)
			*nanos += digit * weight;
	*micros += *nanos / 1000;
	*nanos %= 1000;
	return true;
}

/* A timestamp with no zone counts as UTC. */
static bool
take_zone(const char **text, int64 *micros)
{
	int sign = **text == '-' ? -1 : 1;
	int part;

	if (**text == '\0' || take_character(text, 'Z'))
		return true;
	if (!take_character(text, '+') && !take_character(text, '-'))
		return false;
	for (int64 unit = USECS_PER_HOUR; unit >= USECS_PER_SEC; unit /= 60)
	{
		if (!take_number(text, 2, 0, 59, &part))
			return false;
		*micros -= unit * sign * part;
		if (**text == '\0')
			break;
		take_character(text, ':');
	}
	return true;
}

static bool
fail_syntax(const SqlType *type, Datum value, const char *wanted, Failure *failure)
{
	return fail(failure, ERRCODE_INVALID_DATETIME_FORMAT, "\"%s\" is not an ISO 8601 %s",
				shown_value(type, value), wanted);
}

bool
fail_time_range(const SqlType *type, Datum value, Failure *failure)
{
	return fail(failure, ERRCODE_DATETIME_VALUE_OUT_OF_RANGE,
				"\"%s\" is out of range for the schema", shown_value(type, value));
}

bool
as_days_since_1970(const SqlType *type, Datum value, int64 *days, Failure *failure)
{
	if (type->kind == KIND_DATE)
	{
		*days = (int64) DatumGetDateADT(value) + UNIX_TO_POSTGRES_DAYS;
		return !DATE_NOT_FINITE(DatumGetDateADT(value)) || fail_time_range(type, value, failure);
	}

	const char *text = trimmed_text(type, value);

	return (take_date(&text, days) && *text == '\0') || fail_syntax(type, value, "date", failure);
}

bool
as_micros_of_day(const SqlType *type, Datum value, int64 *micros, Failure *failure)
{
	if (type->kind == KIND_TIME)
	{
		*micros = DatumGetTimeADT(value);
		return *micros < USECS_PER_DAY || fail_time_range(type, value, failure);
	}

	const char *text = trimmed_text(type, value);
	int64 nanos;

	return (take_time(&text, micros, &nanos) && *text == '\0') ||
		   fail_syntax(type, value, "time", failure);
}

static bool
as_instant(const SqlType *type, Datum value, int64 *micros, int64 *nanos, Failure *failure)
{
	*nanos = 0;
	if (type->kind == KIND_TIMESTAMP || type->kind == KIND_TIMESTAMPTZ)
		return (!TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)) &&
				!pg_add_s64_overflow(DatumGetTimestamp(value), UNIX_TO_POSTGRES_US, micros)) ||
			   fail_time_range(type, value, failure);

	const char *text = trimmed_text(type, value);
	int64 days;

	if (!take_date(&text, &days) || !(take_character(&text, 'T') || take_character(&text, ' ')) ||
		!take_time(&text, micros, nanos) || !take_zone(&text, micros) || *text != '\0')
		return fail_syntax(type, value, "timestamp", failure);
	*micros += days * USECS_PER_DAY;
	return true;
}

bool
as_micros_since_1970(const SqlType *type, Datum value, int64 *micros, Failure *failure)
{
	int64 nanos;

	return as_instant(type, value, micros, &nanos, failure);
}

bool
as_nanos_since_1970(const SqlType *type, Datum value, int64 *nanos, Failure *failure)
{
	int64 micros = 0;
	int64 rest;

	if (!as_instant(type, value, &micros, &rest, failure))
		return false;

	/* The earliest instants fit although their whole microseconds, taken alone, would not. */
	int carry = micros < 0;

	return (!pg_mul_s64_overflow(micros + carry, 1000, nanos) &&
			!pg_add_s64_overflow(*nanos, rest - carry * INT64CONST(1000), nanos)) ||
		   fail_time_range(type, value, failure);
}

/* A value of any SQL type as the number, truth value or UUID that a format asks for. */
#include "postgres.h"

#include <math.h>

#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/float.h"

#include "base/host.h"
#include "serialize/scalars.h"
#include "serialize/text.h"

char *
trimmed_text(const SqlType *type, Datum value)
{
	StringInfoData text;

	initStringInfo(&text);
	write_text(&text, type, value);
	while (text.len > 0 && scanner_isspace(text.data[text.len - 1]))
		text.len--;
	text.data[text.len] = '\0';

	/* A zero byte from a JSON string must not hide what follows it. */
	for (char *zero = text.data; (zero += strlen(zero)) < text.data + text.len;)
		*zero = '?';
	while (scanner_isspace(*text.data))
		text.data++;
	return text.data;
}

static bool
fail_as(const SqlType *type, Datum value, const char *wanted, Failure *failure)
{
	return fail(failure, ERRCODE_INVALID_TEXT_REPRESENTATION, "\"%s\" is not %s",
				shown_value(type, value), wanted);
}

static bool
fail_range(const SqlType *type, Datum value, int bits, const char *wanted, Failure *failure)
{
	return fail(failure, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "%s is out of range for a %d-bit %s",
				shown_value(type, value), bits, wanted);
}

static bool
parse_integer(const SqlType *type, Datum value, int bits, int64 *result, Failure *failure)
{
	char *text = trimmed_text(type, value);
	char *end;

	errno = 0;
	*result = strtoi64(text, &end, 10);
	if (errno == ERANGE)
		return fail_range(type, value, bits, "integer", failure);
	if (end > text && *end == '.')
		end += 1 + strspn(end + 1, "0");
	return (end > text && *end == '\0') || fail_as(type, value, "an integer", failure);
}

bool
as_integer(const SqlType *type, Datum value, int bits, int64 *result, Failure *failure)
{
	double real;

	host_assert(bits == 16 || bits == 32 || bits == 64);
	switch (type->kind)
	{
		case KIND_INT2:
			*result = DatumGetInt16(value);
			break;
		case KIND_INT4:
			*result = DatumGetInt32(value);
			break;
		case KIND_INT8:
			*result = DatumGetInt64(value);
			break;
		case KIND_FLOAT4:
		case KIND_FLOAT8:
			real = type->kind == KIND_FLOAT4 ? DatumGetFloat4(value) : DatumGetFloat8(value);
			if (real != rint(real))
				return fail_as(type, value, "an integer", failure);
			if (!FLOAT8_FITS_IN_INT64(real))
				return fail_range(type, value, bits, "integer", failure);
			*result = (int64) real;
			break;
		default:
			if (!parse_integer(type, value, bits, result, failure))
				return false;
	}

	/* The value fits if all the bits above its sign bit are copies of that bit. */
	int64 above = *result >> (bits - 1);

	return above == 0 || above == -1 || fail_range(type, value, bits, "integer", failure);
}

/* Text is parsed straight into a float, since rounding it to a double first can change a bit. */
static bool
as_real(const SqlType *type, Datum value, int bits, double *result, Failure *failure)
{
	bool out_of_range;

	if (type->kind == KIND_FLOAT4 || type->kind == KIND_FLOAT8)
	{
		double exact = type->kind == KIND_FLOAT4 ? DatumGetFloat4(value) : DatumGetFloat8(value);

		*result = bits == 32 ? (float) exact : exact;
		out_of_range = *result != exact;
	}
	else
	{
		char *text = trimmed_text(type, value);
		char *end;

		errno = 0;
		*result = bits == 32 ? strtof(text, &end) : strtod(text, &end);
		out_of_range = errno == ERANGE;
		if (end == text || *end != '\0')
			return fail_as(type, value, "a number", failure);
	}
	if (out_of_range && (*result == 0 || isinf(*result)))
		return fail_range(type, value, bits, "float", failure);

	/* NaN has many bit patterns, and Java always writes this one. */
	if (isnan(*result))
		*result = get_float8_nan();
	return true;
}

bool
as_ieee754(const SqlType *type, Datum value, int bits, uint64 *result, Failure *failure)
{
	double wide = 0;
	uint32 narrow_bits;

	host_assert(bits == 32 || bits == 64);
	if (!as_real(type, value, bits, &wide, failure))
		return false;

	float narrow = (float) wide;

	memcpy(&narrow_bits, &narrow, sizeof(narrow));
	memcpy(result, &wide, sizeof(wide));
	if (bits == 32)
		*result = narrow_bits;
	return true;
}

bool
as_boolean(const SqlType *type, Datum value, bool *result, Failure *failure)
{
	if (type->kind != KIND_BOOL)
		return parse_bool(trimmed_text(type, value), result) ||
			   fail_as(type, value, "a boolean", failure);
	*result = DatumGetBool(value);
	return true;
}

/* uuid_in() would raise an error for bad text, and so fail the write to a captured table. */
bool
as_uuid(const SqlType *type, Datum value, pg_uuid_t *result, Failure *failure)
{
	char digits[2 * UUID_LEN];
	size_t count = 0;

	if (type->kind == KIND_UUID)
	{
		*result = *DatumGetUUIDP(value);
		return true;
	}
	for (const char *c = trimmed_text(type, value); *c != '\0'; c++)
	{
		if (isxdigit((unsigned char) *c) && count < sizeof(digits))
			digits[count++] = *c;
		else if (strchr("-{}", *c) == NULL)
			return fail_as(type, value, "a UUID", failure);
	}
	if (count < sizeof(digits))
		return fail_as(type, value, "a UUID", failure);
	hex_decode(digits, count, (char *) result->data);
	return true;
}

/* A numeric as Java's BigDecimal holds it: an integer of any size, and a scale. */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "serialize/decimal.h"

#define DIGITS_PER_LIMB 9

bool
decimal_of_numeric(Numeric value, Decimal *decimal)
{
	if (numeric_is_nan(value) || numeric_is_inf(value))
		return false;

	char *text = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value)));
	bool negative = text[0] == '-';
	char *digits = text + negative;
	int count = (int) strcspn(digits, ".");
	int scale = digits[count] == '.' ? (int) strlen(digits + count + 1) : 0;

	memmove(digits + count, digits + count + 1, scale);
	while (scale > 0 && digits[count + scale - 1] == '0')
		scale--;
	*decimal = (Decimal){negative, digits, count + scale, scale};
	return true;
}

Bytes
decimal_unscaled(Decimal decimal, int scale)
{
	int total = decimal.count + scale - decimal.scale;
	int limb_count = total / DIGITS_PER_LIMB + 2;
	uint32 *limbs = palloc0(limb_count * sizeof(uint32));
	int first = limb_count;

	for (int done = 0; done < total;)
	{
		uint64 factor = 1;
		uint64 carry = 0;

		CHECK_FOR_INTERRUPTS();
		for (int end = Min(done + DIGITS_PER_LIMB, total); done < end; done++, factor *= 10)
			carry = carry * 10 + (done < decimal.count ? decimal.digits[done] - '0' : 0);
		first--;
		for (int i = limb_count - 1; i >= first; i--, carry >>= 32)
		{
			carry += limbs[i] * factor;
			limbs[i] = (uint32) carry;
		}
	}

	bool adding_one = true;

	for (int i = limb_count - 1; i >= 0; i--)
	{
		uint32 limb = decimal.negative ? ~limbs[i] + adding_one : limbs[i];

		adding_one &= limb == 0;
		limbs[i] = pg_hton32(limb);
	}

	const int8 *bytes = (const int8 *) limbs;
	int len = limb_count * (int) sizeof(uint32);

	for (; len > 1 && bytes[0] == (bytes[1] < 0 ? -1 : 0); len--)
		bytes++;
	return (Bytes){(const char *) bytes, len};
}

/* A numeric as Java's BigDecimal holds it: an integer of any size, and a scale. */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "base/host.h"
#include "serialize/decimal.h"

#define DIGITS_PER_LIMB 9

bool
decimal_of_text(char *text, Decimal *decimal)
{
	static const char numerals[] = "0123456789";
	char *start = text + (text[0] == '-' || text[0] == '+');
	char *digits = start + strspn(start, "0");
	int count = (int) strspn(digits, numerals);
	char *fraction = digits + count + (digits[count] == '.');
	int scale = (int) strspn(fraction, numerals);

	if (fraction[scale] != '\0' || (digits + count == start && scale == 0))
		return false;
	while (scale > 0 && fraction[scale - 1] == '0')
		scale--;
	memmove(digits + count, fraction, scale);
	*decimal = (Decimal){text[0] == '-', digits, count + scale, scale};
	return true;
}

bool
decimal_of_numeric(Numeric value, Decimal *decimal)
{
	return decimal_of_text(
		DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value))), decimal);
}

Bytes
decimal_unscaled(Decimal decimal, int scale)
{
	int total = decimal.count + scale - decimal.scale;
	int limb_count = total / DIGITS_PER_LIMB + 2;
	uint32 *limbs = palloc0(limb_count * sizeof(uint32));
	int first = limb_count;

	host_assert(scale >= decimal.scale);

	/* Convert to base 2^32: multiply what there is by 10^9, and add the next nine digits. */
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

	/* Negate by inverting the bits and adding one. */
	bool adding_one = true;

	for (int i = limb_count - 1; i >= 0; i--)
	{
		uint32 limb = decimal.negative ? ~limbs[i] + adding_one : limbs[i];

		adding_one &= limb == 0;
		limbs[i] = pg_hton32(limb);
	}

	const int8 *bytes = (const int8 *) limbs;
	int len = limb_count * (int) sizeof(uint32);

	/* Drop leading bytes that only repeat the sign. */
	for (; len > 1 && bytes[0] == (bytes[1] < 0 ? -1 : 0); len--)
		bytes++;
	return (Bytes){(const char *) bytes, len};
}

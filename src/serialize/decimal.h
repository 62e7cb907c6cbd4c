/* A numeric as Java's BigDecimal holds it: an integer of any size, and a scale. */
#ifndef SERIALIZE_DECIMAL_H
#define SERIALIZE_DECIMAL_H

#include "utils/numeric.h"

#include "base/bytes.h"

typedef struct Decimal
{
	bool negative;
	const char *digits; /* without the point, and without zeros in front of the whole part */
	int count;
	int scale; /* how many of the digits follow the point; trailing zeros are left out */
} Decimal;

/* Accepts digits with an optional sign and point.  The result is built in place, in the text. */
extern bool decimal_of_text(char *text, Decimal *decimal);

/* Returns false for NaN and the infinities. */
extern bool decimal_of_numeric(Numeric value, Decimal *decimal);

/* The value times 10^scale, as BigInteger.toByteArray() gives it: big-endian two's complement. */
extern Bytes decimal_unscaled(Decimal decimal, int scale);

#endif

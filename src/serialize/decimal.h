/* A numeric as Java's BigDecimal holds it: an integer of any size, and a scale. */
#ifndef SERIALIZE_DECIMAL_H
#define SERIALIZE_DECIMAL_H

#include "utils/numeric.h"

#include "base/bytes.h"

typedef struct Decimal
{
	bool negative;
	const char *digits; /* without the point; no zero leads the whole part */
	int count;
	int scale; /* the least that keeps the value exact, and never below 0 */
} Decimal;

/* False unless it is digits, with perhaps a sign and a point.  Overwrites the text. */
extern bool decimal_of_text(char *text, Decimal *decimal);

/* False for NaN and the infinities.  These two allocate in the current memory context. */
extern bool decimal_of_numeric(Numeric value, Decimal *decimal);

/* The value times 10^scale in the fewest big-endian two's complement bytes; scale >= its own. */
extern Bytes decimal_unscaled(Decimal decimal, int scale);

#endif

/* A value of any SQL type as the number, truth value or UUID that a format asks for. */
#ifndef SERIALIZE_SCALARS_H
#define SERIALIZE_SCALARS_H

#include "utils/uuid.h"

#include "serialize/failure.h"

/* Text is parsed.  Overflow or a lost fraction is a failure; only as_ieee754() may round. */
extern bool as_integer(const SqlType *type, Datum value, int bits, int64 *result, Failure *failure);
extern bool as_ieee754(const SqlType *type, Datum value, int bits, uint64 *result,
					   Failure *failure);
extern bool as_boolean(const SqlType *type, Datum value, bool *result, Failure *failure);
extern bool as_uuid(const SqlType *type, Datum value, pg_uuid_t *result, Failure *failure);

/* The value's text with no space around it. */
extern char *trimmed_text(const SqlType *type, Datum value);

#endif

/* Why a value cannot be encoded.  kafka_send raises it; a captured row is held with it instead. */
#ifndef SERIALIZE_FAILURE_H
#define SERIALIZE_FAILURE_H

#include "serialize/types.h"

typedef struct Failure
{
	int sqlstate;
	const char *reason;
	const char *field; /* the path to the value inside a row, or NULL */
} Failure;

/* All return false, so that an encoder can end with "return fail(...)". */
extern bool fail(Failure *failure, int sqlstate, const char *format, ...) pg_attribute_printf(3, 4);
extern bool fail_in_field(Failure *failure, const char *name);
extern bool fail_to_convert(Failure *failure);
extern bool fail_dimensions(Failure *failure, int ndim);

/*
 * Runs work that holds no lock or pin.  An error for nesting or size becomes a failure, because the
 * relay must not stop at one message.
 */
typedef bool (*FallibleWork)(void *argument, Failure *failure);
extern bool run_within_limits(FallibleWork work, void *argument, Failure *failure);

/* A text or value, cut to a length that suits an error message. */
extern char *shown_text(Bytes text);
extern char *shown_value(const SqlType *type, Datum value);

#endif

/* Between datums and the C types that the rest of the code works with. */
#ifndef PG_DATUM_H
#define PG_DATUM_H

#include "nodes/pg_list.h"
#include "utils/builtins.h"

#include "base/bytes.h"
#include "pg/compat.h"

/* The contents of a varlena, copied only if it is compressed or out of line. */
static inline Bytes
bytes_of_varlena(Datum datum)
{
	struct varlena *value = (struct varlena *) DatumGetPointer(datum);

	if (unlikely(VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value)))
		value = pg_detoast_datum_packed(value);
	return (Bytes){VARDATA_ANY(value), (int32) VARSIZE_ANY_EXHDR(value)};
}

static inline Datum
varlena_of_bytes(Bytes bytes)
{
	return PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.len));
}

/* For text that comes from a broker, or may be cut inside a character: bad bytes become "?". */
extern Datum foreign_text_datum(const char *string);

/* Between a text[] and a list of C strings.  Null elements are skipped. */
extern List *strings_of_array(Datum array);
extern Datum array_of_strings(List *strings);

/* The position of a string in such a list, or -1. */
extern int string_position(List *strings, const char *wanted);
extern bool same_strings(List *a, List *b);

/* Whether two strings are equal, or both NULL. */
extern bool same_string(const char *a, const char *b);

/* What follows the last dot: a Java class without its package, for example.
 */
extern const char *unqualified_name(const char *name);

#endif

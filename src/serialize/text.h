/*
 * SQL values as text and as JSON, the same whatever DateStyle, TimeZone and their like say.
 *
 * The writers append in the database's encoding, write no final NUL, and may leave garbage in the
 * current memory context.  Values must not be null.
 */
#ifndef SERIALIZE_TEXT_H
#define SERIALIZE_TEXT_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

#include "serialize/types.h"

/*
 * Writes a scalar as psql shows it under default settings in UTC, except that a boolean is "true"
 * or "false".  Rows and arrays are written as JSON.
 */
extern void write_text(StringInfo out, const SqlType *type, Datum value);

/* As to_json() writes it by default in UTC. */
extern void write_json(StringInfo out, const SqlType *type, Datum value);

/* An object of the shape's columns.  values and nulls are indexed by RowColumn.index. */
extern void write_json_row(StringInfo out, const RowShape *shape, const Datum *values,
						   const bool *nulls);

extern void write_jsonb(StringInfo out, JsonbContainer *container);
extern void write_jsonb_value(StringInfo out, const JsonbValue *value);
extern void write_json_string(StringInfo out, Bytes string);
extern void write_integer(StringInfo out, int64 value);

/* Calls an output function as if the session had the default styles and were in UTC. */
extern Datum call_in_fixed_style(FmgrInfo *function, Datum value);

#endif

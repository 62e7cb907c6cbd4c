/* Reading JSON where bad input must not abort the transaction. */
#ifndef PG_PARSE_JSON_H
#define PG_PARSE_JSON_H

#include "utils/jsonb.h"

#include "base/bytes.h"

/*
 * Parses text in the database's encoding.  If it is not JSON, or is nested too deeply, this returns
 * the SQLSTATE with a JSON null as the result, and nothing of the text reaches an error or the log.
 * It needs no transaction.
 */
extern int parse_json_or_sqlstate(Bytes text, JsonbValue *result);

static inline bool
try_parse_json(Bytes text, JsonbValue *result)
{
	return parse_json_or_sqlstate(text, result) == ERRCODE_SUCCESSFUL_COMPLETION;
}

/* The document as a value.  A scalar comes out bare, without the array that jsonb wraps it in. */
extern JsonbValue jsonb_root(Jsonb *jsonb);

extern bool json_is_object(const JsonbValue *value);
extern bool json_is_array(const JsonbValue *value);

/* NULL unless the value is an object with such a member. */
extern JsonbValue *json_member(const JsonbValue *object, const char *name);
extern char *json_string_member(const JsonbValue *object, const char *name);

/* -1 unless there is such a member, and it is a whole number from 0 to 2^31 - 1. */
extern int32 json_count_member(const JsonbValue *object, const char *name);

#endif

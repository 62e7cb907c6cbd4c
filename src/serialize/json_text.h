/* JSON text that other programs accept, and PostgreSQL's jsonb does not. */
#ifndef SERIALIZE_JSON_TEXT_H
#define SERIALIZE_JSON_TEXT_H

#include "pg/parse_json.h"
#include "serialize/failure.h"

/* Like try_parse_json(), but \u0000 is allowed, and puts a zero byte into its string. */
extern bool parse_json_with_zeros(Bytes text, JsonbValue *result, Failure *failure);

/* A copy in which each C or C++ comment is one space.  Java's Avro library allows them. */
extern char *without_json_comments(const char *text);

/* Whether the first character after any white space is "{". */
extern bool starts_json_object(Bytes text);

#endif

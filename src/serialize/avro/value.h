/* SQL values and the parts of a JSON document, seen alike by the Avro writer. */
#ifndef SERIALIZE_AVRO_VALUE_H
#define SERIALIZE_AVRO_VALUE_H

#include "serialize/avro/avro.h"

typedef struct AvroValue
{
	const SqlType *type; /* NULL for null */
	Datum datum;
	JsonbContainer *container; /* instead of the datum, for a JSON object or array */
	bool is_json;			   /* from a JSON document, where a number does not count as a string */
} AvroValue;

extern AvroValue avro_value_of_json(const JsonbValue *json);
extern AvroValue avro_value_of_json_text(JsonbContainer *container);
extern AvroValue avro_value_of_default(const AvroMember *field);
extern const char *avro_value_shown(const AvroValue *value);

/* From 0, for a value that the type cannot take, to AVRO_BEST_FIT.  Not for a union. */
extern int avro_fit(const AvroType *avro, const AvroValue *value);

/* Parses a json, jsonb or text value as a JSON document, unless the schema takes only a string. */
extern bool avro_open_document(const AvroType *avro, AvroValue *value, Failure *failure);

/* These two call each other.  The second takes no union, and a value whose fit is above 0. */
extern bool avro_write_value(StringInfo out, AvroType *avro, AvroValue value, Failure *failure);
extern bool avro_write_fitting(StringInfo out, AvroType *avro, AvroValue value, Failure *failure);

/* Matching names: match.c */

/* The field that a column or JSON key of this name fills, or -1. */
extern int avro_find_field(const AvroType *record, Bytes name);

/* Sets the fields' columns.  Returns a column that has no field, or NULL. */
extern const RowColumn *avro_map_columns(AvroType *record, const RowShape *shape);

/* The branch that an object of the form {"branch": value} names, or -1.  Gives that value. */
extern int avro_tagged_branch(const AvroType *avro, const AvroValue *object, AvroValue *inner);

/*
 * What to add to the fit of a named branch, from 0 to AVRO_BEST_MATCH, for having the name of the
 * value's SQL type, and for having exactly the value's fields.  type_name may be NULL.
 */
#define AVRO_BEST_MATCH 3
extern int avro_branch_match(AvroType *branch, const AvroValue *value, const char *type_name);

#endif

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
extern AvroValue avro_value_of_default(const AvroMember *field);
extern const char *avro_value_shown(const AvroValue *value);

/* From 0, for a value that the type cannot take, to AVRO_BEST_FIT.  Not for a union. */
extern int avro_fit(const AvroType *avro, const AvroValue *value);

/* Parses a json, jsonb or text value as a JSON document, unless the schema takes only a string. */
extern bool avro_open_document(const AvroType *avro, AvroValue *value, Failure *failure);

#endif

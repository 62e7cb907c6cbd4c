/* JSON, described by a JSON Schema. */
#ifndef SERIALIZE_SCHEMA_JSON_SCHEMA_H
#define SERIALIZE_SCHEMA_JSON_SCHEMA_H

#include "serialize/failure.h"
#include "serialize/schema/derive.h"

extern void json_schema_derive(Derivation *derivation);

/* Fails on the values that a derived schema does not allow: NaN, and dates that RFC 3339 lacks. */
extern bool json_schema_write_derived(StringInfo out, const SqlType *type, Datum value,
									  Failure *failure);

/* The little that is read of a given schema.  Values are not validated by it. */
typedef struct JsonSchema
{
	const char *title;
	bool takes_json_text;	   /* its type is not "string", so text must hold JSON */
	const char *only_property; /* if it describes an object with just one */
} JsonSchema;

extern bool json_schema_read(const char *definition, JsonSchema *schema, Failure *failure);

/* A key that is a scalar may fill an object of one property. */
extern bool json_schema_write(StringInfo out, const JsonSchema *schema, const TypedValue *value,
							  bool is_key, Failure *failure);

#endif

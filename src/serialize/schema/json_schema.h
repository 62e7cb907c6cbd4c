/* JSON, described by a JSON Schema. */
#ifndef SERIALIZE_SCHEMA_JSON_SCHEMA_H
#define SERIALIZE_SCHEMA_JSON_SCHEMA_H

#include "serialize/failure.h"
#include "serialize/schema/derive.h"

extern void json_schema_derive(Derivation *derivation);

/* Sets the record's name from the title.  Text must hold JSON unless the type is "string". */
extern bool json_schema_read(Schema *schema, bool *takes_json_text, Failure *failure);

extern bool json_schema_write(StringInfo out, bool takes_json_text, const SqlType *type,
							  Datum value, Failure *failure);

#endif

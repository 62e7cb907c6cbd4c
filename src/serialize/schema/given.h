/* Encoding by a schema that is not derived: one from a setting, or from the registry. */
#ifndef SERIALIZE_SCHEMA_GIVEN_H
#define SERIALIZE_SCHEMA_GIVEN_H

#include "serialize/avro/avro.h"
#include "serialize/schema/json_schema.h"

typedef struct GivenSchema
{
	SerializerKind format;
	const char *record_name; /* NULL if it has none */
	AvroType *avro;
	JsonSchema json;
	List *messages; /* the names of a .proto file's messages */
} GivenSchema;

/* Allocates in the current memory context.  The options matter only to Avro. */
extern bool given_schema_read(GivenSchema *given, SerializerKind format, const char *definition,
							  AvroOptions options, Failure *failure);

/* Appends all that follows the schema's id in a message. */
extern bool given_schema_write(StringInfo out, const GivenSchema *given, const TypedValue *value,
							   bool is_key, Failure *failure);

/*
 * A sender cannot wait for the registry.  So where the schema has to come from there, the sender
 * stores the value in a form that needs no schema, and the relay encodes that.
 */
extern bool choose_stored_form(SerializerKind format, const TypedValue *value, StoredForm *form,
							   Failure *failure);
extern bool write_stored_form(StringInfo out, StoredForm form, const TypedValue *value,
							  Failure *failure);

/* Takes the sender's row of kproducer.schemas, and bytes from write_stored_form(). */
extern bool given_schema_write_stored(StringInfo out, const GivenSchema *given,
									  const Schema *stored, Bytes bytes, bool is_key,
									  Failure *failure);

/* Schema references, as the registry writes them and as value.schema.references takes them. */
typedef struct SchemaReference
{
	const char *subject;
	int32 version; /* -1 for the latest */
} SchemaReference;

#define MAX_SCHEMA_REFERENCES 200

/* Appends to *references those that it lacks.  False if the JSON is not a list of references. */
extern bool read_schema_references(const JsonbValue *json, List **references);

#endif

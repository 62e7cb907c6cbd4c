/* A topic's keys or values in a registry format, by a given schema or by those derived for them. */
#ifndef SERIALIZE_SCHEMA_ENCODER_H
#define SERIALIZE_SCHEMA_ENCODER_H

#include "settings/settings.h"
#include "serialize/failure.h"

typedef struct SchemaEncoder SchemaEncoder;

/* Keeps what it learns in the current memory context. */
extern SchemaEncoder *schema_encoder_create(SerializerKind format, const Settings *settings,
											Bytes topic, bool is_key);

/* Gives all that follows the schema's id, and stores the schema.  The value must not be null. */
extern bool schema_encode(SchemaEncoder *encoder, const TypedValue *value, Bytes *body,
						  int64 *fingerprint, Failure *failure);

/* Why the text will not do as key.schema or value.schema, or NULL. */
extern const char *given_schema_problem(SerializerKind format, const char *definition);

#endif

/* A topic's keys or values in a registry format, by a given schema or by those derived for them. */
#ifndef SERIALIZE_SCHEMA_ENCODER_H
#define SERIALIZE_SCHEMA_ENCODER_H

#include "settings/settings.h"
#include "serialize/failure.h"

typedef struct SchemaEncoder SchemaEncoder;

/* The encoder caches schemas in the memory context that is current now. */
extern SchemaEncoder *schema_encoder_create(const Settings *settings, Bytes topic, bool is_key);

/*
 * Encodes a value that is not null, and stores its schema.  The relay later looks the schema up by
 * the fingerprint, and puts the registry's id in front of the body.
 */
extern bool schema_encode(SchemaEncoder *encoder, const TypedValue *value, Bytes *body,
						  int64 *fingerprint, Failure *failure);

#endif

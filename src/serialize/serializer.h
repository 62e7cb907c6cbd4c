/* What key.serializer and value.serializer do. */
#ifndef SERIALIZE_SERIALIZER_H
#define SERIALIZE_SERIALIZER_H

#include "catalog/pg_type.h"

#include "settings/settings.h"
#include "serialize/charset.h"

typedef struct Serializer
{
	SerializerKind kind;
	bool keeps_text;		/* text needs no work: the serializer is auto, and the database UTF-8 */
	const Charset *charset; /* NULL for UTF-8 */
	struct SchemaEncoder *registry; /* for a registry format */
} Serializer;

static inline bool
is_registry_format(SerializerKind kind)
{
	return kind == SERIALIZER_AVRO || kind == SERIALIZER_PROTOBUF || kind == SERIALIZER_JSON_SCHEMA;
}

/* The serializer caches schemas in the memory context that is current now. */
extern Serializer serializer_create(const Settings *settings, Bytes topic, bool is_key);

extern bool serialize_non_null(const Serializer *serializer, const TypedValue *value, Bytes *result,
							   int64 *schema, Failure *failure);

/*
 * The result points into the value or the current memory context.  Only a registry format sets
 * *schema.  Runs no user's code: for SERIALIZER_FUNCTION, pass what the function returned.
 */
static inline bool
serialize(const Serializer *serializer, const TypedValue *value, Bytes *result, int64 *schema,
		  Failure *failure)
{
	if (value->isnull)
		*result = NULL_BYTES;
	else if (serializer->keeps_text && (value->type == TEXTOID || value->type == BYTEAOID))
		*result = bytes_of_varlena(value->datum);
	else
		return serialize_non_null(serializer, value, result, schema, failure);
	return true;
}

extern bool serialize_auto(const TypedValue *value, Bytes *result, Failure *failure);

/* The reverse of serialize_auto().  Raises an error if the bytes do not suit the value's type. */
extern void deserialize_auto(TypedValue *value, Bytes bytes);

#endif

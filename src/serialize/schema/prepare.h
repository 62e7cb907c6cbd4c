/* Choosing the schema for a SQL type on a topic.  Only encoder.c uses this. */
#ifndef SERIALIZE_SCHEMA_PREPARE_H
#define SERIALIZE_SCHEMA_PREPARE_H

#include "serialize/schema/encoder.h"
#include "serialize/schema/given.h"
#include "serialize/schema/options.h"
#include "serialize/schema/protobuf.h"

/* All that a derived schema depends on, of a value. */
typedef struct ValueType
{
	const SqlType *type;
	int32 typmod;
	Oid table;
	const char *key_column;
} ValueType;

/* A schema, parsed so that values can be encoded by it. */
typedef struct PreparedSchema
{
	MemoryContext memory;
	ValueType for_type;
	Derivation derivation;
	Schema schema;
	GivenSchema given; /* a derived Avro schema is used like a given one */
	ProtobufMessage *protobuf;
	TupleDesc key_row; /* if a key of one column is sent as a row */
} PreparedSchema;

struct SchemaEncoder
{
	MemoryContext memory;
	SchemaOptions options;
	const char *topic;
	bool is_key;
	bool in_milliseconds;
	bool relay_encodes;
	bool values_are_derived;
	List *cache; /* PreparedSchemas, newest first */
};

/* Fills in all but memory and for_type, in the current memory context. */
extern bool prepare_schema(const SchemaEncoder *encoder, PreparedSchema *prepared,
						   const TypedValue *value, Failure *failure);

#endif

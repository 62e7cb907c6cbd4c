/* Protobuf schemas and encoding, for SQL types. */
#ifndef SERIALIZE_SCHEMA_PROTOBUF_H
#define SERIALIZE_SCHEMA_PROTOBUF_H

#include "serialize/failure.h"
#include "serialize/schema/derive.h"

typedef struct ProtobufField
{
	int number;
	struct ProtobufMessage *message; /* for a row, or an array of rows */
} ProtobufField;

/* A field for each column of a row; or for any other value, just one. */
typedef struct ProtobufMessage
{
	const DerivedRow *row;
	const char *name;
	ProtobufField fields[FLEXIBLE_ARRAY_MEMBER];
} ProtobufMessage;

extern ProtobufMessage *protobuf_derive(Derivation *derivation);

/* The full names of a .proto file's top-level messages, in order; NIL if it has no whole one. */
extern List *protobuf_message_names(const char *definition);

/*
 * Numbers the fields of one message, so that each column keeps the number that it has in the
 * history.  Returns the numbers of columns that are gone.
 */
extern List *protobuf_number_fields(FieldNumber *fields, int count, List *history);

extern bool protobuf_write(StringInfo out, const ProtobufMessage *message, const SqlType *type,
						   Datum value, Failure *failure);

#endif

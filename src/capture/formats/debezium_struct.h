/* A key or a row as one of Kafka Connect's structs. */
#ifndef CAPTURE_FORMATS_DEBEZIUM_STRUCT_H
#define CAPTURE_FORMATS_DEBEZIUM_STRUCT_H

#include "capture/formats/debezium_types.h"
#include "capture/format.h"

typedef struct Field
{
	const RowColumn *column;
	const DebeziumType *type;
	bool required;
	const char *placeholder; /* JSON for `before` if the replica identity lacks it, or else NULL */
} Field;

typedef struct Struct
{
	int count;
	Field *fields;
	const char *schema_fields; /* the inside of the schema's array */
} Struct;

extern Struct key_struct(const CapturedTable *table);
extern Struct row_struct(const CapturedTable *table, Relation relation);

/* Whether `before` is the whole row, on updates too. */
extern bool has_full_identity(const CapturedTable *table, Relation relation);

/* A value that does not fit its encoding is null in `before`, and elsewhere holds the request. */
extern void write_struct(StringInfo out, const Struct *layout, const Image *row, bool is_before,
						 SendRequest *request);

#endif

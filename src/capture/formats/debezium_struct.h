/* A key or a row as one of Kafka Connect's structs. */
#ifndef CAPTURE_FORMATS_DEBEZIUM_STRUCT_H
#define CAPTURE_FORMATS_DEBEZIUM_STRUCT_H

#include "capture/format.h"
#include "capture/formats/debezium_types.h"

typedef struct Field
{
	const RowColumn *column;
	const DebeziumType *type;
	Bytes label; /* "name": */
	bool required;
	bool refuses_null_elements;
	const char *default_json; /* or NULL */
	const char *null_json;	  /* what is written for NULL */
	const char *placeholder;  /* JSON for `before` if the replica identity lacks it, or else NULL */
} Field;

typedef struct Struct
{
	int count;
	Field *fields;
	const char *schema; /* without its closing brace */
} Struct;

/* The name of a schema, given what follows the table's name. */
extern char *schema_name(const Definition *definition, const char *suffix);

/* What is no valid name in Avro, with "_" for each character that is wrong. */
extern char *avro_name(const char *name, bool has_namespace);

/* The schema that the key would have if it were defined now. */
extern char *derive_key_schema(const Definition *definition, Relation relation);

extern Struct key_struct(const CapturedTable *table);
extern Struct row_struct(const CapturedTable *table, Relation relation);

/* Whether `before` is the whole row, on updates too. */
extern bool has_full_identity(const CapturedTable *table, Relation relation);

/* The columns of a REPLICA IDENTITY USING INDEX, or NULL. */
extern RowShape *identity_columns(const CapturedTable *table, Relation relation);

/* A value that does not fit its encoding is null in `before`, and elsewhere holds the request. */
extern void write_struct(StringInfo out, const Struct *layout, const Image *row, bool is_before,
						 SendRequest *request);

extern char *json_quoted(const char *string);

#endif

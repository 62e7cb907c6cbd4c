/* What the three formats share when they derive a schema from a SQL type. */
#ifndef SERIALIZE_SCHEMA_DERIVE_H
#define SERIALIZE_SCHEMA_DERIVE_H

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"

#include "serialize/schema/schema.h"
#include "serialize/types.h"

/* A row type that a derived schema describes. */
typedef struct DerivedRow
{
	Oid type;
	int32 typmod;
	uint64 serial; /* of its shape when the schema was derived */
	char *name;	   /* in full, and unique within the schema */
} DerivedRow;

typedef struct Derivation
{
	const SqlType *type;
	int32 typmod;
	Oid table;				  /* if the value is a captured row */
	const char *default_name; /* topic.Key or topic.Value, for a value with no named row type */

	List *rows; /* DerivedRows, each before those inside it */
	Schema *schema;
} Derivation;

/* A column of type "record" may hold different columns in each row, so it is sent as JSON text. */
static inline bool
has_known_columns(const SqlType *type, int32 typmod)
{
	return type->kind == KIND_ROW && (type->base != RECORDOID || typmod >= 0);
}

/* Finds the row type among those described so far, or adds it and sets *is_new. */
extern DerivedRow *derive_row(Derivation *derivation, Oid type, int32 typmod, bool *is_new);

/* Whether none of the row types has been altered since. */
extern bool derivation_is_current(const Derivation *derivation);

/* The columns' names, changed as little as Avro and Protobuf allow, and distinct. */
extern char **field_names(const RowShape *shape);
extern char *default_record_name(Bytes topic, bool is_key);

#endif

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
	uint64 serial;	 /* of its shape when the schema was derived */
	Oid named_after; /* the type itself, or for a partition's row the root table's */
	char *name;		 /* in full, and unique within the schema */
} DerivedRow;

typedef struct Derivation
{
	const SqlType *type;
	int32 typmod;
	Oid table;				  /* if the value is a captured row */
	const char *default_name; /* topic.Key or topic.Value, for a value with no named row type */
	bool in_milliseconds;	  /* avro.time.precision */
	const TopicHistory *history;

	List *watched; /* DerivedRows with no name: other types that the schema depends on */
	List *rows;	   /* DerivedRows, each before those inside it */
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

/* Makes the schema out of date when this row type is altered. */
extern void derive_watch(Derivation *derivation, Oid type);

/* Whether none of the row types has been altered since. */
extern bool derivation_is_current(const Derivation *derivation);

/*
 * The columns' names, changed as little as Avro and Protobuf allow, and distinct.  protoc also
 * wants them to differ in more than case and underscores.
 */
extern char **field_names(const RowShape *shape, bool for_protoc);
extern char *legal_name(Bytes name);

/* schema.type, with legal names. */
extern char *qualified_type_name(Oid type);

/* Identifies a type among all databases.  A dump and restore changes it, and a rename does not. */
extern char *type_origin(Oid type);
extern char *default_record_name(Bytes topic, bool is_key);

#endif

/* What the encoders need to know about SQL types and rows, cached in each backend. */
#ifndef SERIALIZE_TYPES_H
#define SERIALIZE_TYPES_H

#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "fmgr.h"

#include "pg/datum.h"

typedef struct TypedValue
{
	Datum datum;
	Oid type;
	int32 typmod;
	bool isnull;
	Oid table;				/* if this is a row of some columns of a table: that table */
	const char *key_column; /* if this is the only column of a captured row's key: its name */
	struct Schema *schema;	/* if this is a bytea that is encoded already: by this schema */
} TypedValue;

typedef enum TypeKind
{
	KIND_TEXT, /* text, varchar and char(n) */
	KIND_BYTEA,
	KIND_JSON,
	KIND_JSONB,
	KIND_BOOL,
	KIND_INT2,
	KIND_INT4,
	KIND_INT8,
	KIND_FLOAT4,
	KIND_FLOAT8,
	KIND_NUMERIC,
	KIND_MONEY,
	KIND_UUID,
	KIND_DATE,
	KIND_TIME,
	KIND_TIMESTAMP,
	KIND_TIMESTAMPTZ,
	KIND_ARRAY,
	KIND_ROW,
	KIND_OBJECT_NAME, /* regclass and its like, whose text depends on search_path */
	KIND_OTHER		  /* known only by its output function */
} TypeKind;

static inline bool
is_number_kind(TypeKind kind)
{
	return kind >= KIND_INT2 && kind <= KIND_MONEY;
}

/* A domain is described as its base type is. */
typedef struct SqlType
{
	Oid oid;
	Oid base;
	int32 base_typmod; /* the typmod that a domain declares, or -1 */
	TypeKind kind;
	int16 len;
	bool byval;
	char align;
	const struct SqlType *element; /* of an array */
	FmgrInfo *output;
	FmgrInfo *json_cast; /* an extension's cast to json, if written in C */
	uint32 hash;		 /* of the syscache entry, for invalidation */
	bool valid;
} SqlType;

/* The result is never freed.  If the type changes, it is brought up to date in place. */
extern const SqlType *sql_type(Oid oid);

typedef struct RowColumn
{
	int index; /* in the tuple descriptor, from 0 */
	const char *name;
	Bytes json_label; /* "name": */
	const SqlType *type;
	int32 typmod;
} RowColumn;

/* A tuple descriptor, with what the encoders need to know about each column. */
typedef struct RowShape
{
	TupleDesc desc; /* a copy */
	uint64 serial;	/* unique in this backend, so caches compare it to detect a change */
	int count;
	RowColumn columns[FLEXIBLE_ARRAY_MEMBER];
} RowShape;

/*
 * Describes the given columns (numbered from 1) in that order, or with NULL all that are not
 * dropped.  Allocates in the current memory context.
 */
extern RowShape *row_shape_create(TupleDesc desc, const AttrNumber *columns, int count);

/* The cached shape of a row type.  Valid until this is next called for that type. */
extern const RowShape *row_shape_of_type(Oid type, int32 typmod);

typedef struct RowValues
{
	const RowShape *shape;
	Datum *values; /* both by RowColumn.index */
	bool *nulls;
} RowValues;

/* These two allocate in the current memory context. */
extern RowValues row_of_datum(Datum composite);

typedef struct Elements
{
	int ndim;
	const int *dims;
	int count;
	Datum *values;
	bool *nulls;
} Elements;

extern Elements elements_of_datum(const SqlType *array_type, Datum datum);

#endif

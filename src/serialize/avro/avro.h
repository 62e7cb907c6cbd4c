/* Avro schemas and binary encoding.  A derived schema is parsed and used just as a given one is. */
#ifndef SERIALIZE_AVRO_AVRO_H
#define SERIALIZE_AVRO_AVRO_H

#include "utils/jsonb.h"

#include "serialize/failure.h"
#include "serialize/schema/derive.h"

typedef enum AvroKind
{
	AVRO_NULL,
	AVRO_BOOLEAN,
	AVRO_INT,
	AVRO_LONG,
	AVRO_FLOAT,
	AVRO_DOUBLE,
	AVRO_BYTES,
	AVRO_STRING,
	AVRO_RECORD,
	AVRO_ENUM,
	AVRO_FIXED,
	AVRO_ARRAY,
	AVRO_MAP,
	AVRO_UNION
} AvroKind;

typedef enum AvroLogical
{
	LOGICAL_NONE,
	LOGICAL_DECIMAL,
	LOGICAL_UUID,
	LOGICAL_DATE,
	LOGICAL_TIME,
	LOGICAL_TIMESTAMP
} AvroLogical;

/* A record's field, an enum's symbol or a union's branch. */
typedef struct AvroMember
{
	const char *name;
	struct AvroType *type;
	JsonbValue *default_value;
	int column; /* which column of the record's mapped_shape fills this field, or -1 */
} AvroMember;

typedef struct AvroType
{
	AvroKind kind;
	AvroLogical logical;
	const char *name; /* of a named type, in full */
	int count;
	AvroMember *members;
	struct AvroType *item; /* of an array or map */
	int size;
	int precision;
	int scale;
	int64 nanos_per_unit; /* of a time or timestamp */
	bool takes_any_json;  /* a string that takes the text of a number, object or array too */
	int named_branches;	  /* how many of a union's branches have a name */
	uint64 mapped_shape;  /* the serial of the row shape that the fields were last matched with */
} AvroType;

/* The name to use in an error message. */
extern const char *avro_type_name(const AvroType *type);

typedef struct AvroOptions
{
	List *referenced;		/* the texts of other schemas, whose named types this one may use */
	bool only_check;		/* those are not at hand, so any name counts as a type */
	bool values_are_of_sql; /* JSON stands for SQL values, any of which can be a string */
} AvroOptions;

/* Returns NULL on failure. */
extern AvroType *avro_parse(const char *definition, AvroOptions options, Failure *failure);
extern void avro_derive(Derivation *derivation);

/* A key that is a scalar may fill a record of one field. */
extern bool avro_write(StringInfo out, AvroType *avro, const TypedValue *typed, bool is_key,
					   Failure *failure);

/* The name, if any, is that of the SQL type that the JSON was made from. */
extern bool avro_write_json(StringInfo out, AvroType *avro, const JsonbValue *json,
							const char *type_name, bool is_key, Failure *failure);

/* Ranks a union's branches for a scalar: from 0, if the branch cannot take it, to AVRO_BEST_FIT. */
#define AVRO_BEST_FIT 3
extern int avro_scalar_fit(const AvroType *avro, const SqlType *type);
extern bool avro_write_scalar(StringInfo out, const AvroType *avro, const SqlType *type,
							  Datum value, Failure *failure);

#endif

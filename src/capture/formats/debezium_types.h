/* How Debezium represents each SQL type, in values and in Kafka Connect's schemas. */
#ifndef CAPTURE_FORMATS_DEBEZIUM_TYPES_H
#define CAPTURE_FORMATS_DEBEZIUM_TYPES_H

#include "lib/stringinfo.h"

#include "capture/options.h"
#include "serialize/types.h"

typedef enum Encoding
{
	AS_NOTHING, /* Debezium leaves such a column out */
	AS_SQL_JSON,
	AS_OID,
	AS_FLOAT,
	AS_STRING,
	AS_HSTORE,
	AS_BINARY,
	AS_UNKNOWN, /* its text, as binary */
	AS_DECIMAL,
	AS_VARIABLE_DECIMAL,
	AS_DECIMAL_STRING,
	AS_DECIMAL_DOUBLE,
	AS_DAYS,
	AS_TIME_MILLIS,
	AS_TIME_MICROS,
	AS_TIMESTAMP_MILLIS,
	AS_TIMESTAMP_MICROS,
	AS_ZONED_TIME,
	AS_ZONED_TIMESTAMP,
	AS_INTERVAL_MICROS,
	AS_INTERVAL_STRING,
	AS_BIT,
	AS_BITS,
	AS_GEOMETRY,
	AS_ARRAY
} Encoding;

typedef struct DebeziumType
{
	Encoding encoding;
	const SqlType *sql;
	int scale;		/* digits after the point, of a decimal or a second */
	bool hex;		/* binary as hexadecimal, not base64 */
	int max_length; /* of binary that is written as a string, or 0 */
	const struct DebeziumType *element;

	const char *schema_type;   /* the members of its schema that come before "optional" */
	const char *schema_detail; /* and those that come after it, each with a comma before */
	const char *zero;		   /* JSON that stands in for a NOT NULL value that is not known */
} DebeziumType;

/* Pieces of schemas. */
#define TYPE(name) "\"type\":\"" name "\""
#define NAMED(name) ",\"name\":\"" name "\",\"version\":1"
#define FIELD(type, optional, name)                                                                \
	"{" TYPE(type) ",\"optional\":" optional ",\"field\":\"" name "\"}"
#define STRUCT(fields) TYPE("struct") ",\"fields\":[" fields "]"

/* The connector's properties that choose between encodings. */
#define DEBEZIUM_TYPE_OPTIONS                                                                      \
	{"decimal.handling.mode", "precise", "precise, string, double"},                               \
		{"time.precision.mode", "adaptive", "adaptive, adaptive_time_microseconds, connect"},      \
		{"interval.handling.mode", "numeric", "numeric, string"},                                  \
		{"binary.handling.mode", "bytes", "bytes, base64, hex"},                                   \
	{                                                                                              \
		"include.unknown.datatypes", "false", BOOLEAN_CHOICES                                      \
	}

extern const DebeziumType *debezium_type(const Definition *definition, const SqlType *sql,
										 int32 typmod);

extern char *debezium_array_schema(const DebeziumType *element, bool optional);

/* Appends JSON.  A value that the encoding cannot hold is written as null, and gives false. */
extern bool write_debezium_value(StringInfo out, const DebeziumType *type, Datum value);

/* For the encodings from AS_DAYS to AS_TIMESTAMP_MICROS, AS_INTERVAL_MICROS and AS_OID. */
extern bool debezium_count(Encoding encoding, Datum value, int64 *count);

/* For AS_ZONED_TIME, AS_ZONED_TIMESTAMP and AS_INTERVAL_STRING.  It writes no quotes. */
extern void write_debezium_time(StringInfo out, const DebeziumType *type, Datum value);

/* The JSON of the default that Debezium puts in this column's schema, or NULL: debezium_default.c
 */
extern const char *debezium_default(Form_pg_attribute column, const DebeziumType *type);

/* Rewrites the JSON from `start` on with the escapes that Debezium uses. */
extern void respell_like_jackson(StringInfo json, int start);

extern void write_debezium_binary(StringInfo out, Bytes bytes, bool hex);
extern void write_debezium_hstore(StringInfo out, const SqlType *type, Datum value);
extern void write_java_double(StringInfo out, double value);

extern DebeziumType debezium_geometry_type(Oid oid);
extern void write_debezium_geometry(StringInfo out, Oid type, Datum value);

/* Why a message with such a value is held. */
extern const char *unfit_value_reason(const char *column);

#endif

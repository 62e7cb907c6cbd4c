/* Kafka Connect's structs in Avro, as the converters of Apicurio and Confluent write them. */
#ifndef CAPTURE_FORMATS_DEBEZIUM_AVRO_H
#define CAPTURE_FORMATS_DEBEZIUM_AVRO_H

#include "capture/formats/debezium_struct.h"
#include "serialize/schema/schema.h"

typedef struct AvroStruct AvroStruct;

/* From the JSON of a Connect schema: debezium_avro_schema.c */
extern Schema *avro_schema_of(const char *connect_schema);

/* The schema is that of the struct alone, and has the same fields in the same order. */
extern const AvroStruct *avro_struct_prepare(const Struct *layout, const char *connect_schema);

/* As write_struct(), but the row is not NULL. */
extern void write_avro_struct(StringInfo out, const AvroStruct *avro, const Image *row,
							  bool is_before, SendRequest *request);

/* Reading Connect's schemas. */
extern JsonbValue *parse_connect_schema(const char *json);
extern bool connect_type_is(const JsonbValue *schema, const char *type);
extern bool connect_is_optional(const JsonbValue *schema);
extern int connect_field_count(const JsonbValue *schema);
extern JsonbValue *connect_field(const JsonbValue *schema, int position);
extern Bytes connect_bytes(const JsonbValue *base64);

#endif

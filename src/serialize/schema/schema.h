/* A schema in one of the registry's formats, and the table that keeps those in use. */
#ifndef SERIALIZE_SCHEMA_SCHEMA_H
#define SERIALIZE_SCHEMA_SCHEMA_H

#include "settings/settings.h"

/* The number that a Protobuf field has been given. */
typedef struct FieldNumber
{
	const char *message;
	const char *name;
	int number;
	const char *origin; /* the row type, by cluster, database and OID; empty for an anonymous row */
	int column;			/* its attnum in that type */
} FieldNumber;

typedef struct Schema
{
	SerializerKind format;
	const char *record_name; /* in full; NULL if it describes no named record */
	const char *definition;
	List *field_numbers;

	int64 fingerprint;		 /* set when it is first stored */
	TransactionId stored_by; /* our transaction that stored it; frozen once that has committed */
} Schema;

/* AVRO, PROTOBUF or JSON. */
extern const char *schema_format_name(SerializerKind format);

/* Ensures that the schema is in kproducer.schemas if the current subtransaction commits. */
extern void schema_store(Schema *schema);

/* NULL if there is none.  These two see all that is committed, whatever the snapshot. */
extern Schema *schema_load(int64 fingerprint);

/* The FieldNumbers of every stored schema of that record, newest first. */
extern List *schema_field_history(const char *record_name);

#endif

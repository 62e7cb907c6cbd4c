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

/* The record name that a topic has given to a row type. */
typedef struct RecordName
{
	const char *origin;	   /* the row type, as in FieldNumber; empty for a temporary one */
	const char *type_name; /* its name at the time */
	const char *record_name;
} RecordName;

/* How a key or value is stored.  All but the first leave the encoding to the relay. */
typedef enum StoredForm
{
	STORED_ENCODED,
	STORED_BYTEA,
	STORED_TEXT,
	STORED_JSON,
	STORED_SQL /* any other SQL value, as JSON */
} StoredForm;

typedef struct Schema
{
	SerializerKind format;
	const char *record_name; /* in full; NULL if it describes no named record */
	const char *definition;	 /* empty if the registry is to supply it */
	const char *references;	 /* a JSON array as the registry takes it, or NULL */
	StoredForm stored_form;
	List *field_numbers;
	bool by_old_rules; /* derived as version 0.1.0 did */

	/* What goes into kproducer.topic_schemas, unless the topic is NULL. */
	const char *topic;
	bool is_key;
	List *record_names;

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

/* Whether version 0.1.0 stored a schema with this definition or record name.  One is NULL. */
extern bool schema_was_in_old_use(const char *definition, const char *record_name);

/* What a topic's keys or values have used: topic_history.c */
typedef struct TopicHistory
{
	List *fingerprints; /* of int64 */
	List *record_names; /* newest first */
} TopicHistory;

/* False before ALTER EXTENSION has added the table. */
extern bool topic_history_is_kept(void);
extern TopicHistory topic_history_load(const char *topic, bool is_key);

/* Adds the schema if it is not there.  Returns the transaction that wrote its row. */
extern TransactionId topic_history_add(const Schema *schema);

#endif

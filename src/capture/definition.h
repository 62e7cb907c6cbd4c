/* What capture() was told about a table. */
#ifndef CAPTURE_DEFINITION_H
#define CAPTURE_DEFINITION_H

#include "catalog/pg_attribute.h"
#include "storage/lockdefs.h"
#include "utils/jsonb.h"

#include "base/host.h"
#include "pg/datum.h"

typedef enum Operation
{
	OP_INSERT,
	OP_UPDATE,
	OP_DELETE,
	OP_TRUNCATE,
	OP_BACKFILL,
	OPERATION_COUNT
} Operation;

extern const char *const operation_names[OPERATION_COUNT];

/* The lists hold column names. */
typedef struct Definition
{
	Oid table;
	char *trigger_name;
	char *producer;
	char *topic; /* NULL if each row names its own */
	const struct Format *format;
	List *key_columns;
	List *key_labels; /* their names when first captured, so that a rename changes no key */
	List *columns;	  /* NIL for all */
	List *exclude_columns;
	List *needed_columns; /* by the key, the condition or the format */
	bool sends[OPERATION_COUNT];
	char *condition;
	Jsonb *options; /* an object of strings */

	/* The rest are new in 0.2.0, and are empty until DDL is first checked against the capture. */
	bool follows_table_key; /* the key is the table's own, and changes when that does */
	char *key_schema;		/* of format debezium; stored, since it is part of every key */
	char *first_name;		/* schema.table when the key was chosen; always NULL from 0.1.0 */
	char *table_name;		/* in SQL; a table that is renamed to this takes the capture over */
	bool by_schema;			/* made by capture_schema() */
	List *masked_columns;
	List *masks; /* for each of those, the name of the option that masks it */
} Definition;

/* False where the extension is not installed, or is being created or dropped. */
extern bool captures_can_be_read(void);

/* NULL if the table is not captured. */
extern Definition *definition_load(Oid table);

/* Raises an error if it is not. */
extern Definition *definition_of_captured(Oid table);

/* The captures that a table's rows belong to: its own, and those of tables it is a partition of. */
extern List *definitions_over(Oid table);

/* The capture whose table_name this is, or NULL. */
extern Definition *definition_named(const char *table_name);

/* It reads every definition, so it is not for the common kinds of DDL. */
extern List *all_definitions(void);

/* Leaves out the captures whose rows name their own topics. */
extern List *definitions_of_topic(const char *producer, Bytes topic);

/* Whether any table is captured, at a cost that does not depend on how many are. */
extern bool any_table_is_captured(void);

/* Makes others who would change the capture wait until this transaction ends.  Blocks no writer. */
extern void definition_lock(Oid table);

extern void definition_store(const Definition *definition);
extern void definition_delete(Oid table);

/* Raises an error on a name that is none of insert, update, delete and truncate. */
extern void definition_set_operations(Definition *definition, List *names);
extern bool definition_publishes(const Definition *definition, const char *column);
extern void definition_need_column(Definition *definition, const char *column);

/* Triggers are not given the values of virtual generated columns. */
static inline bool
is_stored_column(Form_pg_attribute attribute)
{
	return !attribute->attisdropped && (attribute->attgenerated == '\0' ||
										attribute->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

/* Raises an error unless the current user owns the table.  Takes the lock only if so. */
extern void lock_owned_table(Oid table, LOCKMODE lock);
extern Oid table_owner(Oid table);

/* schema.table, without quotes */
extern char *plain_table_name(Oid table);

/* Quoted and qualified, to paste into SQL. */
extern char *table_sql_name(Oid table);

/* The same as a string literal, to pass to a function. */
extern char *table_literal(Oid table);

#endif

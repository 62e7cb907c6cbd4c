/* Captures that tables get by their names: from their schema, or from a table that they replace. */
#ifndef CAPTURE_BY_NAME_SCHEMAS_H
#define CAPTURE_BY_NAME_SCHEMAS_H

#include "capture/define.h"

/* Null arguments keep what an earlier call gave.  The caller has checked that it owns the schema.
 */
extern void capture_schema(Oid schema, Names exclude, const CaptureArguments *given);
extern void uncapture_schema(Oid schema);
extern void forget_schema(const char *name);
extern void after_schema_renamed(Oid schema, const char *old_name);
extern bool any_schema_is_captured(void);

/* These never fail the DDL command that calls them.  They warn instead. */
extern void capture_if_in_schema(Oid table);
extern void after_table_created(Oid table);
extern void after_table_renamed(Oid table, Oid old_schema, const char *old_name);
extern void schema_table_became_partition(Oid table);

/* Keeps a captured schema from taking this table.  False if none would have. */
extern bool exclude_from_schema(Oid table);

/* Lets a table that is renamed later in this transaction take over the capture. */
extern void remember_dropped_capture(const Definition *definition);
extern bool any_capture_was_dropped(void);

/* The tables that the capture of this schema should have taken, but has not. */
extern List *uncaptured_tables(Oid schema);

#endif

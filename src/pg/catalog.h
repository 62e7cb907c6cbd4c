/* Finding the extension's objects in the current database. */
#ifndef PG_CATALOG_H
#define PG_CATALOG_H

#include "access/attnum.h"
#include "catalog/pg_class.h"
#include "nodes/pg_list.h"

#define EXTENSION_NAME "kproducer"

/* Whether schema kproducer is the extension's, and not a namesake or absent. */
extern bool extension_is_installed(void);

/* The installed version if this library does not match it, otherwise NULL. */
extern char *extension_mismatched_version(void);
extern void extension_check_version(void);

/* A table or index in schema kproducer.  If it is missing, the second gives InvalidOid. */
extern Oid extension_relation(const char *name);
extern Oid extension_relation_if_any(const char *name);

/* DROP EXTENSION takes this lock before any other, so a worker that does too cannot deadlock it. */
extern void extension_lock(Oid extension);

extern Oid extension_owner(void);

/* A copy of a relation's row of pg_class, or NULL if it has been dropped.  Takes no lock on it. */
extern Form_pg_class class_row(Oid relation);

/* Copies of the rows of a system catalog in which a column has this OID.  The index is optional. */
extern List *catalog_rows(Oid catalog, Oid index, AttrNumber column, Oid value);

/* Copies of the rows of pg_depend that refer to this object. */
extern List *dependents_of(Oid catalog, Oid object);

#endif

/* Finding the extension's objects in the current database. */
#ifndef PG_CATALOG_H
#define PG_CATALOG_H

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

#endif

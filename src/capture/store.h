/* Rows of our two tables that are keyed by a table's OID, read and written as catalogs are. */
#ifndef CAPTURE_STORE_H
#define CAPTURE_STORE_H

#include "nodes/pg_list.h"

typedef enum Store
{
	STORE_DEFINITIONS,
	STORE_BACKFILLS
} Store;

/* These check no privilege, and see the latest committed rows whatever the isolation level. */
extern bool store_fetch(Store store, Oid table, Datum *values, bool *nulls);
extern List *store_tables(Store store);
extern void store_put(Store store, Datum *values, bool *nulls);
extern void store_delete(Store store, Oid table);

/* Between a text[] and a list of C strings.  NULL and NIL stand for each other. */
extern List *strings_of_array(Datum array, bool isnull);
extern Datum array_of_strings(List *strings, bool *isnull);

/* The place of a string in such a list, or -1. */
extern int string_position(List *strings, const char *wanted);

#endif

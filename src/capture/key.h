/* A table's unique indexes, and the keys that they enforce.  These take no lock on the table. */
#ifndef CAPTURE_KEY_H
#define CAPTURE_KEY_H

#include "utils/relcache.h"

#include "capture/definition.h"

typedef enum KeyStrength
{
	KEY_NOT_UNIQUE,
	KEY_UNIQUE,
	KEY_UNIQUE_NOT_NULL
} KeyStrength;

/*
 * Copies of the pg_index rows of the primary key, and then by name of the valid unique indexes
 * that cover all rows and have only plain columns.
 */
extern List *unique_indexes(Oid table);

/* The columns of the first of those that suits the format, or NIL. */
extern List *table_key(Relation relation, const struct Format *format);

extern KeyStrength key_strength(const Definition *definition);

#endif

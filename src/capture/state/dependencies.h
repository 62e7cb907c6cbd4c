/*
 * What a capture's messages depend on in the catalogs.  It is recorded when the capture is made,
 * and compared after DDL.  None of this locks the table.
 */
#ifndef CAPTURE_STATE_DEPENDENCIES_H
#define CAPTURE_STATE_DEPENDENCIES_H

#include "capture/key.h"
#include "capture/state/faults.h"

typedef struct Dependencies
{
	int column_count; /* the highest column number */
	KeyStrength key_strength;
	List *facts; /* sorted strings, each about one column */
} Dependencies;

extern Dependencies dependencies_now(const Definition *definition);

/* False if none are recorded, as while the table is being restored from a dump. */
extern bool dependencies_load(Oid table, Dependencies *recorded);
extern void dependencies_store(const Definition *definition, const Dependencies *dependencies);
extern void dependencies_forget(Oid table);

/* The captures whose condition may name a function or type outside pg_catalog. */
extern List *definitions_with_user_conditions(void);

extern bool same_dependencies(const Dependencies *a, const Dependencies *b);

/*
 * A Fault for each way in which the columns' changes may have made earlier messages wrong.  Sets
 * *key_retyped if a key column has another type, even one whose values are written alike.
 */
extern List *column_faults(const Definition *definition, const Dependencies *recorded,
						   const Dependencies *now, bool *key_retyped);

#define VALUES_CHANGED "may have other values, since it or its type was altered"

/* Adds the faults that follow if this column's values have changed, for the reason given. */
extern List *add_value_faults(List *faults, const Definition *definition, const char *column,
							  const char *how);

#endif

/* Comparing a capture with its table after DDL, and following, refusing or recording the change. */
#ifndef CAPTURE_STATE_REVIEW_H
#define CAPTURE_STATE_REVIEW_H

#include "capture/state/dependencies.h"

/* What a command may have changed. */
typedef struct Scope
{
	Oid subtree;		  /* the triggers of this table or partition and those below; or invalid */
	bool table_is_locked; /* against writers, so that if it looks empty it is */
} Scope;

/* Does nothing if the table is not captured. */
extern void review_capture(Oid table, Scope scope);

/* Around capture() and alter_capture().  The first returns the definition as it now is. */
extern Definition *review_before_redefinition(Oid table);
extern void review_after_definition(const Definition *definition, bool key_was_chosen);

/* The first table of the subtree that is unlogged or foreign, or InvalidOid. */
extern Oid find_unlogged(const Definition *definition, Oid subtree);
extern Oid find_foreign(const Definition *definition, Oid subtree);
extern void refuse_unlogged(const Definition *definition, Oid subtree);

/* The table that has taken the name of the captured one and is not captured, or InvalidOid. */
extern Oid find_namesake(const Definition *definition);

/* Warns if the format leaves a column out that should be published. */
extern void check_published_column(const Definition *definition, Form_pg_attribute column);

/* Reports faults that matter only if the table has rows. */
extern void report_if_not_empty(const Definition *definition, List *faults, bool table_is_locked);

#endif

/* The condition that says which rows of a captured table are published. */
#ifndef CAPTURE_CONDITION_H
#define CAPTURE_CONDITION_H

#include "utils/relcache.h"

#include "capture/definition.h"

typedef struct RowFilter RowFilter;

/* Checks the user's text, and gives the definition a form of it that no session setting affects. */
extern void condition_define(Definition *definition, Relation relation, const char *text);

/* To call once the column has its new name. */
extern void condition_rename_column(Definition *definition, Relation relation, const char *from,
									const char *to);

/*
 * For the captured table or a partition, in the current memory context.  A condition that DDL has
 * made invalid raises no error: condition_defect() gives the reason, and every row is held with it.
 */
extern RowFilter *condition_compile(const Definition *definition, Relation relation);
extern const char *condition_defect(const RowFilter *condition);

/* Where the condition raises an error, this is true and *defect says why. */
extern bool condition_holds(const RowFilter *condition, const Datum *values, const bool *nulls,
							const char **defect);

#endif

/* How a setting spells a function of one argument: schema.name(type). */
#ifndef SETTINGS_FUNCTIONS_SIGNATURE_H
#define SETTINGS_FUNCTIONS_SIGNATURE_H

#include "nodes/pg_list.h"

extern char *signature_of(Oid function);

/* InvalidOid if there is no such function.  It checks no privilege. */
extern Oid find_by_signature(const char *signature);

/* The parts of the name before any argument list, as strings; NIL if it is no SQL name. */
extern List *signature_name_parts(const char *signature);

/* The offset of the first such character outside double quotes and parentheses, or of the end. */
extern size_t signature_span(const char *text, char stop);

#endif

/* The argument of configure, taken apart. */
#ifndef SETTINGS_IMPORT_INPUT_H
#define SETTINGS_IMPORT_INPUT_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Property
{
	const char *name;
	const char *value; /* NULL for JSON's null */
	int line;		   /* 0 in JSON */
} Property;

/* Lists of Properties.  No error quotes the input. */
extern List *properties_of_text(const char *text);
extern List *properties_of_jsonb(Jsonb *object);

#endif

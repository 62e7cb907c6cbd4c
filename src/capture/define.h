/* From the arguments of capture() and alter_capture() to a definition, and putting it into effect.
 */
#ifndef CAPTURE_DEFINE_H
#define CAPTURE_DEFINE_H

#include "utils/relcache.h"

#include "capture/definition.h"

/* An argument of type text[], which may be null or empty. */
typedef struct Names
{
	bool given;
	List *list;
} Names;

/* Null arguments are NULL. */
typedef struct CaptureArguments
{
	char *topic;
	char *format;
	Names key_columns;
	Names columns;
	Names exclude_columns;
	Names operations;
	char *condition;
	Jsonb *options;
	char *producer;

	bool alters;	/* a null argument keeps what the previous definition has */
	bool by_schema; /* called for capture_schema(), which gives no notices about single tables */
} CaptureArguments;

/* Checks the arguments and changes nothing.  `previous` may be NULL, or be of another table. */
extern Definition *definition_build(Relation relation, const CaptureArguments *given,
									const Definition *previous);

/* The caller has locked the table in SHARE ROW EXCLUSIVE mode, and has checked privileges. */
extern void start_capture(const Definition *definition, const Definition *previous);
extern void capture_table(Oid table, const CaptureArguments *arguments);
extern void end_capture(const Definition *definition);

#endif

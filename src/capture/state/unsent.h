/* Noticing, through the server's hooks, what neither a capture's triggers nor event triggers see.
 */
#ifndef CAPTURE_STATE_UNSENT_H
#define CAPTURE_STATE_UNSENT_H

#include "executor/execdesc.h"

#include "capture/definition.h"

/* Something that belonged to a captured table, and that the current command has dropped. */
typedef struct Dropped
{
	Oid captured;
	Oid table; /* the table or partition that was dropped, or that of the index or trigger */
	bool had_rows;
} Dropped;

/* Returns the list of Dropped, and empties it. */
extern List *take_dropped(void);

/* Called for each statement, before its AFTER triggers fire. */
extern void notice_unsent_deletes(QueryDesc *query);

/* Reports that TRUNCATE, or the removal of a partition, has taken rows away with no message. */
extern void report_removed_rows(const Definition *definition, const char *cause);

extern void unsent_init(void);

#endif

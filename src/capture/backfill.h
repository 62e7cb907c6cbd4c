#ifndef CAPTURE_BACKFILL_H
#define CAPTURE_BACKFILL_H

#include "capture/definition.h"
#include "capture/progress.h"

/*
 * Sends the next rows of a leaf that the caller has locked: at most `limit`, or with 0 all.  The
 * condition is NULL, or has been through condition_define().
 */
extern void backfill_leaf(const Definition *definition, Oid leaf, Progress *progress, int limit,
						  const char *condition);

#endif

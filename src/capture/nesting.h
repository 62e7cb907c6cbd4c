/* Putting the changes that AFTER triggers make behind those of the statement that fired them. */
#ifndef CAPTURE_NESTING_H
#define CAPTURE_NESTING_H

#include "capture/table.h"

/* Publishes the change, now or when the enclosing statement has published all of its own. */
extern void publish_in_turn(const CapturedTable *table, Relation relation, HeapTuple old_tuple,
							HeapTuple new_tuple);

extern void nesting_init(void);

#endif

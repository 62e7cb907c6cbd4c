/* From a change of one row to its messages. */
#ifndef CAPTURE_CHANGE_H
#define CAPTURE_CHANGE_H

#include "capture/table.h"

/*
 * The tuples are the table's own, headers and all.  An insert has no old one, a delete no new.
 * `overtaken` says that a later change to the table may have been published first.
 */
extern void publish_change(const CapturedTable *table, Relation relation, HeapTuple old_tuple,
						   HeapTuple new_tuple, bool overtaken);

#endif

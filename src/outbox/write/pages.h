/* Adds pages to a table many at a time, for rows that are about to be appended. */
#ifndef OUTBOX_WRITE_PAGES_H
#define OUTBOX_WRITE_PAGES_H

#include "utils/rel.h"

/*
 * Directs the table's next insert, of a row of this size that about `rows` - 1 like it will follow.
 * This is only advice: a row that finds no room there gets a page in the usual way.
 */
extern void pages_make_room(Relation table, Size row_size, int64 rows);

#endif

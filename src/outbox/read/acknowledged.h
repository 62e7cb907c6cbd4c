/* How far the acknowledgement interceptors have got.  History is retained until they have seen it.
 */
#ifndef OUTBOX_READ_ACKNOWLEDGED_H
#define OUTBOX_READ_ACKNOWLEDGED_H

#include "format/cursor.h"

/* False if the producer has no such interceptors. */
extern bool acknowledged_read(int producer, Cursor *cursor);

/* Does nothing if the cursor has been deleted meanwhile. */
extern void acknowledged_advance(int producer, const Cursor *cursor);

/* If wanted, creates a missing cursor at the last receipt.  If not, deletes the cursor. */
extern void acknowledged_set_wanted(int producer, bool wanted);

#endif

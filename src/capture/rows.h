/* Reading the rows of a captured table directly, so that no user's operator or policy runs. */
#ifndef CAPTURE_ROWS_H
#define CAPTURE_ROWS_H

#include "access/genam.h"
#include "access/tableam.h"

#include "capture/table.h"

extern KeyIndex find_key_index(Relation relation, const RowShape *key);

/* An index that puts every row in a place of its own: the key's if possible.  May be invalid. */
extern Oid find_walkable_index(Relation relation, const KeyIndex *preferred);

/* Rows that equal `values` in the first count - 1 columns, and compare so in the next. */
extern SysScanDesc begin_index_range(Relation relation, Relation index, Snapshot snapshot,
									 const Datum *values, int count, StrategyNumber strategy);

/*
 * Keeps others from changing a row until this transaction ends, and leaves its newest version in
 * the slot.  Gives TM_Ok, TM_Deleted, or TM_WouldBlock if it may not wait.
 */
extern TM_Result lock_row(Relation relation, ItemPointerData row, Snapshot snapshot,
						  TupleTableSlot *slot, bool wait);

/* The tables that hold the rows, by OID, each locked so. */
extern List *leaves_of(Oid table, LOCKMODE lock);

typedef struct LiveRow
{
	const CapturedTable *table; /* NULL if there is no such row */
	Image image;
	CommandId written_by; /* InvalidCommandId if by another transaction */
} LiveRow;

/* The published row that now has this image's key.  The table must have a key index. */
extern LiveRow find_live_row(const CapturedTable *table, const Image *image);

/* Sends a message for each published row.  The caller keeps writers out.  Returns how many. */
extern int64 send_every_row(const CapturedTable *table, Relation relation, Operation operation);

/* Sends the row if it is published, and says so.  Resets the scratch context. */
extern bool send_stored_row(const CapturedTable *table, TupleTableSlot *slot, Operation operation,
							MemoryContext scratch);

#endif

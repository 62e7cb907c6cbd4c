/* Reading the rows of a captured table directly, so that no user's operator or policy runs. */
#ifndef CAPTURE_ROWS_H
#define CAPTURE_ROWS_H

#include "access/genam.h"
#include "access/tableam.h"

#include "capture/table.h"

extern KeyIndex find_key_index(Relation relation, const RowShape *key);

/* An ascending unique index on columns without nulls, preferably the key's.  Or InvalidOid. */
extern Oid find_walkable_index(Relation relation, const KeyIndex *preferred);

/* Rows that equal `values` in the first count - 1 columns, and meet `strategy` in the next. */
extern SysScanDesc begin_index_range(Relation relation, Relation index, Snapshot snapshot,
									 const Datum *values, int count, StrategyNumber strategy);

/*
 * Keeps others from changing a row until this transaction ends, and leaves its newest version in
 * the slot.  Gives TM_Ok, TM_Deleted, or TM_WouldBlock if it may not wait.
 */
extern TM_Result lock_row(Relation relation, ItemPointerData row, Snapshot snapshot,
						  TupleTableSlot *slot, bool wait);

/* The table and all its partitions, each locked in this mode. */
extern List *partition_tree(Oid table, LOCKMODE lock);

/* Sees what is committed, and this transaction's rows.  A foreign partition is taken to have some.
 */
extern bool table_has_rows(Oid table);

/* The table itself, or its partitions that store rows, in OID order and locked in this mode. */
extern List *leaves_of(Oid table, LOCKMODE lock);

typedef struct LiveRow
{
	const CapturedTable *table; /* NULL if there is no such row */
	Image image;
	CommandId written_by; /* InvalidCommandId if by another transaction */
} LiveRow;

/* The published row that now has this image's key.  The table must have a key index. */
extern LiveRow find_live_row(const CapturedTable *table, const Image *image);

/* Whether the row meets the condition of a backfill, if there is one.  Resets the context. */
extern bool row_is_selected(const RowFilter *only, TupleTableSlot *slot, MemoryContext scratch);

/* Sends a message for each published row.  The caller keeps writers out.  Returns how many. */
extern int64 send_every_row(const CapturedTable *table, Relation relation, Operation operation,
							const RowFilter *only);

/* Sends the row if it meets the condition, and returns whether it did.  Resets the scratch context.
 */
extern bool send_stored_row(const CapturedTable *table, TupleTableSlot *slot, Operation operation,
							MemoryContext scratch);

#endif

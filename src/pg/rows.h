/*
 * Direct access to the extension's own tables: no privileges, triggers, planner or search_path.
 * Their indexes are all on plain columns.
 */
#ifndef PG_ROWS_H
#define PG_ROWS_H

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/datum.h"

#define MAX_COLUMNS 20

typedef struct Row
{
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
} Row;

static inline void
row_set(Row *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

/* NULL and NIL stand for SQL's null. */
static inline void
row_set_text(Row *row, int column, const char *string)
{
	row->nulls[column] = string == NULL;
	row->values[column] = string != NULL ? CStringGetTextDatum(string) : 0;
}

static inline void
row_set_strings(Row *row, int column, List *strings)
{
	row->nulls[column] = strings == NIL;
	row->values[column] = array_of_strings(strings);
}

static inline char *
row_text(const Row *row, int column)
{
	return row->nulls[column] ? NULL : TextDatumGetCString(row->values[column]);
}

static inline bool
row_is_true(const Row *row, int column)
{
	return !row->nulls[column] && DatumGetBool(row->values[column]);
}

static inline List *
row_strings(const Row *row, int column)
{
	return row->nulls[column] ? NIL : strings_of_array(row->values[column]);
}

/* A comparison of a column with a value.  Columns count from 0 here. */
typedef struct Condition
{
	int column;
	StrategyNumber comparison;
	Datum value;
} Condition;

#define EQ(column, value) ((Condition){column, BTEqualStrategyNumber, value})
#define LT(column, value) ((Condition){column, BTLessStrategyNumber, value})
#define LE(column, value) ((Condition){column, BTLessEqualStrategyNumber, value})
#define GE(column, value) ((Condition){column, BTGreaterEqualStrategyNumber, value})
#define GT(column, value) ((Condition){column, BTGreaterStrategyNumber, value})

typedef struct RowScan
{
	Relation table;
	Relation index;
	SysScanDesc scan;
	ScanDirection direction;
	Snapshot filter; /* if set, rows_next() checks visibility itself */
	HeapTuple tuple; /* the current tuple */
	Row row;		 /* its columns */
} RowScan;

extern Relation rows_open(const char *table, LOCKMODE lock);
extern Relation rows_open_by_oid(Oid table, LOCKMODE lock);

/* The index is the table's name and this suffix.  Conditions come in the order of its columns. */
#define rows_begin(scan, table, index, direction, snapshot, ...)                                   \
	rows_begin_array(scan, table, index, direction, snapshot, (const Condition[]){__VA_ARGS__},    \
					 sizeof((const Condition[]){__VA_ARGS__}) / sizeof(Condition))
extern void rows_begin_array(RowScan *scan, Relation table, const char *index_suffix,
							 ScanDirection direction, Snapshot snapshot,
							 const Condition *conditions, int count);
extern bool rows_next(RowScan *scan);
extern void rows_end(RowScan *scan); /* harmless on a scan that has ended or is all zeroes */

/* Ends the scan.  A row that is found is copied, so scan->row and scan->tuple stay valid. */
extern bool rows_first(RowScan *scan);

extern void rows_insert(Relation table, const Row *row);
/*
 * For tables that only grow, so that the free space map has nothing to offer.  An index's predicate
 * is not evaluated: the caller says whether it holds.
 */
extern void rows_append(Relation table, const Row *row, bool meets_predicate);
extern void rows_delete_current(RowScan *scan);

/*
 * False if another transaction has deleted the row.  With `deleter`, this does not wait for one
 * that is still open, but names it.
 */
extern bool rows_try_delete_current(RowScan *scan, TransactionId *deleter);

/* Stores scan->row, with the caller's changes, in place of the current row. */
extern void rows_update_current(RowScan *scan);

/*
 * For tables whose first column is the primary key.  These see the latest committed rows, whatever
 * the isolation level.  Replacing a row with NULL deletes it.
 */
extern bool rows_fetch(RowScan *scan, const char *table, Datum key);
extern List *rows_fetch_all(const char *table); /* of Row */
extern void rows_replace(const char *table, Datum key, const Row *row);

/* Makes others who ask for the same lock wait until the transaction ends.  It blocks no reader. */
extern bool rows_lock_for_producer(Relation table, int producer, bool wait);

/* For tables whose key is a producer's number.  The two that write take the lock above. */
#define rows_fetch_for_producer(scan, table, producer)                                             \
	rows_fetch(scan, table, Int32GetDatum(producer))
extern void rows_delete_for_producer(const char *table, int producer);
extern void rows_replace_for_producer(const char *table, const Row *row);

#endif

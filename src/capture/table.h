/* A capture as it applies to one table or partition, cached in each backend. */
#ifndef CAPTURE_TABLE_H
#define CAPTURE_TABLE_H

#include "access/htup.h"
#include "utils/relcache.h"

#include "capture/condition.h"
#include "serialize/types.h"

/* What the current transaction has done to a captured table, shared by its partitions. */
typedef struct SentSoFar
{
	Oid table;
	TransactionId xid;
	CommandId newest_sent; /* the latest command whose change has been sent, if xid is current */
	TransactionId truncating_xid;
	CommandId truncating_command;

	/* The commands of transaction moving_xid that have taken an event's row out of a partition. */
	TransactionId moving_xid;
	List *moving_commands;
} SentSoFar;

/* An index that finds the one row that has a key. */
typedef struct KeyIndex
{
	Oid oid; /* invalid if the key is not known to identify a row */
	bool deferrable;
	bool spans_partitions; /* another partition may have the same key */
} KeyIndex;

typedef struct CapturedTable
{
	Oid relation;
	const Definition *definition;
	Bytes topic; /* null if each row names its own */
	TupleDesc desc;
	RowShape *key;
	RowShape *value;
	TupleDesc key_record; /* the same two as row types */
	TupleDesc value_record;
	RowFilter *condition; /* NULL if there is none */
	List *masks;		  /* of Mask */
	bool sends_unchanged; /* an update that changes no published column */
	bool key_is_lost;	  /* DDL has left the key without its index or its NOT NULL */
	KeyIndex key_index;
	SentSoFar *so_far;
	const void *format_state;
} CapturedTable;

/* A row of this size still fits in one allocation when it is escaped, and twice in an envelope. */
#define MAX_ROW_SIZE ((size_t) 64 * 1024 * 1024)

/* One version of a row.  The arrays follow the table's descriptor. */
typedef struct Image
{
	Datum *values;
	bool *nulls;
	bool published;		/* it meets the condition */
	const char *defect; /* or NULL; why its values cannot be sent */
} Image;

/*
 * The capture that has a trigger of this name on the relation, or NULL.  Valid until the end of
 * the transaction.
 */
extern const CapturedTable *captured_table(Relation relation, const char *trigger_name);

/* Allocates in the current memory context, and points into the tuple. */
extern Image image_of_tuple(const CapturedTable *table, HeapTuple tuple);

/* The full size of a column's value if it is stored out of line, or else 0. */
extern size_t toasted_size(const CapturedTable *table, const Image *row, int index);

/* Whether two rows, perhaps of different partitions, have the very same values in these shapes. */
extern bool same_values(const RowShape *a_shape, const Image *a, const RowShape *b_shape,
						const Image *b);

extern bool key_has_null(const CapturedTable *table, const Image *image);

/* The key's columns, under the names that they have in messages. */
extern RowShape *key_shape(const Definition *definition, TupleDesc desc);

/* Some columns of a table, by name.  Names that it lacks are left out. */
extern RowShape *shape_of_names(TupleDesc desc, List *names);

#endif

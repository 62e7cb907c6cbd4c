/*
 * The reasons why a capture's topic may disagree with its table.
 *
 * Transactions that change different partitions must not wait for each other here.  So each fault
 * is a row with an id of its own, and no row is ever updated.  The rows are read with SnapshotSelf,
 * which takes no predicate lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "capture/format.h"
#include "capture/state/faults.h"
#include "pg/catalog.h"
#include "pg/rows.h"

#define FAULTS "capture_faults"
#define PID_BITS 22

/* The columns of kproducer.capture_faults. */
enum
{
	TABLE,
	ID,
	KIND,
	CAUSE,
	PARTITION
};

static const char *const kind_names[] = {[FAULT_TRIGGER] = "trigger",
										 [FAULT_KEY] = "key",
										 [FAULT_CONDITION] = "condition",
										 [FAULT_STALE_KEYS] = "stale keys",
										 [FAULT_UNSENT_ROWS] = "unsent rows"};

bool
faults_are_tracked(void)
{
	/* The scripts create this table after everything else that captures need. */
	return OidIsValid(extension_relation_if_any("capture_dependencies"));
}

static void
begin_scan(RowScan *scan, Oid table, LOCKMODE lock)
{
	rows_begin(scan, rows_open(FAULTS, lock), "pkey", ForwardScanDirection, SnapshotSelf,
			   EQ(TABLE, ObjectIdGetDatum(table)));
}

static Fault
fault_of_row(const Row *row)
{
	Fault fault = {FAULT_TRIGGER, row_text(row, CAUSE),
				   row->nulls[PARTITION] ? InvalidOid : DatumGetObjectId(row->values[PARTITION]),
				   DatumGetInt64(row->values[ID])};

	while (fault.kind < FAULT_UNSENT_ROWS &&
		   strcmp(row_text(row, KIND), kind_names[fault.kind]) != 0)
		fault.kind++;
	return fault;
}

List *
faults_of(Oid table, FaultKind kind)
{
	List *faults = NIL;
	RowScan scan;

	if (!faults_are_tracked())
		return NIL;
	begin_scan(&scan, table, AccessShareLock);
	while (rows_next(&scan))
	{
		Fault fault = fault_of_row(&scan.row);

		if (kind == ALL_FAULTS || fault.kind == kind)
			faults = lappend(faults, memcpy(palloc(sizeof(Fault)), &fault, sizeof(Fault)));
	}
	rows_end(&scan);
	table_close(scan.table, AccessShareLock);
	return faults;
}

/* The time in milliseconds, then the process id: unique, and growing. */
static int64
next_id(void)
{
	static int64 last_ms;

	last_ms = Max(last_ms + 1, GetCurrentTimestamp() / 1000);
	return last_ms << PID_BITS | MyProcPid;
}

/*
 * Returns false if this transaction has stored the same fault already.  Unsent rows get a new id
 * each time, which tells a running backfill to start again.
 */
static bool
store(Oid table, const Fault *fault)
{
	bool is_ours = false;
	bool is_there = false;
	RowScan scan;

	begin_scan(&scan, table, RowExclusiveLock);
	while (!is_ours && rows_next(&scan))
	{
		Fault stored = fault_of_row(&scan.row);

		if (stored.kind != fault->kind || stored.partition != fault->partition ||
			strcmp(stored.cause, fault->cause) != 0)
			continue;
		is_ours = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.tuple->t_data));
		is_there = is_ours || fault->kind != FAULT_UNSENT_ROWS;
		if (!is_there)
			rows_try_delete_current(&scan, &(TransactionId){0}); /* without waiting */
	}
	rows_end(&scan);
	if (!is_there)
	{
		Row row = {{ObjectIdGetDatum(table),
					Int64GetDatum(next_id()), [PARTITION] = ObjectIdGetDatum(fault->partition)}};

		row.nulls[PARTITION] = !OidIsValid(fault->partition);
		row_set_text(&row, KIND, kind_names[fault->kind]);
		row_set_text(&row, CAUSE, fault->cause);
		rows_insert(scan.table, &row);
	}
	table_close(scan.table, NoLock);
	return !is_ours;
}

/* What the capture's own arguments leave out is no fault. */
static bool
matters(const Definition *definition, const Fault *fault)
{
	return fault->kind != FAULT_STALE_KEYS ||
		   (definition->key_columns != NIL && definition->sends[OP_DELETE]);
}

static bool
is_news(const Definition *definition, const Fault *fault)
{
	host_assert(fault->cause != NULL && fault->kind < ALL_FAULTS);
	if (!matters(definition, fault))
		return false;
	if (fault->kind == FAULT_KEY)
		CacheInvalidateRelcacheByRelid(definition->table);
	return !faults_are_tracked() || store(definition->table, fault);
}

void
fault_record(const Definition *definition, Fault fault)
{
	is_news(definition, &fault);
}

void
fault_report(const Definition *definition, Fault fault)
{
	if (is_news(definition, &fault))
		ereport(WARNING,
				errmsg("the capture of table %s needs %s", table_sql_name(definition->table),
					   fault.kind == FAULT_UNSENT_ROWS ? "a backfill" : "attention"),
				errdetail_internal("%s", fault.cause),
				errhint("%s", fault_remedy(definition, &fault)));
}

/* With `only`, just that fault. */
static void
clear(Oid table, FaultKind kind, const Fault *only)
{
	RowScan scan;

	if (!faults_are_tracked())
		return;
	begin_scan(&scan, table, RowExclusiveLock);
	while (rows_next(&scan))
	{
		Fault stored = fault_of_row(&scan.row);

		if ((kind != ALL_FAULTS && stored.kind != kind) || (only != NULL && stored.id != only->id))
			continue;
		rows_try_delete_current(&scan, NULL);
		if (stored.kind == FAULT_KEY && get_rel_name(table) != NULL)
			CacheInvalidateRelcacheByRelid(table);
	}
	rows_end(&scan);
	table_close(scan.table, NoLock);
	CommandCounterIncrement();
}

void
faults_clear(Oid table, FaultKind kind)
{
	clear(table, kind, NULL);
}

void
fault_clear(Oid table, const Fault *fault)
{
	clear(table, fault->kind, fault);
}

/* Such a fault belongs to no table, so it is stored under the table of faults itself. */
static Fault
left_keys(const Definition *definition)
{
	return (Fault){FAULT_STALE_KEYS,
				   psprintf("An earlier capture left keys in topic \"%s\" of producer \"%s\".",
							definition->topic, definition->producer)};
}

void
faults_leave_topic(const Definition *definition, bool table_had_rows)
{
	if (!faults_are_tracked() || definition->format->is_log)
		return;

	Fault fault = left_keys(definition);

	if ((table_had_rows && matters(definition, &fault)) ||
		faults_of(definition->table, FAULT_STALE_KEYS) != NIL)
		store(extension_relation(FAULTS), &fault);
}

void
faults_enter_topic(const Definition *definition, bool accepts_keys)
{
	if (!faults_are_tracked() || definition->format->is_log)
		return;

	Fault fault = left_keys(definition);
	List *left = faults_of(extension_relation(FAULTS), FAULT_STALE_KEYS);
	ListCell *cell;

	foreach (cell, left)
	{
		if (strcmp(((Fault *) lfirst(cell))->cause, fault.cause) != 0)
			continue;
		fault_clear(extension_relation(FAULTS), lfirst(cell));
		if (accepts_keys || !definition->sends[OP_DELETE])
			continue;
		fault_report(definition, fault);

		/* Even if the table has no key yet: a restore adds that last. */
		store(definition->table, &fault);
	}
}

char *
fault_remedy(const Definition *definition, const Fault *fault)
{
	const char *table = table_literal(definition->table);

	switch (fault->kind)
	{
		case FAULT_TRIGGER:
			return psprintf("To mend the triggers, SELECT kproducer.alter_capture(%s).", table);
		case FAULT_KEY:
			return psprintf(
				"Deletes are not sent meanwhile. Give the key a unique index on NOT NULL "
				"columns, or SELECT kproducer.alter_capture(%s, key_columns => ...).",
				table);
		case FAULT_CONDITION:
			return psprintf("Messages are held meanwhile. SELECT kproducer.alter_capture(%s, "
							"condition => ...), and discard them.",
							table);
		case FAULT_STALE_KEYS:
			return psprintf(
				"Consumers of topic \"%s\" may have keys that the table has not. To start "
				"afresh, SELECT kproducer.alter_capture(%s, topic => ...). If those keys "
				"are gone or may stay, SELECT kproducer.alter_capture(%s, "
				"accept_stale_keys => true).",
				definition->topic, table, table);
		default:
			return psprintf("To publish the rows, CALL kproducer.backfill(%s).",
							table_literal(fault_backfill_target(definition, fault)));
	}
}

Oid
fault_backfill_target(const Definition *definition, const Fault *fault)
{
	List *over = OidIsValid(fault->partition) ? definitions_over(fault->partition) : NIL;

	/* Given a partition, backfill serves the nearest capture, which may be another. */
	return over != NIL && ((Definition *) linitial(over))->table == definition->table
			   ? fault->partition
			   : definition->table;
}

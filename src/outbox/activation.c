/*
 * The activation mark is a row that names its own database.  pg_dump leaves it out, a template copy
 * has another database OID, and a trigger keeps it from a logical subscriber.  Physical copies and
 * pg_upgrade keep it.
 *
 * The relay keeps its notes in a table of its own, so that it never waits for a user's transaction.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "outbox/activation.h"
#include "pg/rows.h"
#include "outbox/shared.h"

enum ActivationColumn
{
	ACTIVATION_PRODUCER,
	ACTIVATION_DATABASE,
	ACTIVATION_DIRECTORY,
	ACTIVATION_TOKEN,
	ACTIVATION_FORCED
};

enum NoteColumn
{
	NOTE_PRODUCER,
	NOTE_TOKEN,
	NOTE_FORCED,
	NOTE_BOOTSTRAP_SERVERS,
	NOTE_CLUSTER_ID,
	NOTE_HALT_REASON,
	NOTE_DIRECTORY
};

static bool
read_mark(int producer, RowScan *mark)
{
	return rows_fetch_for_producer(mark, "activations", producer) &&
		   DatumGetObjectId(mark->row.values[ACTIVATION_DATABASE]) == MyDatabaseId;
}

/* The inode of the data directory survives a move of its disk, but is not part of a base backup. */
static Datum
this_directory(void)
{
	struct stat directory;

	if (stat(DataDir, &directory) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not stat directory \"%s\": %m", DataDir));
	return Int64GetDatum((int64) directory.st_ino);
}

static bool
names_this_directory(const Row *row, int column)
{
	return !row->nulls[column] &&
		   DatumGetInt64(row->values[column]) == DatumGetInt64(this_directory());
}

static char *
get_text(const Row *row, int column)
{
	return row->nulls[column] ? NULL : TextDatumGetCString(row->values[column]);
}

static void
set_text(Row *row, int column, const char *value)
{
	row->nulls[column] = value == NULL;
	row->values[column] = value ? CStringGetTextDatum(value) : (Datum) 0;
}

void
activation_read(int producer, Activation *activation)
{
	RowScan scan;

	*activation = (Activation){.is_paused = rows_fetch_for_producer(&scan, "pauses", producer)};
	if (!read_mark(producer, &scan))
		return;
	activation->is_valid = true;
	activation->token = DatumGetInt64(scan.row.values[ACTIVATION_TOKEN]);
	activation->is_forced = DatumGetBool(scan.row.values[ACTIVATION_FORCED]);
	activation->is_successor = names_this_directory(&scan.row, ACTIVATION_DIRECTORY);

	if (!rows_fetch_for_producer(&scan, "relay_notes", producer) ||
		DatumGetInt64(scan.row.values[NOTE_TOKEN]) != activation->token)
		return;
	activation->is_forced = DatumGetBool(scan.row.values[NOTE_FORCED]);
	activation->is_successor = names_this_directory(&scan.row, NOTE_DIRECTORY);
	activation->bootstrap_servers = get_text(&scan.row, NOTE_BOOTSTRAP_SERVERS);
	activation->cluster_id = get_text(&scan.row, NOTE_CLUSTER_ID);
	activation->halt_reason = get_text(&scan.row, NOTE_HALT_REASON);
}

bool
activation_was_seen(int producer, Oid ring)
{
	static Oid seen_in[MAX_PRODUCERS_PER_DATABASE];
	RowScan mark;

	if (seen_in[producer] == ring)
		return true;
	if (!read_mark(producer, &mark))
		return false;
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(mark.tuple->t_data)))
		seen_in[producer] = ring;
	return true;
}

void
activation_pause(int producer)
{
	rows_replace_for_producer("pauses", &(Row){.values = {Int32GetDatum(producer)}});
}

void
activation_resume(int producer, bool force)
{
	Slot *slot = slot_acquire(producer);
	RowScan mark;
	int64 token;

	if (!read_mark(producer, &mark))
		slot_reseed(slot);
	if (!pg_strong_random(&token, sizeof(token)))
		elog(ERROR, "could not generate a random number");

	rows_delete_for_producer("pauses", producer);
	rows_replace_for_producer(
		"activations",
		&(Row){.values = {Int32GetDatum(producer), ObjectIdGetDatum(MyDatabaseId), this_directory(),
						  Int64GetDatum(token), BoolGetDatum(force)}});
	slot_keep(slot);
}

void
activation_annotate(int producer, const Activation *activation)
{
	Row row = {.values = {Int32GetDatum(producer), Int64GetDatum(activation->token),
						  BoolGetDatum(activation->is_forced), [NOTE_DIRECTORY] = this_directory()},
			   .nulls = {[NOTE_DIRECTORY] = !activation->is_successor}};

	set_text(&row, NOTE_BOOTSTRAP_SERVERS, activation->bootstrap_servers);
	set_text(&row, NOTE_CLUSTER_ID, activation->cluster_id);
	set_text(&row, NOTE_HALT_REASON, activation->halt_reason);
	rows_replace_for_producer("relay_notes", &row);
}

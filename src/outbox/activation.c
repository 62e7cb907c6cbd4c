/*
 * An activation is a row that names its own database.  pg_dump leaves it out, a template copy
 * has another database OID, and a trigger keeps it from a logical subscriber.  Physical copies and
 * pg_upgrade keep it.
 *
 * What the relay finds out goes to a second table, so that it never waits for a user's transaction.
 * A row there counts only while it has the activation's token, so resume() makes it void.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "miscadmin.h"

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

enum RelayColumn
{
	RELAY_PRODUCER,
	RELAY_TOKEN,
	RELAY_FORCED,
	RELAY_BOOTSTRAP_SERVERS,
	RELAY_CLUSTER_ID,
	RELAY_PAUSE_REASON,
	RELAY_DIRECTORY
};

static bool
fetch_activation(int producer, RowScan *scan)
{
	return rows_fetch_for_producer(scan, "activations", producer) &&
		   DatumGetObjectId(scan->row.values[ACTIVATION_DATABASE]) == MyDatabaseId;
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

void
activation_read(int producer, Activation *activation)
{
	RowScan scan;

	*activation = (Activation){.is_paused = rows_fetch_for_producer(&scan, "pauses", producer)};
	activation->is_pause_uncommitted =
		activation->is_paused &&
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(scan.tuple->t_data));
	if (!fetch_activation(producer, &scan))
		return;
	activation->is_valid = true;
	activation->token = DatumGetInt64(scan.row.values[ACTIVATION_TOKEN]);
	activation->is_forced = DatumGetBool(scan.row.values[ACTIVATION_FORCED]);
	activation->is_successor = names_this_directory(&scan.row, ACTIVATION_DIRECTORY);

	if (!rows_fetch_for_producer(&scan, "relay_notes", producer) ||
		DatumGetInt64(scan.row.values[RELAY_TOKEN]) != activation->token)
		return;
	activation->is_forced = DatumGetBool(scan.row.values[RELAY_FORCED]);
	activation->is_successor = names_this_directory(&scan.row, RELAY_DIRECTORY);
	activation->bootstrap_servers = row_text(&scan.row, RELAY_BOOTSTRAP_SERVERS);
	activation->cluster_id = row_text(&scan.row, RELAY_CLUSTER_ID);
	activation->pause_reason = row_text(&scan.row, RELAY_PAUSE_REASON);
}

bool
activation_was_seen(int producer, Oid ring)
{
	static Oid seen_in[MAX_PRODUCERS_PER_DATABASE];
	RowScan scan;

	if (seen_in[producer] == ring)
		return true;
	if (!fetch_activation(producer, &scan))
		return false;
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(scan.tuple->t_data)))
		seen_in[producer] = ring;
	return true;
}

void
activation_lock_pause(int producer)
{
	Relation table = rows_open("pauses", RowExclusiveLock);

	rows_lock_for_producer(table, producer, true);
	table_close(table, NoLock);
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
	RowScan scan;
	int64 token;

	if (!fetch_activation(producer, &scan))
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
activation_save(int producer, const Activation *activation)
{
	Row row = {
		.values = {Int32GetDatum(producer), Int64GetDatum(activation->token),
				   BoolGetDatum(activation->is_forced), [RELAY_DIRECTORY] = this_directory()},
		.nulls = {[RELAY_DIRECTORY] = !activation->is_successor}};

	row_set_text(&row, RELAY_BOOTSTRAP_SERVERS, activation->bootstrap_servers);
	row_set_text(&row, RELAY_CLUSTER_ID, activation->cluster_id);
	row_set_text(&row, RELAY_PAUSE_REASON, activation->pause_reason);
	rows_replace_for_producer("relay_notes", &row);
}

#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "storage/lmgr.h"

#include "outbox/gateway.h"
#include "outbox/held/decisions.h"
#include "outbox/read/receipts.h"
#include "outbox/write/stage.h"
#include "pg/catalog.h"

#define SOURCES_TABLE "sources"
#define BATCHES_TABLE "batches"

/*
 * A report names each held message, so this bounds its size.  Only one huge transaction can have
 * more by itself.  The source then keeps all of it, until fewer are held.
 */
#define MAX_HELD_IN_REPORT "100000"
#define MAX_BATCHES_IN_REPORT 1000

enum SourceColumn
{
	SOURCE_PRODUCER,
	SOURCE_TERM,
	SOURCE_DOUBTED_AT,
	SOURCE_DOUBTED_TOKEN
};

bool
stored_source_read(int producer, StoredSource *source)
{
	RowScan scan;

	*source = (StoredSource){0};
	if (!OidIsValid(extension_relation_if_any(SOURCES_TABLE)) ||
		!rows_fetch_for_producer(&scan, SOURCES_TABLE, producer))
		return false;
	source->has_term = !scan.row.nulls[SOURCE_TERM];
	if (source->has_term)
		source->term = *DatumGetUUIDP(scan.row.values[SOURCE_TERM]);
	source->doubted_at = row_text(&scan.row, SOURCE_DOUBTED_AT);
	source->doubted_token = DatumGetInt64(scan.row.values[SOURCE_DOUBTED_TOKEN]);
	return true;
}

void
stored_source_write(int producer, const StoredSource *source)
{
	Row row = {.values = {Int32GetDatum(producer), UUIDPGetDatum(&source->term), 0,
						  Int64GetDatum(source->doubted_token)}};

	row.nulls[SOURCE_TERM] = !source->has_term;
	row_set_text(&row, SOURCE_DOUBTED_AT, source->doubted_at);
	rows_replace_for_producer(SOURCES_TABLE, &row);
}

/*
 * Replaces the active snapshot with one that sees the transaction's own changes.  The tables are
 * locked first, for the reason in ring.h, and stay so.
 */
static void
read_receipt(int producer, Cursor *receipt)
{
	Ring *ring = ring_open(producer);

	LockRelationOid(extension_relation(BATCHES_TABLE), AccessShareLock);
	LockRelation(ring->held, AccessShareLock);
	LockRelation(ring->released, AccessShareLock);
	CommandCounterIncrement();
	PopActiveSnapshot();
	PushActiveSnapshot(GetLatestSnapshot());
	receipts_last(ring, GetActiveSnapshot(), receipt);
	ring_close(ring);
}

void
batch_store(int producer, const pg_uuid_t *batch, int64 bytes)
{
	Relation table = rows_open(BATCHES_TABLE, RowExclusiveLock);
	Cursor receipt;

	read_receipt(producer, &receipt);
	rows_insert(table, &(Row){.values = {Int32GetDatum(producer), UUIDPGetDatum(batch),
										 Int64GetDatum(stage_write_now(producer)),
										 Int64GetDatum(receipt.holds), Int64GetDatum(bytes),
										 Int64GetDatum(-1)}});
	table_close(table, NoLock);
}

/*
 * Runs a statement with the producer as $1 and a text as $2.  One that only reads uses the
 * active snapshot, so it agrees with a receipt that was read under that.  Call SPI_finish() after
 * it.
 */
static void
run(bool only_reads, const char *statement, int producer, const char *argument)
{
	SPI_connect();
	SPI_execute_with_args(statement, 2, (Oid[]){INT4OID, TEXTOID},
						  (Datum[]){Int32GetDatum(producer), CStringGetTextDatum(argument)}, NULL,
						  only_reads, 0);
}

static Datum
result(uint64 row, int column)
{
	bool isnull;

	return SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column + 1, &isnull);
}

void
stored_source_adopt_identity(int producer, const pg_uuid_t *identity)
{
	run(false, "UPDATE kproducer.producers SET identity = $2::uuid WHERE number = $1", producer,
		DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(identity))));
	SPI_finish();
}

/* A SQL condition: whether the cursor covers all of the batch's position. */
static char *
covered_by(const Cursor *cursor)
{
	StringInfoData condition;

	initStringInfo(&condition);
	appendStringInfo(&condition, "(position <= %lld", (long long) cursor->high_water);
	for (int i = 0; i < cursor->gap_count; i++)
		appendStringInfo(&condition, " AND position <> %lld", (long long) cursor->gaps[i]);
	appendStringInfoChar(&condition, ')');
	return condition.data;
}

int64
batches_pending_bytes(int producer, bool *has_unreported)
{
	Cursor receipt;

	read_receipt(producer, &receipt);
	run(true,
		psprintf("SELECT coalesce(sum(bytes) FILTER (WHERE NOT %s), 0)::bigint, count(*) > 0 "
				 "FROM kproducer.batches WHERE producer = $1 AND reported_held < 0",
				 covered_by(&receipt)),
		producer, "");

	int64 bytes = DatumGetInt64(result(0, 0));

	*has_unreported = DatumGetBool(result(0, 1));
	SPI_finish();
	return bytes;
}

List *
batches_not_stored(int producer, const char *claimed)
{
	MemoryContext caller = CurrentMemoryContext;
	List *batches = NIL;

	run(false,
		"SELECT batch FROM unnest($2::uuid[]) WITH ORDINALITY AS claimed (batch, number) WHERE NOT "
		"EXISTS "
		"(SELECT FROM kproducer.batches WHERE producer = $1 AND id = batch) ORDER BY number",
		producer, claimed);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		if (result(i, 0))
			batches =
				lappend(batches, memcpy(palloc(UUID_LEN), DatumGetUUIDP(result(i, 0)), UUID_LEN));
	SPI_finish();
	return batches;
}

bool
batches_outlive_claim(int producer, const char *claimed)
{
	Cursor receipt;

	read_receipt(producer, &receipt);
	run(true,
		psprintf("SELECT FROM kproducer.batches WHERE producer = $1 AND NOT %s "
				 "AND id NOT IN (SELECT unnest($2::uuid[])) LIMIT 1",
				 covered_by(&receipt)),
		producer, claimed);

	bool found = SPI_processed > 0;

	SPI_finish();
	return found;
}

void
batches_disown_others(int producer, const char *claimed)
{
	run(false,
		"DELETE FROM kproducer.batches WHERE producer = $1 AND id NOT IN (SELECT "
		"unnest($2::uuid[]))",
		producer, claimed);
	SPI_finish();
}

#define BATCH_POSITIONS "(SELECT position FROM kproducer.batches WHERE producer = $1)"

bool
batches_drop(int producer, bool with_suspects)
{
	if (with_suspects)
	{
		run(false,
			"WITH kept AS (DELETE FROM kproducer.suspect_messages WHERE producer = $1) "
			"DELETE FROM kproducer.suspect_partitions WHERE producer = $1",
			producer, "");
		SPI_finish();
	}
	run(false,
		"SELECT id FROM kproducer.held_messages WHERE producer = $1 AND position "
		"IN " BATCH_POSITIONS " ORDER BY number DESC",
		producer, "");
	for (uint64 i = 0; i < SPI_processed; i++)
		decide_message(producer, DECISION_DISCARD, DatumGetUUIDP(result(i, 0))->data);
	SPI_finish();
	for (int segment = 0; segment < RING_SIZE; segment++)
	{
		run(false,
			psprintf(
				"DELETE FROM kproducer.chunks_%d_%d WHERE position = ANY (ARRAY" BATCH_POSITIONS
				")",
				producer, segment),
			producer, "");
		SPI_finish();
	}
	run(false, "DELETE FROM kproducer.batches WHERE producer = $1", producer, "");

	bool had_any = SPI_processed > 0;

	SPI_finish();
	return had_any;
}

/* Moves the cursor back to the last round whose markers have all arrived.  False if that is
 * unknown. */
static bool
find_stable_receipt(int producer, Cursor *cursor)
{
	Ring *ring = ring_open(producer);

	receipts_last_stable(ring, GetActiveSnapshot(), cursor);
	ring_close(ring);

	/* The rounds of a suspect partition count as stable, since the relay keeps their messages. */
	run(true, "SELECT FROM kproducer.suspect_messages WHERE producer = $1 LIMIT 1", producer, "");

	bool has_suspects = SPI_processed > 0;

	SPI_finish();
	return !has_suspects;
}

int64
batches_unheld_count(int producer)
{
	Cursor receipt;

	read_receipt(producer, &receipt);
	if (!find_stable_receipt(producer, &receipt))
		return -1;
	return receipt.releases + decision_totals(producer).discarded;
}

bool
batches_prepare_report(int producer, bool of_held, bool awaits_markers, BatchReport *report)
{
	MemoryContext caller = CurrentMemoryContext;
	Cursor certain;

	read_receipt(producer, &certain);
	if (awaits_markers && !find_stable_receipt(producer, &certain))
		return false;

	/* A release above the cursor's count may yet be undone, so its message is still held. */
	run(true,
		psprintf(
			"WITH batch AS (SELECT * FROM kproducer.batches WHERE producer = $1 AND %s AND %s), "
			"held AS NOT MATERIALIZED ("
			" SELECT position, id, error FROM kproducer.held_messages"
			"  WHERE producer = $1 AND number > (SELECT min(holds_before) FROM batch)"
			" UNION ALL SELECT position, id, error FROM kproducer.released_messages"
			"  WHERE producer = $1 AND release_number > %lld), "
			"news AS (SELECT id, position, coalesce(count, 0) AS count FROM batch"
			" LEFT JOIN (SELECT position, count(*) FROM held GROUP BY 1) AS counted USING "
			"(position)"
			" WHERE coalesce(count, 0) <> reported_held AND coalesce(count, 0) "
			"<= " MAX_HELD_IN_REPORT "), "
			"chosen AS (SELECT * FROM (SELECT *, sum(count) OVER (ORDER BY position) FROM news) AS "
			"summed"
			" WHERE sum <= " MAX_HELD_IN_REPORT " ORDER BY position LIMIT %d) "
			"SELECT * FROM"
			" (SELECT array_agg(id)::text, array_agg(count)::text, count(*) = (SELECT count(*) "
			"FROM news)"
			"  FROM chosen) AS batches,"
			/* The source would refuse the whole report for one character that its encoding lacks.
			 */
			" (SELECT coalesce(array_agg(id), '{}')::text, coalesce(array_agg(regexp_replace("
			"  left(split_part(coalesce(error, 'waits at the gateway'), chr(10), 1), 150),"
			"  '[^ -~]', '?', 'g')), '{}')::text"
			"  FROM held WHERE position IN (SELECT position FROM chosen)) AS messages",
			of_held ? "true" : "reported_held < 0", covered_by(&certain),
			(long long) certain.releases, MAX_BATCHES_IN_REPORT),
		producer, "");
	MemoryContextSwitchTo(caller);

	bool has_news = result(0, 0) != 0;

	if (has_news)
		*report = (BatchReport){.batches = TextDatumGetCString(result(0, 0)),
								.counts = TextDatumGetCString(result(0, 1)),
								.is_complete = DatumGetBool(result(0, 2)),
								.held = TextDatumGetCString(result(0, 3)),
								.errors = TextDatumGetCString(result(0, 4))};
	SPI_finish();
	return has_news;
}

void
batches_note_report(int producer, const BatchReport *report)
{
	run(false,
		psprintf(
			"WITH report AS (SELECT * FROM unnest('%s'::uuid[], '%s'::bigint[]) AS t (batch, "
			"count)), "
			"done AS (DELETE FROM kproducer.batches"
			" WHERE producer = $1 AND id = ANY (ARRAY(SELECT batch FROM report WHERE count = 0))) "
			"UPDATE kproducer.batches SET reported_held = count FROM report"
			" WHERE producer = $1 AND id = batch AND count > 0",
			report->batches, report->counts),
		producer, "");
	SPI_finish();
}

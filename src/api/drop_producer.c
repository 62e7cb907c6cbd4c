/*
 * kproducer.drop_producer().  Its receipts stay, so a later producer with the same number goes on
 * from its last position, as it would after a change of transactional.id.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "outbox/purge.h"
#include "outbox/read/replay.h"
#include "outbox/ring.h"
#include "outbox/segments.h"
#include "pg/catalog.h"
#include "settings/tables.h"

#define OF_PRODUCER " WHERE producer OPERATOR(pg_catalog.=) $1"
#define OF_PRODUCER_BY_NUMBER                                                                      \
	" s JOIN kproducer.producers p ON p.number OPERATOR(pg_catalog.=) s.producer "                 \
	"WHERE p.name OPERATOR(pg_catalog.=) $1"

/* Whether the query finds a row, among all that are committed by now. */
static bool
finds_any(const char *query, const Producer *producer)
{
	Oid type = TEXTOID;
	Datum name = CStringGetTextDatum(producer->name);

	SPI_connect();
	PushCopiedSnapshot(GetLatestSnapshot());
	if (SPI_execute_with_args(query, 1, &type, &name, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query);

	bool found = SPI_processed > 0;

	PopActiveSnapshot();
	SPI_finish();
	return found;
}

static void
refuse(const Producer *producer, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop producer \"%s\" because it has %s", producer->name, what),
			errhint("%s", hint));
}

/*
 * Waits for the transactions that are committing messages or are prepared, and keeps others from
 * getting that far.  Those that have sent already fail at their commit: see send/commit_check.c.
 */
static void
lock_out_senders(int producer)
{
	segments_lock(producer, true);
	for (int segment = 0; segment < RING_SIZE; segment++)
		table_close(ring_open_table(RING_CHUNKS, producer, segment, ShareLock), NoLock);
	LockRelationOid(extension_relation("capture_definition"), ShareLock);
}

/* The hint names the producer, since a purge without one empties them all. */
static void
refuse_to_lose(const Producer *producer, const char *what, const char *remedy)
{
	refuse(
		producer, what,
		psprintf("%s, or give them up with kproducer.purge(undelivered => true, producer => %s).",
				 remedy, quote_literal_cstr(producer->name)));
}

static void
empty_outbox(const Producer *producer)
{
	if (replay_is_requested(producer->number) ||
		finds_any("SELECT FROM kproducer.outbox" OF_PRODUCER
				  " AND state OPERATOR(pg_catalog.<>) 'delivered'",
				  producer))
		refuse_to_lose(producer, "undelivered messages",
					   "Wait until kproducer.outbox shows them as delivered");
	if (finds_any("SELECT FROM kproducer.suspect_messages" OF_PRODUCER_BY_NUMBER, producer))
		refuse_to_lose(producer, "messages that Kafka has yet to show to consumers",
					   "Bring back the partitions that kproducer.status names");
	purge(producer->number, producer->name, false);
	if (finds_any("SELECT FROM kproducer.outbox" OF_PRODUCER, producer))
		refuse_to_lose(producer, "delivered messages that are still needed",
					   "Let it run until Kafka has confirmed them and the acknowledgement "
					   "interceptors have seen them");
	if (finds_any("SELECT FROM kproducer.suspect_partitions" OF_PRODUCER_BY_NUMBER, producer))
		ereport(WARNING,
				errmsg("producer \"%s\" may leave a Kafka transaction open on an offline partition",
					   producer->name),
				errhint("If consumers stall there once it is back, use \"find-hanging\" and "
						"\"abort\" of kafka-transactions.sh."));
}

/* Takes a table whose primary key starts with the producer's number. */
static void
delete_rows(const char *name, int producer)
{
	Relation table = rows_open(name, RowExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	RowScan scan;

	rows_begin(&scan, table, "pkey", ForwardScanDirection, snapshot,
			   EQ(0, Int32GetDatum(producer)));
	while (rows_next(&scan))
		rows_delete_current(&scan);
	rows_end(&scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
}

PG_FUNCTION_INFO_V1(kproducer_drop_producer);
Datum
kproducer_drop_producer(PG_FUNCTION_ARGS)
{
	require_preloaded();
	extension_check_version();
	PreventCommandIfReadOnly("kproducer.drop_producer()");
	require_argument(fcinfo, 0, "producer");
	tables_lock();
	tables_begin();

	/* Not producer_by_name(), which knows only those that have brokers. */
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const Producer *producer = producer_in_list(tables_read_producers(), name);

	if (producer == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("producer \"%s\" does not exist", name));
	lock_out_senders(producer->number);
	if (finds_any("SELECT FROM kproducer.capture_definition" OF_PRODUCER, producer))
		refuse(producer, "captures", "Call kproducer.uncapture() on those in kproducer.captures.");
	if (finds_any("SELECT FROM kproducer.capture_schemas" OF_PRODUCER, producer))
		refuse(producer, "captures", "Call kproducer.uncapture_schema().");
	if (producer_by_number(producer->number) != NULL)
		empty_outbox(producer);
	tables_delete_producer(producer->number);
	tables_end();
	delete_rows("suspect_partitions", producer->number);
	delete_rows("sources", producer->number);
	delete_rows("batches", producer->number);
	delete_rows("activations", producer->number);
	delete_rows("pauses", producer->number);
	tables_announce_change();
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

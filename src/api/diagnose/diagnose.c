/* kproducer.diagnose(): the entry point, and what its steps share. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

#include "api/diagnose/diagnosis.h"
#include "outbox/publications.h"
#include "outbox/workers/state.h"
#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/subtransaction.h"
#include "connect/credentials/answer.h"
#include "connect/link_transport.h"
#include "connect/source.h"
#include "settings/address.h"
#include "settings/functions/lookup.h"

#define MAX_TOPIC_LEN 249

PG_FUNCTION_INFO_V1(kproducer_diagnose);

/* Parts of a message come from brokers and files, in whatever encoding. */
static Datum
text_of(const char *message)
{
	int len = (int) strlen(message);

	return CStringGetTextDatum(pg_verifymbstr(message, len, true) ? message
																  : plain_text(message, len));
}

static void
add_row(Diagnosis *diagnosis, const char *step, bool ok, const char *detail, const char *hint)
{
	Datum values[] = {text_of(step), BoolGetDatum(ok), text_of(detail), text_of(hint ? hint : "")};
	bool nulls[] = {false, false, false, hint == NULL};

	tuplestore_putvalues(diagnosis->result->setResult, diagnosis->result->setDesc, values, nulls);
}

void
step_passed(Diagnosis *diagnosis, const char *step, const char *detail)
{
	add_row(diagnosis, step, true, detail, NULL);
}

void
step_failed(Diagnosis *diagnosis, const char *step, const char *detail, const char *hint)
{
	add_row(diagnosis, step, false, detail, hint);
}

void
wait_until(Diagnosis *diagnosis, int64 deadline_us)
{
	CHECK_FOR_INTERRUPTS();
	link_wait(diagnosis->link, deadline_us, extension_wait_event("KproducerDiagnose"));
	CHECK_FOR_INTERRUPTS();
}

const KafkaAnswer *
ask(Diagnosis *diagnosis, KafkaProbe *probe, KafkaQuestion question, const char *key,
	const char *topic)
{
	const KafkaAnswer *answer;
	int64_t wake_at;

	kafka_probe_ask(probe, question, key, topic);
	while ((answer = kafka_probe_poll(probe, loop_now_us(), &wake_at)) == NULL)
		wait_until(diagnosis, wake_at);
	return answer;
}

static List *
listed_topics(ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	List *topics = NIL;
	Datum topic;
	bool is_null;

	while (array_iterate(iterator, &topic, &is_null))
		if (!is_null)
			topics = lappend(topics, pnstrdup(TextDatumGetCString(topic), MAX_TOPIC_LEN + 1));
	return topics;
}

static List *
known_topics(const Producer *producer)
{
	const char *query =
		"SELECT ARRAY("
		"SELECT topic FROM kproducer.settings WHERE producer = $1 UNION "
		"SELECT topic FROM kproducer.captures WHERE producer = $1 UNION "
		"SELECT topic FROM kproducer.held WHERE producer = $1 ORDER BY 1 LIMIT 1000)";
	MemoryContext caller = CurrentMemoryContext;
	Oid type = TEXTOID;
	Datum name = CStringGetTextDatum(producer->name);
	bool is_null;

	SPI_connect();
	if (SPI_execute_with_args(query, 1, &type, &name, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the producer's topics");
	MemoryContextSwitchTo(caller);

	List *topics = listed_topics(DatumGetArrayTypeP(
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null)));

	SPI_finish();
	return topics;
}

/* The other steps run in this session, so they pass even where no relay can start. */
static void
diagnose_installation(Diagnosis *diagnosis)
{
	const char *installed = extension_mismatched_version();

	if (launcher == NULL)
		step_failed(diagnosis, "installation", "kproducer is not preloaded",
					"Add kproducer to \"shared_preload_libraries\" and restart the server.");
	if (installed)
		step_failed(
			diagnosis, "installation",
			psprintf("the library is version %s, and the extension is version %s",
					 KPRODUCER_VERSION, installed),
			"Run ALTER EXTENSION kproducer UPDATE, with the server running the newer library.");
}

static void
diagnose_settings(Diagnosis *diagnosis)
{
	const char *missing = settings_missing_secrets(diagnosis->producer->settings);
	ListCell *cell;

	if (missing != NULL)
		step_failed(diagnosis, "settings", psprintf("secrets are missing: %s", missing),
					"Give them again with kproducer.configure().");
	foreach (cell, unusable_functions(diagnosis->producer))
		step_failed(diagnosis, "settings",
					psprintf("%s, is missing or has changed its owner", strVal(lfirst(cell))),
					"Create the function again, or change the setting.");
}

static void
diagnose_publications(Diagnosis *diagnosis)
{
	ListCell *cell;

	foreach (cell, publications_of_extension())
		step_failed(diagnosis, "publication", psprintf(PUBLICATION_PROBLEM, strVal(lfirst(cell))),
					PUBLICATION_REMEDY);
}

static void
try_source(void *producer)
{
	/* After an error, the connection is closed with the subtransaction's memory. */
	MemoryContext connection =
		AllocSetContextCreate(CurTransactionContext, "kproducer source", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(connection);

	source_open(producer);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(connection);
}

static void
diagnose_source(Diagnosis *diagnosis)
{
	ErrorData *error = try_in_subtransaction(try_source, (Producer *) diagnosis->producer);

	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error)
		step_failed(diagnosis, "source", error->message,
					error->hint ? error->hint
								: "Check source.url, and that this server can reach it.");
	else
		step_passed(diagnosis, "source",
					"it has the SQL edition, and the role has the gateway's grants");
}

static void
diagnose_captures(Diagnosis *diagnosis)
{
	const char *query = "SELECT format('table %s: %s', tbl, state), detail FROM kproducer.captures "
						"WHERE producer = $1 AND state <> 'active' ORDER BY 1";
	Oid type = TEXTOID;
	Datum name = CStringGetTextDatum(diagnosis->producer->name);

	SPI_connect();
	if (SPI_execute_with_args(query, 1, &type, &name, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the producer's captures");
	for (uint64 i = 0; i < SPI_processed; i++)
		step_failed(diagnosis, "capture",
					SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1),
					SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 2));
	SPI_finish();
}

Datum
kproducer_diagnose(PG_FUNCTION_ARGS)
{
	Diagnosis *diagnosis = palloc0(sizeof(Diagnosis));
	char *error;

	diagnosis->producer =
		producer_by_name(PG_ARGISNULL(0) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(0)), false);

	List *topics = PG_ARGISNULL(1) ? known_topics(diagnosis->producer)
								   : listed_topics(PG_GETARG_ARRAYTYPE_P(1));

	InitMaterializedSRF(fcinfo, 0);
	diagnosis->result = (ReturnSetInfo *) fcinfo->resultinfo;
	diagnose_installation(diagnosis);
	diagnose_settings(diagnosis);
	diagnose_publications(diagnosis);
	diagnose_captures(diagnosis);
	if (setting_is_set(diagnosis->producer->settings, SETTING_SOURCE_URL))
		diagnose_source(diagnosis);
	if (resolve_bootstrap_servers(diagnosis->producer->settings, &error) == NULL)
	{
		step_failed(diagnosis, "settings", error, "Provide what bootstrap.servers refers to.");
		return (Datum) 0;
	}
	diagnosis->link = link_open(diagnosis->producer);
	PG_TRY();
	{
		if (diagnose_reach(diagnosis))
			diagnose_access(diagnosis, topics);
		diagnose_registry(diagnosis, topics);
	}
	PG_FINALLY();
	{
		transport_observe(&diagnosis->link->transport, NULL);
		kafka_probe_free(diagnosis->candidate);
		kafka_probe_free(diagnosis->probe);
		link_close(diagnosis->link);
	}
	PG_END_TRY();
	return (Datum) 0;
}

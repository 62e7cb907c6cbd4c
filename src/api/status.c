/* The rows of kproducer.status: what each producer is doing, why, and what to do about it. */
#include "postgres.h"

#include <math.h>

#include "access/xlog.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "settings/producers.h"
#include "outbox/activation.h"
#include "outbox/gateway.h"
#include "outbox/write/backlog.h"
#include "pg/catalog.h"
#include "outbox/workers/state.h"
#include "pg/unix_time.h"

#define EXACT_TRANSACTIONS 20000

enum StatusColumn
{
	STATUS_PRODUCER,
	STATUS_STATE,
	STATUS_PID,
	STATUS_PENDING,
	STATUS_HELD,
	STATUS_OLDEST_PENDING_AGE,
	STATUS_LAST_ERROR,
	STATUS_LAST_ERROR_AT,
	STATUS_DETAIL,
	STATUS_HINT,
	STATUS_PENDING_BYTES,
	STATUS_MESSAGES_PER_SECOND,
	STATUS_TIME_TO_CATCH_UP,
	STATUS_LAST_DELIVERY_AT
};

typedef struct Verdict
{
	const char *state;
	const char *detail;
	const char *hint;
} Verdict;

/* The state is NULL if nothing keeps the producer from publishing. */
static Verdict
judge_permission(const Activation *activation)
{
	if (RecoveryInProgress())
		return (Verdict){"standby", "only a primary publishes",
						 "This server takes over by itself when it is promoted."};
	if (!activation->is_valid)
		return (Verdict){"paused", "this database is a restored dump, a copy or a subscriber",
						 "If it is to publish in place of the original, call kproducer.resume()."};
	if (activation->pause_reason && strcmp(activation->pause_reason, PAUSED_FOR_RIVAL) == 0)
		return (Verdict){
			"paused", activation->pause_reason,
			"If this server is the one to publish, call kproducer.resume(force => true)."};
	if (activation->pause_reason && strcmp(activation->pause_reason, PAUSED_FOR_HISTORY) == 0)
		return (Verdict){"paused", activation->pause_reason,
						 "If it is to publish in place of the original, call kproducer.resume()."};
	if (activation->pause_reason)
		return (Verdict){
			"paused", activation->pause_reason,
			"Correct the address or, to publish to this cluster, call kproducer.resume()."};
	if (activation->is_paused)
		return (Verdict){"paused", "kproducer.pause() was called", "Call kproducer.resume()."};
	if (!publishing_enabled)
		return (Verdict){"disabled", "kproducer.enabled is off",
						 "Set kproducer.enabled = on and reload the configuration."};
	return (Verdict){0};
}

static Verdict
judge_relay(const Workers *workers, const Backlog *backlog)
{
	const WorkerState *worker = &workers->by_kind[WORKER_RELAY];
	Verdict verdict = {relay_state_name(workers->state)};

	if (worker->has_failed)
		return (Verdict){"failing", workers->last_error,
						 "The relay is started again every few seconds until the cause is gone."};
	if (worker->pid == 0 && launcher->is_out_of_workers)
		return (Verdict){"stopped", "no background worker slot is free",
						 "Raise max_worker_processes. The relay starts as soon as a slot is free."};
	if (worker->pid == 0 || workers->state == RELAY_RESTING)
		return (Verdict){relay_state_name(RELAY_STARTING)};

	if (workers->state == RELAY_RETRYING)
	{
		verdict.detail = workers->problem;
		verdict.hint = "Nothing is lost meanwhile. kproducer.diagnose() checks each step.";
	}
	else if (workers->state == RELAY_TAKING_OVER)
		verdict.detail = "making sure that the server that published last has stopped";
	else if (workers->state == RELAY_AWAITING_STANDBY)
	{
		verdict.detail = "the synchronous standbys have not confirmed the next messages";
		verdict.hint = "See pg_stat_replication and synchronous_standby_names.";
	}
	else if (workers->state == RELAY_IDLE || workers->state == RELAY_PUBLISHING)
	{
		verdict.state = relay_state_name(backlog->messages > 0 ? RELAY_PUBLISHING : RELAY_IDLE);
		if (backlog->messages > 0 && workers->problem[0] != '\0')
		{
			verdict.detail = workers->problem;
			verdict.hint = "Raise the quota, or send fewer bytes by setting compression.type.";
		}
	}
	return verdict;
}

/* The state is NULL if neither the source nor another gateway is in the way. */
static Verdict
judge_gateway(int producer, const Workers *workers)
{
	StoredSource source;
	bool is_identified = stored_source_read(producer, &source);

	if (workers->by_kind[WORKER_RELAY].has_failed)
		return (Verdict){0};
	if (workers->by_kind[WORKER_PULLER].has_failed)
		return (Verdict){
			"retrying", workers->last_error,
			"Messages wait at the source meanwhile. kproducer.diagnose() checks each step."};
	if (source.doubted_at)
		return (Verdict){
			"paused", "the source was pulled at another address before, and may be a copy",
			"If it has moved, call kproducer.resume(). If it is a copy, run this in it: SELECT "
			"kproducer.purge(undelivered => true); DELETE FROM kproducer.gateways."};
	if (workers->term_check.state == TERM_CHECK_RIVALLED)
		return (Verdict){"standby", "another gateway is publishing for this source",
						 "This one takes over by itself when the other stops."};
	if (workers->by_kind[WORKER_PULLER].pid == 0 && launcher->is_out_of_workers)
		return (Verdict){"stopped", "no background worker slot is free",
						 "Raise max_worker_processes."};
	if (!is_identified || workers->term_check.state == TERM_CHECK_ASKED)
		return (Verdict){"connecting", "waiting for the source"};
	return (Verdict){0};
}

static Verdict
judge(int producer, const Workers *workers, const Backlog *backlog)
{
	const char *installed = extension_mismatched_version();
	Activation activation;

	if (installed)
		return (Verdict){"failing",
						 psprintf("the library is version %s, and the extension is version %s",
								  KPRODUCER_VERSION, installed),
						 "Run ALTER EXTENSION kproducer UPDATE, with the server running the newer "
						 "library. Messages collect in the outbox meanwhile."};
	activation_read(producer, &activation);

	Verdict verdict = judge_permission(&activation);

	if (verdict.state && workers->state != RELAY_RESTING && workers->state != RELAY_STARTING)
		verdict.state = "pausing";
	if (verdict.state == NULL &&
		setting_is_set(producer_by_number(producer)->settings, SETTING_SOURCE_URL))
		verdict = judge_gateway(producer, workers);
	if (verdict.state == NULL)
		verdict = judge_relay(workers, backlog);
	if (verdict.detail == NULL && workers->by_kind[WORKER_ACKNOWLEDGER].has_failed)
	{
		verdict.detail = "an acknowledgement interceptor fails, so history is not reclaimed";
		verdict.hint = "Mend the function, or remove it from interceptors.on.acknowledgement.";
	}
	if (verdict.detail == NULL && backlog->held > 0)
	{
		verdict.detail = "some messages are held";
		verdict.hint = "kproducer.held says why.";
	}
	return verdict;
}

static void
set_text(Row *row, int column, const char *value)
{
	if (value && value[0])
		row_set(row, column, foreign_text_datum(value));
}

static void
set_time(Row *row, int column, TimestampTz value)
{
	if (value != 0)
		row_set(row, column, TimestampTzGetDatum(value));
}

static void
set_duration(Row *row, int column, int64 us)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = Max(us, 0);
	row_set(row, column, IntervalPGetDatum(interval));
}

static void
measure(int producer, Backlog *backlog)
{
	Ring *ring = ring_open(producer);

	PushCopiedSnapshot(GetLatestSnapshot());
	backlog_measure(ring, GetActiveSnapshot(), EXACT_TRANSACTIONS, backlog);
	PopActiveSnapshot();
	ring_close(ring);
}

/* Puts a further problem after the verdict's detail, and its remedy before the verdict's hint. */
static void
add_problem(Verdict *verdict, const char *detail, const char *hint)
{
	verdict->detail = verdict->detail ? psprintf("%s; %s", verdict->detail, detail) : detail;
	verdict->hint = verdict->hint ? psprintf("%s %s", hint, verdict->hint) : hint;
}

/* These can be true in any state. */
static void
add_other_problems(Verdict *verdict, const Producer *producer, const Backlog *backlog)
{
	const char *missing = settings_missing_secrets(producer->settings);
	int64 max_bytes = setting_int(producer->settings, SETTING_BACKLOG_MAX_BYTES);

	if (max_bytes >= 0 && backlog->bytes > max_bytes)
		add_problem(verdict, "the backlog exceeds backlog.max.bytes, so senders wait or fail",
					"Raise backlog.max.bytes to let them go on.");
	if (missing)
		add_problem(verdict, psprintf("secrets are missing: %s", missing),
					"Give the secrets again with kproducer.configure().");
}

static void
describe(const Producer *producer, Row *row)
{
	Slot *slot = slot_find(producer->number);
	TimestampTz now = GetCurrentTimestamp();
	Workers workers = {0};
	Backlog backlog;

	measure(producer->number, &backlog);

	if (slot)
		workers_read(slot, &workers);

	Verdict verdict = judge(producer->number, &workers, &backlog);
	double rate = rint(workers_messages_per_second(&workers, now) * 10) / 10;

	add_other_problems(&verdict, producer, &backlog);
	memset(row->nulls, true, sizeof(row->nulls));
	set_text(row, STATUS_PRODUCER, producer->name);
	set_text(row, STATUS_STATE, verdict.state);
	set_text(row, STATUS_DETAIL, verdict.detail);
	set_text(row, STATUS_HINT, verdict.hint);
	set_text(row, STATUS_LAST_ERROR, workers.last_error);
	set_time(row, STATUS_LAST_ERROR_AT, workers.last_error_at);
	set_time(row, STATUS_LAST_DELIVERY_AT, workers.last_delivery_at);
	row_set(row, STATUS_PENDING, Int64GetDatum(backlog.messages));
	row_set(row, STATUS_PENDING_BYTES, Int64GetDatum(backlog.bytes));
	row_set(row, STATUS_HELD, Int64GetDatum(backlog.held));
	row_set(row, STATUS_MESSAGES_PER_SECOND, Float8GetDatum(rate));
	if (workers.by_kind[WORKER_RELAY].pid != 0)
		row_set(row, STATUS_PID, Int32GetDatum(workers.by_kind[WORKER_RELAY].pid));
	if (backlog.messages > 0)
		set_duration(row, STATUS_OLDEST_PENDING_AGE, now + UNIX_TO_POSTGRES_US - backlog.oldest_us);
	if (backlog.messages == 0)
		set_duration(row, STATUS_TIME_TO_CATCH_UP, 0);
	else if (workers.state == RELAY_PUBLISHING && rate >= 1)
		set_duration(row, STATUS_TIME_TO_CATCH_UP,
					 (int64) Min((double) backlog.messages / rate * USECS_PER_SEC, 1e18));
}

PG_FUNCTION_INFO_V1(kproducer_status_rows);

Datum
kproducer_status_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	require_preloaded();
	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, all_producers())
	{
		Row row;

		describe(lfirst(cell), &row);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	PG_RETURN_VOID();
}

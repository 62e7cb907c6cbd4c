/*
 * The worker that makes a producer a gateway.  It claims batches at the source, stores each as one
 * transaction here, and tells the source when Kafka has their messages.
 *
 * An error ends the process, and the next one starts from what is stored here and there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "connect/source.h"
#include "net/loop.h"
#include "outbox/activation.h"
#include "outbox/gateway.h"
#include "outbox/held/decisions.h"
#include "outbox/read/receipts.h"
#include "relay/launcher.h"
#include "relay/worker.h"
#include "settings/tables.h"

/* Each claim costs the source a commit, so messages are left to collect for a moment. */
#define LEAST_POLL_US 4000
#define REPORT_INTERVAL_US 100000
#define IDLE_RECHECK_US 1000000

/* Beyond this the backlog waits at the source, where it is safe from the loss of this server. */
#define MAX_PENDING_BYTES ((int64) 64 * 1024 * 1024)

static Slot *slot;
static MemoryContext step_memory;
static MemoryContext batch_list_memory;
static Source *source;
static uint64 source_hash; /* of the settings that it was opened with */
static int64 most_poll_us;
static bool is_identified;
static bool is_attached;
static List *uncopied; /* batches that were claimed before this process attached */

static int64 pending_bytes;
static bool has_unreported = true;
static int64 last_claim_at;
static int64 next_poll_at;
static int64 next_report_at;

static const Producer *
begin(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(step_memory);

	const Producer *producer = producer_by_number(slot->producer);

	if (producer == NULL || ring_identity(slot->producer) != slot->ring)
		proc_exit(0);
	return producer;
}

static void
commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(step_memory);
}

static void
take_up_settings(uint64 requests)
{
	const Producer *producer = begin();
	const Settings *settings = producer->settings;
	Activation activation;

	activation_read(slot->producer, &activation);
	if (!setting_is_set(settings, SETTING_SOURCE_URL) || !activation.is_valid ||
		!publishing_enabled)
		worker_decline(requests);

	const char *url = setting_text(settings, SETTING_SOURCE_URL);
	uint64 hash = hash_bytes_extended((const unsigned char *) url, (int) strlen(url),
									  setting_bool(settings, SETTING_SOURCE_PASSWORD_REQUIRED));

	if (source && hash != source_hash)
		proc_exit(0);
	source_hash = hash;
	most_poll_us = setting_int(settings, SETTING_SOURCE_POLL_INTERVAL_MS) * US_PER_MS;
	MemoryContextSwitchTo(TopMemoryContext);

	Producer copy = {0};

	if (source == NULL)
		copy = (Producer){.name = pstrdup(producer->name), .settings = settings_copy(settings)};
	commit();
	MemoryContextSwitchTo(TopMemoryContext);
	if (source == NULL)
		source = source_open(&copy);
	MemoryContextSwitchTo(step_memory);
}

/* Makes the source's identity the producer's, so that all its gateways share one transactional.id.
 */
static void
identify(void)
{
	const char *addresses = source_link_addresses(source->link);
	StoredSource stored;
	Activation activation;
	pg_uuid_t identity;

	begin();
	activation_read(slot->producer, &activation);

	bool is_known = stored_source_read(slot->producer, &stored);
	bool was_doubted = stored.doubted_at != NULL;
	bool is_doubted_here = was_doubted && strcmp(stored.doubted_at, addresses) == 0;

	commit();
	is_identified = source_identify(
		source, is_doubted_here && stored.doubted_token != activation.token, &identity);

	const Producer *producer = begin();
	bool is_other = is_identified && memcmp(&identity, &producer->identity, UUID_LEN) != 0;

	if (is_other)
		stored_source_adopt_identity(slot->producer, &identity);
	if (is_identified ? is_other || was_doubted || !is_known : !is_doubted_here)
	{
		stored.has_term &= !is_other;
		stored.doubted_at = is_identified ? NULL : pstrdup(addresses);
		stored.doubted_token = activation.token;
		stored_source_write(slot->producer, &stored);
		tables_announce_change();
	}
	commit();
}

/* Returns whether there is more to report. */
static bool
report_once(bool of_held, bool awaits_markers)
{
	BatchReport report;

	begin();

	bool has_news = batches_prepare_report(slot->producer, of_held, awaits_markers, &report);

	if (has_news)
	{
		commit();
		source_finish(source, report.batches, report.held, report.errors);
		begin();
		batches_note_report(slot->producer, &report);
	}
	pending_bytes = batches_pending_bytes(slot->producer, &has_unreported);
	commit();
	return has_news && !report.is_complete;
}

/* Going through all held messages takes a while, so it gets at most a tenth of the time. */
static void
report(void)
{
	static int64 unheld_count = -1; /* released or discarded, as of the last look */
	static int64 next_look_at;
	int64 started_at = loop_now_us();

	begin();

	int64 count = batches_unheld_count(slot->producer);
	bool of_held = count >= 0 && count != unheld_count && started_at >= next_look_at;

	commit();

	bool has_more = (of_held || has_unreported) && report_once(of_held, true);
	int64 now = loop_now_us();

	if (of_held && !has_more)
	{
		unheld_count = count;
		next_look_at = now + 10 * (now - started_at);
	}
	next_report_at = has_more ? now : started_at + REPORT_INTERVAL_US;
	pgstat_report_stat(false);
}

/*
 * Another gateway may have published what this one still has, and newer messages after that.  The
 * source has all that is not known to be delivered, so the copies here are dropped and pulled
 * again. A gateway that takes over from itself goes on watching the markers of what it has sent.
 * Returns whether there were any copies.
 */
static bool
drop_copies(StoredSource *stored, const pg_uuid_t *new_term, const char *claimed, bool is_own)
{
	/* Those from a source that this one has replaced exist nowhere else. */
	begin();
	if (!stored->has_term)
		batches_disown_others(slot->producer, claimed);
	commit();
	while (report_once(true, !is_own))
		CHECK_FOR_INTERRUPTS();
	begin();

	bool had_copies = batches_drop(slot->producer, !is_own);

	stored->has_term = true;
	stored->term = *new_term;
	stored_source_write(slot->producer, stored);
	commit();
	pending_bytes = 0;
	return had_copies;
}

/* Only while the relay waits for the answer may this take over, or drop copies. */
static TermCheckState
attach(TermCheck check)
{
	bool relay_waits = check.state == TERM_CHECK_ASKED;
	StoredSource stored;
	pg_uuid_t term;
	const char *claimed;

	begin();
	stored_source_read(slot->producer, &stored);
	commit();

	bool has_term = stored.has_term && !(relay_waits && check.pulls_anew);

	is_attached =
		source_attach(source, has_term ? &stored.term : NULL, relay_waits, &term, &claimed);
	if (!is_attached)
		return TERM_CHECK_FAILED;

	/* A copy of a gateway's disk has its term, but also batches that were finished since. */
	begin();

	bool is_stale = relay_waits && (!has_term || memcmp(&term, &stored.term, UUID_LEN) != 0 ||
									batches_outlive_claim(slot->producer, claimed));

	commit();

	/* The relay may have planned a round that has those copies. */
	if (is_stale && drop_copies(&stored, &term, claimed, check.pulls_anew))
		return TERM_CHECK_FAILED;

	begin();
	MemoryContextReset(batch_list_memory);
	MemoryContextSwitchTo(batch_list_memory);
	uncopied = batches_not_stored(slot->producer, claimed);
	commit();
	return TERM_CHECK_PASSED;
}

static void
store_batch(const pg_uuid_t *batch)
{
	const Producer *producer = begin();
	MemoryContext scratch =
		AllocSetContextCreate(step_memory, "kproducer pulled message", ALLOCSET_DEFAULT_SIZES);
	PulledMessage message;
	int64 bytes = 0;

	MemoryContextSwitchTo(scratch);
	while (source_next_message(source, &message))
	{
		CHECK_FOR_INTERRUPTS();
		send_pulled(producer, &message);
		bytes += MESSAGE_ID_SIZE + Max(message.key.len, 0) + Max(message.value.len, 0) +
				 Max(message.headers.len, 0);
		MemoryContextReset(scratch);
	}
	batch_store(slot->producer, batch, bytes);
	commit();
	pending_bytes += bytes;
	has_unreported = true;
}

/* False if another gateway has taken over. */
static bool
pull(void)
{
	int64 started_at = loop_now_us();
	bool has_more;

	if (uncopied != NIL)
	{
		source_copy(source, linitial(uncopied));
		store_batch(linitial(uncopied));
		uncopied = list_delete_first(uncopied);
		return true;
	}

	pg_uuid_t *batch = DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));
	Claim claim = source_claim(source, batch, &has_more);

	if (claim == CLAIM_MADE)
	{
		store_batch(batch);
		last_claim_at = started_at;
	}

	/* The longer nothing has come, the less a short wait matters. */
	int64 interval = Min(Max((started_at - last_claim_at) / 8, LEAST_POLL_US), most_poll_us);

	next_poll_at = has_more ? started_at : started_at + interval;
	return claim != CLAIM_SUPERSEDED;
}

/* Returns when there is more to do. */
static int64
take_step(void)
{
	if (!is_identified)
		identify();
	if (!is_identified)
		return loop_now_us() + IDLE_RECHECK_US;

	TermCheck check = term_check_read(slot);

	if (check.state == TERM_CHECK_ASKED || (check.state == TERM_CHECK_PASSED && !is_attached))
	{
		check.state = attach(check);
		term_check_answer(slot, check.number, check.state);
	}
	if (loop_now_us() >= next_report_at)
		report();
	if (check.state != TERM_CHECK_PASSED || pending_bytes >= MAX_PENDING_BYTES)
		return next_report_at;
	if (loop_now_us() >= next_poll_at && !pull())
		term_check_answer(slot, check.number, TERM_CHECK_FAILED);
	return Min(next_poll_at, next_report_at);
}

static void
prepare(Slot *its_slot)
{
	slot = its_slot;
	step_memory =
		AllocSetContextCreate(TopMemoryContext, "kproducer puller", ALLOCSET_DEFAULT_SIZES);
	batch_list_memory =
		AllocSetContextCreate(TopMemoryContext, "kproducer claimed batches", ALLOCSET_SMALL_SIZES);
}

static void
run(void)
{
	uint64 served_requests = 0;

	for (;;)
	{
		ResetLatch(MyLatch);

		uint64 requests = worker_state(slot, WORKER_PULLER).requests;

		if (worker_handle_signals() || source == NULL || requests != served_requests)
			take_up_settings(requests);
		served_requests = requests;

		int64 wait_us = take_step() - loop_now_us();

		worker_succeeded();
		MemoryContextReset(step_memory);
		if (wait_us > 0)
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 (wait_us + US_PER_MS - 1) / US_PER_MS,
							 extension_wait_event("KproducerPullerIdle"));
	}
}

void
kproducer_puller_main(Datum slot_number)
{
	worker_main(slot_at(DatumGetInt32(slot_number)), WORKER_PULLER, prepare, run);
}

/*
 * Starting, failing and stopping.
 *
 * There is one way to recover, whether from a crash, a lost response or a refusal: make sure of the
 * lease, get a new epoch so that the last Kafka transaction is settled, ask Kafka how far that got,
 * and undo in the store whatever lies beyond.
 */
#include "relay/publisher/internal.h"

#include <stdio.h>

#include "host.h"

#define LEAST_BACKOFF MILLISECONDS(1)
#define MOST_BACKOFF MILLISECONDS(1000)
#define LEAST_ROUND_BYTES ((int64_t) 64 * 1024)
#define ADOPTION_RETRY MILLISECONDS(10)

static void
acknowledged(void *context, int32_t partition, int64_t base_offset, const uint32_t *tags,
			 int32_t count)
{
	Publisher *publisher = context;

	ledger_settle(&publisher->ledger, partition, base_offset, tags, count);
	publisher->has_progressed = true;
}

static void
create_producer(Publisher *publisher)
{
	KafkaProducerCallbacks callbacks = {publisher, acknowledged, refusal_record};

	publisher->producer = kafka_producer_create(publisher->client, &publisher->config, &callbacks);
}

/* Its topic handles go with it. */
static void
destroy_producer(Publisher *publisher)
{
	topics_drop_handles(publisher);
	kafka_producer_destroy(publisher->producer);
}

Publisher *
publisher_create(const PublisherConfig *config, const PublisherHost *host, Store *store,
				 KafkaClient *client)
{
	Publisher *publisher = host_alloc_zero(sizeof(Publisher));

	publisher->host = *host;
	publisher->config = config->producer;
	publisher->config.transactional_id = host_strdup(config->producer.transactional_id);
	publisher->config.offset_group = host_strdup(config->producer.offset_group);
	publisher->config.offset_topic = host_strdup(config->producer.offset_topic);
	publisher->store = store;
	publisher->client = client;
	publisher->lease = lease_create(client, &config->lease);
	publisher->step = STEP_AWAIT_LEASE;
	publisher->ledger.entries = host_alloc(LEDGER_SIZE * sizeof(LedgerEntry));
	publisher->refused = host_alloc(MAX_REFUSED_RECORDS * sizeof(RefusedRecord));
	publisher->pace.linger_ms = config->linger_ms;
	publisher->pace.transactional = config->producer.guarantee == KAFKA_EXACTLY_ONCE;
	publisher->round_bytes = publisher->max_round_bytes = config->round_bytes;
	publisher->is_release_turn = true;
	create_producer(publisher);
	return publisher;
}

static void
drop_cursor_call(Publisher *publisher)
{
	if (publisher->cursor_call)
		kafka_call_free(publisher->cursor_call);
	publisher->cursor_call = NULL;
}

void
publisher_destroy(Publisher *publisher)
{
	drop_cursor_call(publisher);
	destroy_producer(publisher);
	topics_forget(publisher, INT64_MAX);
	refusals_forget(publisher, -1);
	lease_destroy(publisher->lease);
	host_free((char *) publisher->config.transactional_id);
	host_free((char *) publisher->config.offset_group);
	host_free((char *) publisher->config.offset_topic);
	host_free(publisher->ledger.entries);
	host_free(publisher->refused);
	host_free(publisher->prefixed[0]);
	host_free(publisher->prefixed[1]);
	host_free(publisher);
}

void
go_to(Publisher *publisher, PublisherStep step)
{
	publisher->step = step;
	publisher->step_since = publisher->now;
	publisher->has_progressed = true;
}

static bool
is_in_kafka_transaction(const Publisher *publisher)
{
	return publisher->step >= STEP_READ && publisher->step <= STEP_AWAIT_COMMIT;
}

static void
abandon_round(Publisher *publisher)
{
	/* If the commit went through after all, these are the offsets that it has. */
	if (publisher->step == STEP_AWAIT_COMMIT)
		ledger_finish(&publisher->ledger, publisher->store, publisher->round.extent.end.round);
	drop_cursor_call(publisher);
	blocks_set_pass(publisher, PASS_PENDING);
	publisher->is_idle = false;
}

static void
fail(Publisher *publisher, KafkaFailureKind kind, const char *message)
{
	if (is_in_kafka_transaction(publisher))
	{
		int64_t elapsed = publisher->now - publisher->round.started_at;

		publisher->must_abort = publisher->config.guarantee == KAFKA_EXACTLY_ONCE;
		if (publisher->round_bytes > LEAST_ROUND_BYTES)
			publisher->round_bytes /= 4;
		if (elapsed >= MILLISECONDS(publisher->config.transaction_timeout_ms))
			publisher->splits_transactions = true;
	}
	abandon_round(publisher);

	/* A refusal is progress: what was refused will be held. */
	if (kind == KAFKA_FAILURE_REFUSED)
		publisher->backoff_us = 0;
	else
	{
		snprintf(publisher->problem, sizeof(publisher->problem), "%s", message);
		publisher->backoff_us = kind == KAFKA_FAILURE_FATAL ? MOST_BACKOFF
															: doubled(publisher->backoff_us * 2,
																	  LEAST_BACKOFF, MOST_BACKOFF);
	}
	go_to(publisher, STEP_BACK_OFF);
}

/* False if it has to be tried again. */
static bool
adopt_kafka_cursor(Publisher *publisher, const KafkaCallResult *result)
{
	Cursor *kafka = &publisher->round.extent.end;
	const char *warning = NULL;

	if (result->offset < 0)
	{
		if (publisher->cursor.high_water > 0)
			warning = "Kafka has no cursor for this producer, so publishing goes on from the last "
					  "receipt; a round whose commit was in doubt is sent again";
	}
	else if (!result->metadata || !cursor_decode(bytes_of_string(result->metadata), kafka))
		warning = "Kafka's cursor for this producer is not readable, so publishing goes on from "
				  "the last receipt";
	else
	{
		Adoption adoption = extent_adopt(publisher->store, &publisher->cursor, kafka);

		if (adoption == ADOPTION_NOT_NOW)
			return false;
		if (adoption == ADOPTION_UNSAFE)
			warning = "Kafka's cursor depends on changes that this database has lost, so messages "
					  "since the last receipt are sent again";
	}
	if (warning)
		publisher->host.warn(publisher->host.context, warning);
	return true;
}

static void
recover(Publisher *publisher, const KafkaCallResult *kafka_cursor)
{
	Cursor *cursor = &publisher->cursor;

	store_last_receipt(publisher->store, cursor);
	if (kafka_cursor && !adopt_kafka_cursor(publisher, kafka_cursor))
	{
		wake_by(publisher, publisher->now + ADOPTION_RETRY);
		return;
	}
	drop_cursor_call(publisher);
	store_roll_back(publisher->store, cursor);

	/*
	 * This receipt uses up the number of the round that may have been attempted.  Waiting for it
	 * keeps a crash from reviving what was rolled back, and a deposed primary from publishing.
	 */
	cursor->round++;
	cursor->incarnation = store_incarnation(publisher->store, &cursor->first_position);
	store_write_receipt(publisher->store, cursor);
	store_commit_durably(publisher->store);

	publisher->chains_version++;
	publisher->next_round_at = publisher->release_at = publisher->now;
	go_to(publisher, STEP_BETWEEN_ROUNDS);
}

static void
await_cursor(Publisher *publisher)
{
	const KafkaProducerConfig *config = &publisher->config;

	if (config->guarantee != KAFKA_EXACTLY_ONCE)
	{
		recover(publisher, NULL);
		return;
	}
	if (publisher->cursor_call == NULL)
		publisher->cursor_call =
			kafka_fetch_offset(publisher->client, config->offset_group, config->offset_topic, true);

	const KafkaCallResult *result = kafka_call_result(publisher->cursor_call);

	if (result && result->error != 0)
	{
		char message[sizeof(publisher->problem)];

		snprintf(message, sizeof(message), "could not read the cursor of group \"%s\": %s",
				 config->offset_group, result->message);
		fail(publisher, KAFKA_FAILURE_FATAL, message);
	}
	else if (result)
		recover(publisher, result);
}

/* True if the step was to stop, or to get on with stopping. */
static bool
take_stopping_step(Publisher *publisher)
{
	KafkaProducerState state = kafka_producer_state(publisher->producer);
	bool is_transactional = publisher->config.guarantee == KAFKA_EXACTLY_ONCE;

	if (publisher->step == STEP_AWAIT_ABORT)
	{
		if (state != KAFKA_PRODUCER_STARTING)
			go_to(publisher, STEP_STOPPED);
	}
	else if (publisher->step == STEP_READ && is_transactional)
	{
		kafka_producer_start(publisher->producer);
		go_to(publisher, STEP_AWAIT_ABORT);
	}
	else if (publisher->step == STEP_AWAIT_PRODUCER && state == KAFKA_PRODUCER_STARTING)
		go_to(publisher, STEP_AWAIT_ABORT);
	else if (publisher->step < STEP_AWAIT_PRODUCER && publisher->must_abort)
		return false;
	else if (publisher->step < STEP_READ ||
			 (publisher->step == STEP_READ && publisher->ledger.added == 0))
		go_to(publisher, STEP_STOPPED);
	else
		return publisher->step == STEP_STOPPED;
	return true;
}

static void
take_step(Publisher *publisher)
{
	LeaseState lease = lease_state(publisher->lease);
	bool is_live = publisher->step >= STEP_AWAIT_PRODUCER && publisher->step <= STEP_AWAIT_COMMIT;

	if (is_live && lease != LEASE_HELD)
	{
		/* Even an abort would fence the other server. */
		abandon_round(publisher);
		destroy_producer(publisher);
		create_producer(publisher);
		go_to(publisher, STEP_AWAIT_LEASE);
	}
	else if (is_live && kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_FAILED)
	{
		const KafkaFailure *failure = kafka_producer_failure(publisher->producer);

		fail(publisher, failure->kind, failure->message);
	}
	else if (publisher->is_stopping && take_stopping_step(publisher))
		return;
	else if (publisher->step == STEP_BACK_OFF)
	{
		wake_by(publisher, publisher->step_since + publisher->backoff_us);
		if (publisher->now < publisher->wake_at)
			return;
		lease_verify(publisher->lease);
		go_to(publisher, STEP_AWAIT_LEASE);
	}
	else if (publisher->step == STEP_AWAIT_LEASE && lease == LEASE_HELD)
	{
		kafka_producer_start(publisher->producer);
		publisher->must_abort = false;
		go_to(publisher, STEP_AWAIT_PRODUCER);
	}
	else if (publisher->step == STEP_AWAIT_PRODUCER &&
			 kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_READY)
		go_to(publisher, STEP_AWAIT_CURSOR);
	else if (publisher->step == STEP_AWAIT_CURSOR)
		await_cursor(publisher);
	else
		round_take_step(publisher);
}

int64_t
publisher_poll(Publisher *publisher, int64_t now_us)
{
	publisher->now = now_us;
	publisher->wake_at = KAFKA_NEVER;
	kafka_client_poll(publisher->client, now_us);

	int64_t lease_due = lease_poll(publisher->lease, now_us);
	KafkaProducerState state = kafka_producer_state(publisher->producer);

	publisher->has_progressed = false;
	take_step(publisher);
	store_commit(publisher->store);

	/* This sends what the step queued, and may bring news that no stream will announce again. */
	bool awaits_cursor = publisher->cursor_call && !kafka_call_result(publisher->cursor_call);

	wake_by(publisher, kafka_client_poll(publisher->client, now_us));
	wake_by(publisher, lease_due);
	if (publisher->has_progressed || state != kafka_producer_state(publisher->producer) ||
		lease_has_news(publisher->lease) ||
		(awaits_cursor && kafka_call_result(publisher->cursor_call)))
		return now_us;
	return publisher->wake_at;
}

void
publisher_stop(Publisher *publisher)
{
	publisher->is_stopping = true;
}

void
publisher_hurry(Publisher *publisher)
{
	publisher->next_round_at = 0;
}

void
publisher_reconfigure_topics(Publisher *publisher)
{
	publisher->topics_are_stale = true;
}

PublisherStep
publisher_step(const Publisher *publisher)
{
	return publisher->step;
}

LeaseState
publisher_lease_state(const Publisher *publisher)
{
	return lease_state(publisher->lease);
}

KafkaProducer *
publisher_producer(const Publisher *publisher)
{
	return publisher->producer;
}

bool
publisher_is_idle(const Publisher *publisher)
{
	return publisher->is_idle && publisher->step == STEP_BETWEEN_ROUNDS;
}

const char *
publisher_problem(const Publisher *publisher)
{
	const char *problem = kafka_client_trouble(publisher->client);

	if (problem == NULL)
		problem = lease_problem(publisher->lease);
	if (problem == NULL && publisher->problem[0])
		problem = publisher->problem;
	return problem;
}

/* The publisher's life, from step to step, and stopping it. */
#include "publisher/internal.h"

#include "kafka/protocol/util.h"

#define STABLE_ROUND_WAIT MILLISECONDS(500)

static void
acknowledged(void *context, int32_t partition, int64_t base_offset, const uint32_t *tags,
			 int32_t count)
{
	Publisher *publisher = context;

	ledger_settle(&publisher->ledger, partition, base_offset, tags, count);
	publisher->has_progressed = true;
}

/* A record that a settlement sends again has no place among the held messages, so it is retried. */
static void
refused(void *context, const KafkaRefusal *refusal)
{
	Publisher *publisher = context;

	if (publisher->round.settlement == SETTLE_NOTHING)
		holds_note_refusal(publisher, refusal);
	else
		publisher->host.warn(publisher->host.context, refusal->message);
}

static void
create_producer(Publisher *publisher)
{
	KafkaProducerCallbacks callbacks = {publisher, acknowledged, refused};

	publisher->has_loaded_suspects = false;
	publisher->producer = kafka_producer_create(publisher->client, &publisher->config, &callbacks);
}

static void
destroy_producer(Publisher *publisher)
{
	topics_close_handles(publisher);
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
	publisher->pace.linger_ms = config->linger_ms;
	publisher->pace.transactional = config->producer.guarantee == KAFKA_EXACTLY_ONCE;
	publisher->round_bytes = publisher->max_round_bytes = config->round_bytes;
	publisher->holds = holds_create();
	publisher->is_release_turn = true;
	create_producer(publisher);
	return publisher;
}

void
publisher_destroy(Publisher *publisher)
{
	recovery_cancel(publisher);
	destroy_producer(publisher);
	topics_forget(publisher, INT64_MAX);
	holds_destroy(publisher->holds);
	lease_destroy(publisher->lease);
	host_free((char *) publisher->config.transactional_id);
	host_free((char *) publisher->config.offset_group);
	host_free((char *) publisher->config.offset_topic);
	host_free(publisher->ledger.entries);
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

/* Retention and purge() spare the rounds after the stable one, so it should not stay behind. */
static void
stop_once_stable(Publisher *publisher)
{
	int64_t deadline = publisher->stopping_since + STABLE_ROUND_WAIT;

	advance_stable_round(publisher);
	if (publisher->cursor.stable_round == publisher->cursor.round || publisher->now >= deadline)
		go_to(publisher, STEP_STOPPED);
	else
	{
		kafka_markers_hurry(publisher->producer);
		wake_by(publisher, deadline);
	}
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
		recovery_restart(publisher);
	else if (publisher->step == STEP_AWAIT_PRODUCER && state == KAFKA_PRODUCER_STARTING)
		go_to(publisher, STEP_AWAIT_ABORT);
	else if (publisher->step < STEP_AWAIT_PRODUCER && publisher->must_abort)
		return false;
	else if (publisher->step == STEP_BETWEEN_ROUNDS ||
			 (publisher->step == STEP_AWAIT_DURABLE_MESSAGES &&
			  publisher->round.settlement == SETTLE_NOTHING))
		stop_once_stable(publisher);
	else if (publisher->step < STEP_READ ||
			 (publisher->step == STEP_READ && publisher->ledger.added == 0))
		go_to(publisher, STEP_STOPPED);
	else
		return publisher->step == STEP_STOPPED;
	return true;
}

/* A new epoch aborts, so whatever is known to be open on a suspect partition is stored first. */
static void
start_producer(Publisher *publisher)
{
	if (!publisher->has_loaded_suspects && publisher->config.guarantee == KAFKA_EXACTLY_ONCE)
		suspects_load(publisher);
	publisher->has_loaded_suspects = true;
	publisher->has_unflushed_suspects |= suspects_save(publisher);
	if (publisher->has_unflushed_suspects && !await_durability(publisher))
		return;
	publisher->has_unflushed_suspects = publisher->must_abort = false;
	kafka_producer_start(publisher->producer);
	go_to(publisher, STEP_AWAIT_PRODUCER);
}

static void
take_step(Publisher *publisher)
{
	LeaseState lease = lease_state(publisher->lease);
	bool is_live = publisher->step >= STEP_AWAIT_PRODUCER && publisher->step <= STEP_AWAIT_COMMIT;

	if (is_live && lease != LEASE_HELD)
	{
		/* Even an abort would fence the other server. */
		round_abandon(publisher);
		destroy_producer(publisher);
		create_producer(publisher);
		go_to(publisher, STEP_AWAIT_LEASE);
	}
	else if (is_live && kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_FAILED)
	{
		const KafkaFailure *failure = kafka_producer_failure(publisher->producer);

		recovery_begin(publisher, failure->kind, failure->message);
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
		start_producer(publisher);
	else if (publisher->step == STEP_AWAIT_PRODUCER &&
			 kafka_producer_state(publisher->producer) == KAFKA_PRODUCER_READY)
		go_to(publisher, STEP_AWAIT_CURSOR);
	else if (publisher->step == STEP_AWAIT_CURSOR)
		recovery_await_cursor(publisher);
	else
		round_take_step(publisher);
}

int64_t
publisher_poll(Publisher *publisher, int64_t now_us)
{
	publisher->now = now_us;
	publisher->wake_at = KAFKA_NEVER;
	publisher->stopping_since = min64(publisher->stopping_since, now_us);
	kafka_client_poll(publisher->client, now_us);

	int64_t lease_due = lease_poll(publisher->lease, now_us);
	KafkaProducerState state = kafka_producer_state(publisher->producer);

	publisher->has_progressed = false;
	take_step(publisher);
	store_commit(publisher->store);

	/* This sends what the step queued, and may bring news that no stream will announce again. */
	bool awaits_cursor = publisher->cursor_call && !kafka_call_result(publisher->cursor_call);

	uint64_t marker_news = kafka_markers_news(publisher->producer);

	wake_by(publisher, kafka_client_poll(publisher->client, now_us));
	wake_by(publisher, lease_due);
	if (publisher->has_progressed || state != kafka_producer_state(publisher->producer) ||
		lease_has_news(publisher->lease) ||
		marker_news != kafka_markers_news(publisher->producer) ||
		(awaits_cursor && kafka_call_result(publisher->cursor_call)))
		return now_us;
	return publisher->wake_at;
}

void
publisher_stop(Publisher *publisher)
{
	if (!publisher->is_stopping)
		publisher->stopping_since = KAFKA_NEVER;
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
	const char *problem = kafka_client_problem(publisher->client);

	/* The coordinator's own answer, CONCURRENT_TRANSACTIONS, names no partition. */
	if (problem && kafka_markers_problem(publisher->producer))
		problem = kafka_markers_problem(publisher->producer);
	if (problem == NULL)
		problem = lease_problem(publisher->lease);
	if (problem == NULL && publisher->problem[0])
		problem = publisher->problem;
	return problem;
}

const char *
publisher_quota(const Publisher *publisher)
{
	return kafka_client_quota(publisher->client);
}

/* Creating the publisher, and taking it from step to step. */
#include "publisher/internal.h"

#include "kafka/protocol/errors.h"
#include "kafka/protocol/util.h"

#define DURABILITY_POLL MILLISECONDS(10)

static void
acknowledged(void *context, int32_t partition, int64_t base_offset, const uint32_t *tags,
			 int32_t count)
{
	Publisher *publisher = context;

	acks_receive(&publisher->acks, partition, base_offset, tags, count);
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
	publisher->acks.entries = host_alloc(MAX_PENDING_ACKS * sizeof(PendingAck));
	publisher->pace.linger_ms = config->linger_ms;
	publisher->pace.transactional = config->producer.guarantee == KAFKA_EXACTLY_ONCE;
	publisher->round_bytes = publisher->max_round_bytes = config->round_bytes;
	publisher->cursor_size = CURSOR_TEXT_SIZE;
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
	host_free(publisher->acks.entries);
	host_free(publisher->prefixed[0]);
	host_free(publisher->prefixed[1]);
	host_free(publisher);
}

void
go_to(Publisher *publisher, PublisherStep step)
{
	host_assert(publisher->step != STEP_STOPPED);
	host_assert(!publisher->must_abort || step_is_recovery(step) || step == STEP_STOPPED);
	publisher->step = step;
	publisher->step_since = publisher->now;
	publisher->has_progressed = true;
}

/* A new epoch aborts, so whatever is known to be open on a suspect partition is stored first. */
static void
start_producer(Publisher *publisher)
{
	if (!publisher->has_loaded_suspects && publisher->config.guarantee == KAFKA_EXACTLY_ONCE)
		suspects_load(publisher);
	publisher->has_loaded_suspects = true;
	publisher->has_unflushed_suspects |= suspects_save(publisher);
	if (publisher->has_unflushed_suspects && !store_suspects_are_durable(publisher->store))
	{
		wake_by(publisher, publisher->now + DURABILITY_POLL);
		return;
	}
	publisher->has_unflushed_suspects = publisher->must_abort = false;
	kafka_producer_start(publisher->producer);
	go_to(publisher, STEP_AWAIT_PRODUCER);
}

static void
take_usual_step(Publisher *publisher)
{
	KafkaProducerState producer = kafka_producer_state(publisher->producer);

	switch (publisher->step)
	{
		case STEP_BACK_OFF:
			wake_by(publisher, publisher->step_since + publisher->backoff_us);
			if (publisher->now < publisher->wake_at)
				break;
			lease_verify(publisher->lease);
			go_to(publisher, STEP_AWAIT_LEASE);
			break;
		case STEP_AWAIT_LEASE:
			if (lease_state(publisher->lease) == LEASE_HELD)
				start_producer(publisher);
			break;
		case STEP_AWAIT_PRODUCER:
			if (producer == KAFKA_PRODUCER_READY)
				go_to(publisher, STEP_AWAIT_CURSOR);
			break;
		case STEP_AWAIT_CURSOR:
			recovery_await_cursor(publisher);
			break;
		case STEP_BETWEEN_ROUNDS:
			round_choose(publisher);
			break;
		case STEP_AWAIT_DURABLE_MESSAGES:
			if (await_durability(publisher))
				round_start_reading(publisher);
			break;
		case STEP_READ:
			if (publisher->round.settlement == SETTLE_NOTHING)
				read_messages(publisher);
			else
				settle_take_step(publisher);
			break;
		case STEP_AWAIT_ACKS:
			round_seal(publisher);
			break;
		case STEP_AWAIT_DURABLE_SEAL:
			if (await_durability(publisher))
				round_commit(publisher);
			break;
		case STEP_AWAIT_COMMIT:
			if (producer == KAFKA_PRODUCER_READY)
				go_to(publisher, STEP_WRITE_RECEIPT);
			break;
		case STEP_WRITE_RECEIPT:
			round_write_receipt(publisher);
			break;
		case STEP_AWAIT_ABORT:
			if (producer != KAFKA_PRODUCER_STARTING)
				go_to(publisher, STEP_STOPPED);
			break;
		case STEP_STOPPED:
			break;
	}
}

/* These steps need the lease and a working producer.  A receipt is written whatever becomes of
 * them. */
static bool
step_needs_producer(PublisherStep step)
{
	return step == STEP_AWAIT_PRODUCER || step == STEP_AWAIT_CURSOR ||
		   step == STEP_BETWEEN_ROUNDS || step == STEP_AWAIT_DURABLE_MESSAGES ||
		   step_is_in_transaction(step);
}

/* Event Hubs takes less offset metadata than Kafka does, and has no way to ask how much. */
static void
recover_from(Publisher *publisher, const KafkaFailure *failure)
{
	KafkaFailureKind kind = failure->kind;

	if (failure->error == KAFKA_OFFSET_METADATA_TOO_LARGE &&
		publisher->cursor_size > CURSOR_LEAST_TEXT_SIZE)
	{
		publisher->cursor_size /= 2;
		kind = KAFKA_FAILURE_ABORTABLE;
	}
	recovery_begin(publisher, kind, failure->message);
}

static void
take_step(Publisher *publisher)
{
	const KafkaFailure *failure = kafka_producer_failure(publisher->producer);

	if (step_needs_producer(publisher->step) && lease_state(publisher->lease) != LEASE_HELD)
	{
		/* Another server may be publishing by now.  An abort would fence it, so just let go. */
		round_abandon(publisher);
		destroy_producer(publisher);
		create_producer(publisher);
		go_to(publisher, STEP_AWAIT_LEASE);
	}
	else if (step_needs_producer(publisher->step) && failure)
		recover_from(publisher, failure);
	else if (!publisher->is_stopping || !stop_take_step(publisher))
		take_usual_step(publisher);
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
	round_await_last_receipt(publisher);
	take_step(publisher);
	store_commit(publisher->store);

	/* Poll again to send what the step queued.  If that reads an answer, no socket will wake us. */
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

/* A producer on a modelled cluster. */
#include "support/session.h"

#define MAX_STEPS_AT_ONE_TIME 100000

static void
acknowledged(void *context, int32_t partition, int64_t base_offset, const uint32_t *tags,
			 int32_t count)
{
	for (int32_t i = 0; i < count; i++)
	{
		SessionOutcome *outcome = &((Session *) context)->outcomes[tags[i]];

		outcome->acknowledgements++;
		outcome->partition = partition;
		outcome->offset = base_offset < 0 ? -1 : base_offset + i;
	}
}

static void
refused(void *context, const KafkaRefusal *refusal)
{
	Session *session = context;

	session->refusals++;
	session->refusal = *refusal;
	kafka_format(session->refusal_text, "%s", refusal->message);
	if (refusal->scope == KAFKA_REFUSED_RECORD)
		session->outcomes[refusal->tag].refused = true;
}

Session *
session_create(ModelRelease release, int brokers, int partitions, KafkaGuarantee guarantee)
{
	Session *session = host_alloc_zero(sizeof(Session));

	model_init(&session->model, release, brokers, 1);
	model_create_topic(&session->model, "cursor", 1);
	session->log = model_create_topic(&session->model, "t", partitions);
	session->client_config = model_client_config(&session->model);
	session->config = (KafkaProducerConfig){.guarantee = guarantee,
											.acks = -1,
											.transactional_id = "id",
											.offset_group = "group",
											.offset_topic = "cursor",
											.transaction_timeout_ms = 60000,
											.delivery_timeout_ms = 30000,
											.retries = INT32_MAX,
											.max_request_size = 1 << 20,
											.buffer_memory = 32 << 20};
	session->topic_config = (KafkaTopicConfig){.batch_size = 4096, .adaptive_partitioning = true};
	session->patience_us = 100 * US_PER_SECOND;
	return session;
}

void
session_connect(Session *session)
{
	KafkaTransport transport = model_transport(&session->model);

	session->client =
		kafka_client_create(&session->client_config, &transport, &session->authenticator);
	session->producer =
		kafka_producer_create(session->client, &session->config,
							  &(KafkaProducerCallbacks){session, acknowledged, refused});
	session->topic = kafka_topic_open(session->producer, "t", &session->topic_config);
}

void
session_destroy(Session *session)
{
	kafka_producer_destroy(session->producer);
	kafka_client_destroy(session->client);
	model_free(&session->model);
	host_free(session);
}

typedef bool Condition(Session *session, const void *argument);

/* Moves the clock only while the condition does not hold, so that tests can time the client. */
static bool
run_until(Session *session, int64_t duration_us, Condition *condition, const void *argument)
{
	Model *model = &session->model;
	int64_t limit = model->now + duration_us;

	for (int steps = 0;; steps++)
	{
		int64_t next = min64(kafka_client_poll(session->client, model->now), limit);

		if (condition && condition(session, argument))
			return true;
		if (model->now == limit)
			return false;
		if (condition)
			next = min64(next, kafka_client_poll(session->client, model->now));
		next = max64(min64(next, model_next_event(model)), model->now);
		if (next > model->now)
			steps = 0;
		if (steps > MAX_STEPS_AT_ONE_TIME)
			model_violation("the client spins");
		model_advance(model, next);
	}
}

void
session_run(Session *session, int64_t duration_us)
{
	run_until(session, duration_us, NULL, NULL);
}

static bool
is_settled(Session *session, const void *argument)
{
	KafkaProducerState state = kafka_producer_state(session->producer);

	return state == KAFKA_PRODUCER_READY || state == KAFKA_PRODUCER_FAILED;
}

bool
session_settle(Session *session)
{
	run_until(session, session->patience_us, is_settled, NULL);
	return kafka_producer_state(session->producer) == KAFKA_PRODUCER_READY;
}

bool
session_start(Session *session)
{
	kafka_producer_start(session->producer);
	return session_settle(session);
}

void
session_begin(Session *session)
{
	kafka_producer_begin(session->producer, ++session->round, "cursor");
}

bool
session_commit(Session *session)
{
	kafka_producer_commit(session->producer, session->round, "cursor");
	return session_settle(session);
}

typedef struct Attempt
{
	const KafkaRecord *record;
	KafkaAppendResult *result;
} Attempt;

static bool
try_append(Session *session, const void *argument)
{
	const Attempt *attempt = argument;

	*attempt->result = kafka_producer_append(session->topic, attempt->record);
	return (*attempt->result != KAFKA_APPEND_FULL &&
			*attempt->result != KAFKA_APPEND_NO_METADATA) ||
		   is_settled(session, NULL);
}

KafkaAppendResult
session_append(Session *session, KafkaRecord record)
{
	KafkaAppendResult result;
	Attempt attempt = {&record, &result};

	record.tag = session->sent;
	if (!try_append(session, &attempt))
		run_until(session, session->patience_us, try_append, &attempt);
	session->sent += result == KAFKA_APPENDED;
	return result;
}

KafkaRecord
session_record(Bytes key, Bytes value)
{
	return (KafkaRecord){
		.key = key, .value = value, .timestamp_ms = 1700000000000, .partition = -1, .hash = -1};
}

bool
session_send(Session *session, int count, int size, int32_t partition)
{
	char *value = host_alloc_zero((size_t) size + 16);
	KafkaRecord record = session_record(NULL_BYTES, (Bytes){value, size});
	bool taken = true;

	record.partition = partition;
	for (int i = 0; i < count && taken; i++)
	{
		(void) snprintf(value, 16, "%u", session->sent);
		taken = session_append(session, record) == KAFKA_APPENDED;
	}
	host_free(value);
	return taken;
}

bool
session_round(Session *session, int count, int size, int32_t partition)
{
	session_begin(session);
	return session_send(session, count, size, partition) && session_commit(session);
}

static bool
has_result(Session *session, const void *call)
{
	return kafka_call_result(call) != NULL;
}

const KafkaCallResult *
session_await(Session *session, const KafkaCall *call)
{
	run_until(session, session->patience_us, has_result, call);
	return kafka_call_result(call);
}

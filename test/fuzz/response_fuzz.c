/*
 * Broker responses.  A producer runs its whole life against the modelled cluster, and the input
 * says how to damage each response on its way, so every parser is reached without a corpus.
 */
#include "kafka/client/topic_configs.h"
#include "support/session.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct Script
{
	WireReader input;
	int untouched; /* responses to let pass before the next edit */
} Script;

static int
next_byte(Script *script)
{
	return (uint8_t) wire_get_int8(&script->input);
}

static void
edit(Script *script, WireWriter *frame)
{
	size_t at = (size_t) (uint16_t) wire_get_int16(&script->input) % frame->len;
	size_t removed = (size_t) min64(next_byte(script), (int64_t) (frame->len - at));
	Bytes inserted = wire_get_raw(&script->input, next_byte(script));
	WireWriter edited = {0};

	if (script->input.failed)
		return;
	wire_put_raw(&edited, frame->data, at);
	wire_put_raw(&edited, inserted.data, (size_t) inserted.len);
	wire_put_raw(&edited, frame->data + at + removed, frame->len - at - removed);
	if (at >= 4)
		wire_store(edited.data, (int64_t) edited.len - 4, 4);
	wire_writer_free(frame);
	*frame = edited;
}

static void
tamper(void *context, WireWriter *frame)
{
	Script *script = context;

	while (script->untouched == 0 && !script->input.failed && frame->len > 0)
	{
		edit(script, frame);
		script->untouched = next_byte(script) % 32;
	}
	script->untouched -= script->untouched > 0;
}

static void *
sasl_begin(void *context, const char *host)
{
	return host_alloc(1);
}

static KafkaSaslStep
sasl_step(void *exchange, Bytes challenge, Bytes *response)
{
	*response = bytes_of_string("secret");
	return bytes_is_null(challenge) ? KAFKA_SASL_SEND
		   : challenge.len == 0		? KAFKA_SASL_DONE
									: KAFKA_SASL_FAILED;
}

static void
read_text(const char *text)
{
	if (text && strlen(text) > INT16_MAX)
		model_violation("an endless text");
}

static void
await(Session *session, KafkaCall *call)
{
	const KafkaCallResult *result = session_await(session, call);

	read_text(result ? result->message : NULL);
	read_text(result ? result->metadata : NULL);
	kafka_call_free(call);
}

static void
describe(Session *session)
{
	const char *names[] = {"missing", session->log->name};
	KafkaConfigsCall *call = kafka_describe_topics(session->client, names, 2);
	int count;

	session_run(session, US_PER_SECOND);
	if (kafka_described_topics(call, &count)[0].limits.max_message_bytes < 0 || count != 2)
		model_violation("a description makes no sense");
	kafka_configs_call_free(call);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Script script = {{.at = (const char *) data, .end = (const char *) data + size}};
	int mode = next_byte(&script);
	Session *session = session_create(mode % MODEL_RELEASE_COUNT, 2, 2, mode / 4 % 4 % 3);

	script.untouched = next_byte(&script) % 64;
	session->model.tamper = tamper;
	session->model.context = &script;
	session->log->rejects_marked = true;
	session->patience_us = 15 * US_PER_SECOND;
	session->config.delivery_timeout_ms = 5000;
	session->topic_config.batch_size = 256;
	if (mode & 0x10)
		session->authenticator =
			(KafkaAuthenticator){NULL, "PLAIN", sasl_begin, sasl_step, host_free};
	session_connect(session);
	await(session, kafka_ensure_topic(session->client, "lease", KAFKA_ONE_PARTITION));
	await(session, kafka_commit_offset(session->client, "lease", "lease", 1, "mine"));
	await(session, kafka_fetch_offset(session->client, "lease", "lease", true));
	describe(session);
	for (int round = 0; round < 3; round++)
	{
		if (kafka_producer_state(session->producer) != KAFKA_PRODUCER_READY)
			session_start(session);
		session_begin(session);
		if (round == 2)
			session_append(session, session_record(NULL_BYTES, bytes_of_string("!")));
		session_send(session, 8, 60, -1);
		session_commit(session);
		model_move_leader(&session->log->partitions[0], (round + 1) % 2);
		read_text(kafka_client_problem(session->client));
		read_text(kafka_topic_unavailable(session->topic, round));
	}
	session_destroy(session);
	return 0;
}

/* The path of every message into the outbox: interceptors, serializers, checks, staging. */
#include "postgres.h"

#include "base/host.h"
#include "send/send.h"
#include "send/callbacks.h"
#include "send/commit_check.h"
#include "send/pulled.h"
#include "send/topic_info.h"
#include "kafka/producer/batch.h"
#include "outbox/write/backlog.h"
#include "outbox/write/stage.h"
#include "base/topic_name.h"

/* What the relay adds to a record that is alone in its batch. */
#define DELTAS_SIZE 2 /* of timestamp and offset */
#define ID_HEADER_SIZE 40

static inline Bytes
with_prefix(Bytes bytes, int64 schema)
{
	return (Bytes){.len = bytes.len + (schema != 0 ? SCHEMA_PREFIX_SIZE : 0)};
}

static inline int64
size_in_kafka(const Message *message)
{
	KafkaRecord lengths = {
		.key = with_prefix(message->key, message->key_schema),
		.value = with_prefix(message->value, message->value_schema),
		.headers = {message->headers, {.len = message->has_id_header ? 0 : ID_HEADER_SIZE}},
		.header_count = message->header_count + !message->has_id_header};
	int64 body = kafka_record_fixed_size(&lengths) + DELTAS_SIZE;

	return KAFKA_BATCH_HEADER_SIZE + varint_size(body) + body;
}

static void
check_size(const TopicInfo *info, const Message *message, int64 size)
{
	if (likely(size <= info->max_size && size <= MESSAGE_MAX_SIZE))
		return;

	bool settable = size <= MESSAGE_MAX_SIZE;

	ereport(
		ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		errmsg("message for topic \"%.*s\" is too large", message->topic.len, message->topic.data),
		errdetail("It takes %lld bytes in Kafka's format, and %s is %lld.", (long long) size,
				  settable ? setting_name(info->size_setting) : "the limit",
				  (long long) (settable ? info->max_size : MESSAGE_MAX_SIZE)),
		settable ? errhint("Raise %s with kproducer.configure(), and the topic's "
						   "max.message.bytes in Kafka.",
						   setting_name(info->size_setting))
				 : errhint("Send a reference to the data instead."));
}

/*
 * Stores the reason in place of the value, so that the relay holds the message.  The key is kept if
 * it fits, so that later messages of that key wait behind this one.
 */
static void
mark_defective(Message *message, const char *reason)
{
	message->value = NULL_BYTES;
	message->value_schema = 0;
	if (size_in_kafka(message) > MESSAGE_MAX_SIZE)
	{
		message->key = NULL_BYTES;
		message->key_schema = 0;
		message->headers = (Bytes){"", 0};
		message->header_count = 0;
	}
	if (bytes_is_null(message->defect))
		message->defect = bytes_of_string(reason);
}

static void
refuse_topic(SendRequest *request)
{
	Bytes *topic = &request->message.topic;

	if (!request->captured)
		check_topic_name(*topic);
	mark_defective(&request->message, psprintf("invalid topic name \"%s\". %s", shown_text(*topic),
											   topic_name_problem(*topic)));

	/* The outbox stores only names that are safe to print. */
	char *stored = topic->len > 0 ? pnstrdup(topic->data, Min(topic->len, MESSAGE_MAX_TOPIC_LEN))
								  : pstrdup("?");

	for (char *c = stored; *c != '\0'; c++)
		if (*c <= ' ' || *c > '~')
			*c = '?';
	*topic = bytes_of_string(stored);
}

static void
refuse_contents(SendRequest *request, const char *part, const Failure *failure)
{
	Bytes topic = request->message.topic;
	const char *summary =
		psprintf("cannot serialize %s%s for topic \"%.*s\"",
				 failure->field != NULL ? psprintf("field \"%s\" of ", failure->field) : "", part,
				 topic.len, topic.data);

	if (!request->captured)
		ereport(ERROR, errcode(failure->sqlstate),
				errmsg_internal("%s: %s", summary, failure->reason),
				errhint("Change what is sent, or the topic's serializer or schema; "
						"kproducer.settings shows them."));
	mark_defective(&request->message, psprintf("%s" QUOTES_PAYLOAD "%s", summary, failure->reason));
}

static inline void
serialize_contents(SendRequest *request, const TopicInfo *info)
{
	Message *message = &request->message;
	Failure failure;

	if (!serialize(&info->key, &request->key, &message->key, &message->key_schema, &failure))
	{
		message->key = NULL_BYTES;
		refuse_contents(request, "the key", &failure);
	}
	else if (!serialize(&info->value, &request->value, &message->value, &message->value_schema,
						&failure))
		refuse_contents(request, "the value", &failure);
}

/* Interceptors may change the topic.  Returns the new one's, or NULL if the message is to be held.
 */
static const TopicInfo *
intercept(SendRequest *request)
{
	bool key_is_avro = request->key.schema != NULL;
	bool value_is_avro = request->value.schema != NULL;
	Failure failure;

	if (!run_interceptors(request, &failure))
	{
		refuse_contents(request, "the message", &failure);
		return NULL;
	}

	const TopicInfo *info = find_topic_info(request->producer, request->message.topic);

	if (info == NULL)
		refuse_topic(request);
	else if ((key_is_avro && info->key.kind != SERIALIZER_AVRO) ||
			 (value_is_avro && info->value.kind != SERIALIZER_AVRO))
		mark_defective(
			&request->message,
			"an interceptor sent an envelope in Avro to a topic whose serializer is not avro");
	return info;
}

static inline void
prepare_message(SendRequest *request, const TopicInfo *info)
{
	Message *message = &request->message;

	if (!request->captured)
		check_topic_permission(message->topic);
	else if (request->pulled)
		check_pulled_types(request, info);
	if (info->key.kind == SERIALIZER_FUNCTION || info->value.kind == SERIALIZER_FUNCTION)
	{
		run_serializer_functions(request);
		info = find_topic_info(request->producer, message->topic);
	}
	serialize_contents(request, info);

	int64 size = size_in_kafka(message);

	/* A captured row that exceeds max.request.size is stored, and held until that is raised. */
	if (!request->captured)
		check_size(info, message, size);
	else if (size > MESSAGE_MAX_SIZE)
		mark_defective(message, psprintf("the message takes %lld bytes, and the limit is %d",
										 (long long) size, MESSAGE_MAX_SIZE));

	/* The partitioner function may send a message itself, which would invalidate info. */
	int64 backlog_max_bytes = info->backlog_max_bytes;
	int max_block_ms = info->max_block_ms;

	if (info->has_partitioner_function && message->partition < 0 && bytes_is_null(message->defect))
		run_partitioner_function(request->producer, message);
	if (backlog_max_bytes >= 0 && request->pulled == NULL)
		backlog_wait_for_room(request->producer->number, backlog_max_bytes, max_block_ms);
}

void
send_message(SendRequest *request)
{
	const TopicInfo *info = find_topic_info(request->producer, request->message.topic);

	if (unlikely(info == NULL))
		refuse_topic(request);
	else if (info->has_interceptors && !(request->pulled && request->message.defect.len > 0))
		info = intercept(request);
	if (likely(info != NULL))
		prepare_message(request, info);
	host_assert(request->captured || bytes_is_null(request->message.defect));
	host_assert(info != NULL || !bytes_is_null(request->message.defect));
	commit_check_note(request->producer);
	if (unlikely(request->pulled != NULL))
		stage_copy(request->producer->number, &request->message);
	else if (unlikely(request->deliver_us != NULL))
		stage_scheduled(request->producer->number, &request->message, *request->deliver_us);
	else
		stage_message(request->producer->number, &request->message);
}

bool
topic_takes_rows(const Producer *producer, Bytes topic, bool is_key)
{
	const TopicInfo *info = find_topic_info(producer, topic);

	return info != NULL && is_registry_format(is_key ? info->key.kind : info->value.kind);
}

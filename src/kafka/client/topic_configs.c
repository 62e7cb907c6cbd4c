/* The DescribeConfigs request. */
#include "kafka/client/topic_configs.h"

#include <stdlib.h>

#include "kafka/client/request.h"

#define RESOURCE_TOPIC 2

static const char *const wanted_settings[] = {"max.message.bytes",
											  "cleanup.policy",
											  "compression.type",
											  "segment.bytes",
											  "message.timestamp.type",
											  "message.timestamp.after.max.ms",
											  "message.timestamp.before.max.ms",
											  "message.timestamp.difference.max.ms"};

struct KafkaConfigsCall
{
	KafkaRequest request;
	int count;
	KafkaDescribedTopic topics[]; /* sorted */
};

static void
write_request(KafkaRequest *request, WireWriter *writer)
{
	const KafkaConfigsCall *call = request->owner;
	int setting_count = sizeof(wanted_settings) / sizeof(wanted_settings[0]);

	wire_put_count(writer, call->count);
	for (int i = 0; i < call->count; i++)
	{
		wire_put_int8(writer, RESOURCE_TOPIC);
		wire_put_string(writer, call->topics[i].name);
		wire_put_count(writer, setting_count);
		for (int setting = 0; setting < setting_count; setting++)
			wire_put_string(writer, wanted_settings[setting]);
		wire_put_end(writer);
	}
	wire_put_int8(writer, false); /* IncludeSynonyms */
	if (writer->version >= 3)
		wire_put_int8(writer, false); /* IncludeDocumentation */
	wire_put_end(writer);
}

static void
apply_setting(KafkaTopicLimits *limits, Bytes name, Bytes value)
{
	char *text = kafka_copy_string(value);

	/* A sum, since the settings come in any order. */
	limits->checksum += host_crc32c(value.data, (size_t) value.len);
	if (kafka_compare_name(name, "cleanup.policy") == 0)
		limits->is_compacted = strstr(text, "compact") != NULL;
	else if (kafka_compare_name(name, "max.message.bytes") == 0)
		limits->max_message_bytes = (int32_t) min64(max64(strtoll(text, NULL, 10), 0), INT32_MAX);
	host_free(text);
}

static void
read_setting(WireReader *reader, KafkaTopicLimits *limits)
{
	Bytes name = wire_get_string(reader);
	Bytes value = wire_get_string(reader);

	wire_get_raw(reader, 3); /* ReadOnly, ConfigSource, IsSensitive */
	for (int32_t synonyms = wire_get_count(reader, 3); synonyms > 0; synonyms--)
	{
		wire_get_string(reader);
		wire_get_string(reader);
		wire_get_int8(reader);
		wire_get_end(reader);
	}
	if (reader->version >= 3)
	{
		wire_get_int8(reader);	 /* ConfigType */
		wire_get_string(reader); /* Documentation */
	}
	wire_get_end(reader);
	if (name.len > 0 && value.len > 0)
		apply_setting(limits, name, value);
}

static int
compare_name_to_topic(const void *name, const void *topic)
{
	return kafka_compare_name(*(const Bytes *) name, ((const KafkaDescribedTopic *) topic)->name);
}

/* An error for one topic only leaves that one undescribed. */
static int
read_response(KafkaRequest *request, WireReader *reader)
{
	KafkaConfigsCall *call = request->owner;

	wire_get_throttle(reader);
	for (int32_t results = wire_get_count(reader, 6); results > 0; results--)
	{
		KafkaTopicLimits limits = {.is_described = wire_get_int16(reader) == KAFKA_NONE};

		wire_get_string(reader); /* ErrorMessage */
		wire_get_int8(reader);	 /* ResourceType */

		Bytes name = wire_get_string(reader);

		for (int32_t settings = wire_get_count(reader, 6); settings > 0; settings--)
			read_setting(reader, &limits);
		wire_get_end(reader);
		if (reader->failed || name.len <= 0 || !limits.is_described)
			continue;

		KafkaDescribedTopic *topic = bsearch(&name, call->topics, (size_t) call->count,
											 sizeof(KafkaDescribedTopic), compare_name_to_topic);

		if (topic)
			topic->limits = limits;
	}
	return KAFKA_NONE;
}

static int
compare_topics(const void *a, const void *b)
{
	return strcmp(((const KafkaDescribedTopic *) a)->name, ((const KafkaDescribedTopic *) b)->name);
}

KafkaConfigsCall *
kafka_describe_topics(KafkaClient *client, const char *const *names, int count)
{
	static const KafkaRequestType type = {KAFKA_API_DESCRIBE_CONFIGS, KAFKA_TO_ANY_BROKER,
										  KAFKA_TRAFFIC_CONTROL, write_request, read_response};
	KafkaConfigsCall *call =
		host_alloc_zero(sizeof(KafkaConfigsCall) + (size_t) count * sizeof(KafkaDescribedTopic));

	for (; call->count < count; call->count++)
		call->topics[call->count].name = host_strdup(names[call->count]);
	qsort(call->topics, (size_t) count, sizeof(KafkaDescribedTopic), compare_topics);
	call->request = (KafkaRequest){.type = &type, .owner = call};
	kafka_request_start(client, &call->request);
	return call;
}

bool
kafka_configs_call_is_done(const KafkaConfigsCall *call)
{
	return call->request.state == KAFKA_REQUEST_DONE;
}

const KafkaDescribedTopic *
kafka_described_topics(const KafkaConfigsCall *call, int *count)
{
	*count = call->count;
	return call->topics;
}

void
kafka_configs_call_free(KafkaConfigsCall *call)
{
	if (call == NULL)
		return;
	kafka_request_cancel(&call->request);
	for (int i = 0; i < call->count; i++)
		host_free(call->topics[i].name);
	host_free(call);
}

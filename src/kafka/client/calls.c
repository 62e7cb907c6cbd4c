/* Requests that need no producer: a group's offset, and the creation of a topic. */
#include "kafka/client/internal.h"

struct KafkaCall
{
	KafkaRequest request;
	KafkaCall *next;
	char *group;
	char *topic;
	int64_t offset;
	char *metadata;
	bool require_stable;
	bool is_unstable;
	KafkaNewTopic new_topic;
	char *configs; /* our copy of new_topic's */
	int32_t controller_id;
	int32_t broker_count;
	bool finished;
	KafkaCallResult result;
};

void
kafka_write_offset(WireWriter *writer, const char *topic, int32_t partition, int64_t offset,
				   const char *metadata, bool with_leader_epoch)
{
	wire_put_count(writer, 1);
	wire_put_string(writer, topic);
	wire_put_count(writer, 1);
	wire_put_int32(writer, partition);
	wire_put_int64(writer, offset);
	if (with_leader_epoch)
		wire_put_int32(writer, -1);
	wire_put_string(writer, metadata);
	wire_put_end(writer);
	wire_put_end(writer);
	wire_put_end(writer);
}

/* Reads up to the fields of the only partition that was asked about. */
static void
enter_partition(WireReader *reader)
{
	int32_t topics = wire_get_count(reader, 1);

	wire_get_string(reader);
	if (topics != 1 || wire_get_count(reader, 1) != 1 || wire_get_int32(reader) != 0)
		wire_fail(reader);
}

int
kafka_read_offset_error(WireReader *reader)
{
	enter_partition(reader);
	return wire_get_int16(reader);
}

void
kafka_write_offset_commit(WireWriter *writer, const char *group, const char *topic,
						  int32_t partition, int64_t offset, const char *metadata)
{
	wire_put_string(writer, group);
	wire_put_int32(writer, -1);	 /* GenerationId */
	wire_put_string(writer, ""); /* MemberId */
	if (writer->version >= 7)
		wire_put_string(writer, NULL); /* GroupInstanceId */
	if (writer->version <= 4)
		wire_put_int64(writer, -1); /* RetentionTimeMs */
	kafka_write_offset(writer, topic, partition, offset, metadata, writer->version >= 6);
}

static void
write_commit(KafkaRequest *request, WireWriter *writer)
{
	KafkaCall *call = request->owner;

	kafka_write_offset_commit(writer, call->group, call->topic, 0, call->offset, call->metadata);
}

static int
read_commit(KafkaRequest *request, WireReader *reader)
{
	if (reader->version >= 3)
		wire_get_throttle(reader);
	return kafka_read_offset_error(reader);
}

static void
write_fetch(KafkaRequest *request, WireWriter *writer)
{
	KafkaCall *call = request->owner;

	wire_put_string(writer, call->group);
	wire_put_count(writer, 1);
	wire_put_string(writer, call->topic);
	wire_put_count(writer, 1);
	wire_put_int32(writer, 0);
	wire_put_end(writer);
	if (writer->version >= FIRST_STABLE_FETCH_VERSION)
		wire_put_int8(writer, call->require_stable);
	wire_put_end(writer);
}

static int
read_fetch(KafkaRequest *request, WireReader *reader)
{
	KafkaCall *call = request->owner;
	Bytes metadata = NULL_BYTES;
	int error = KAFKA_NONE;

	if (reader->version >= 3)
		wire_get_throttle(reader);

	WireReader without_topics = *reader;

	call->offset = -1;
	if (wire_get_count(&without_topics, 1) == 0)
		*reader = without_topics;
	else
	{
		enter_partition(reader);
		call->offset = wire_get_int64(reader);
		if (reader->version >= 5)
			wire_get_int32(reader); /* CommittedLeaderEpoch */
		metadata = wire_get_string(reader);
		error = wire_get_int16(reader);
		wire_get_end(reader);
		wire_get_end(reader);
	}

	int group_error = wire_get_int16(reader);

	host_free(call->metadata);
	call->metadata = kafka_copy_string(metadata);
	error = group_error != KAFKA_NONE ? group_error : error;
	call->is_unstable = error == KAFKA_UNSTABLE_OFFSET_COMMIT;
	/* Some brokers say in these ways that there is no offset. */
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_GROUP_ID_NOT_FOUND)
	{
		call->offset = -1;
		return KAFKA_NONE;
	}
	return error;
}

static void
write_look_up(KafkaRequest *request, WireWriter *writer)
{
	const char *topic = ((KafkaCall *) request->owner)->topic;

	kafka_write_metadata_request(writer, &topic, 1, false, false);
}

static int
read_look_up(KafkaRequest *request, WireReader *reader)
{
	KafkaCall *call = request->owner;
	KafkaMetadataResponse response;

	kafka_read_metadata_response(reader, &response);

	int error = response.error != KAFKA_NONE ? response.error
				: response.topic_count == 1	 ? response.topics[0].error
											 : KAFKA_LEADER_NOT_AVAILABLE;

	call->controller_id = response.controller_id;
	call->broker_count = response.broker_count;
	kafka_free_metadata_response(&response);
	return error;
}

static void
write_create(KafkaRequest *request, WireWriter *writer)
{
	KafkaCall *call = request->owner;

	kafka_write_create_topic(writer, request->client, call->topic, call->new_topic,
							 call->broker_count, false);
}

static int
read_create(KafkaRequest *request, WireReader *reader)
{
	wire_get_throttle(reader);
	if (wire_get_count(reader, 1) != 1)
		wire_fail(reader);
	wire_get_string(reader);

	int error = wire_get_int16(reader);

	request->detail = wire_get_string(reader);
	return error == KAFKA_TOPIC_ALREADY_EXISTS ? KAFKA_NONE : error;
}

static const KafkaRequestType commit_type = {KAFKA_API_OFFSET_COMMIT, KAFKA_TO_GROUP_COORDINATOR,
											 KAFKA_TRAFFIC_CONTROL, write_commit, read_commit};
static const KafkaRequestType fetch_type = {KAFKA_API_OFFSET_FETCH, KAFKA_TO_GROUP_COORDINATOR,
											KAFKA_TRAFFIC_CONTROL, write_fetch, read_fetch};
static const KafkaRequestType look_up_type = {KAFKA_API_METADATA, KAFKA_TO_ANY_BROKER,
											  KAFKA_TRAFFIC_CONTROL, write_look_up, read_look_up};
static const KafkaRequestType create_type = {KAFKA_API_CREATE_TOPICS, KAFKA_TO_BROKER,
											 KAFKA_TRAFFIC_CONTROL, write_create, read_create};

static void
start_step(KafkaClient *client, KafkaCall *call, const KafkaRequestType *type, int final_error)
{
	call->request = (KafkaRequest){.type = type,
								   .owner = call,
								   .key = call->group ? call->group : call->topic,
								   .broker_id = call->controller_id,
								   .final_error = final_error};
	kafka_request_start(client, &call->request);
}

static KafkaCall *
start_call(KafkaClient *client, const KafkaRequestType *type, const char *group, const char *topic)
{
	KafkaCall *call = host_alloc_zero(sizeof(KafkaCall));

	call->group = group ? host_strdup(group) : NULL;
	call->topic = host_strdup(topic);
	call->next = client->calls;
	client->calls = call;
	start_step(client, call, type, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
	return call;
}

KafkaCall *
kafka_fetch_offset(KafkaClient *client, const char *group, const char *topic, bool require_stable)
{
	KafkaCall *call = start_call(client, &fetch_type, group, topic);

	call->require_stable = require_stable;
	call->request.min_version = require_stable ? FIRST_STABLE_FETCH_VERSION : 0;
	return call;
}

KafkaCall *
kafka_commit_offset(KafkaClient *client, const char *group, const char *topic, int64_t offset,
					const char *metadata)
{
	KafkaCall *call = start_call(client, &commit_type, group, topic);

	call->offset = offset;
	call->metadata = host_strdup(metadata ? metadata : "");
	return call;
}

KafkaCall *
kafka_ensure_topic(KafkaClient *client, const char *topic, const KafkaNewTopic *wanted)
{
	KafkaCall *call = start_call(client, &look_up_type, NULL, topic);

	call->new_topic = *wanted;
	call->new_topic.configs = call->configs = host_strdup(wanted->configs);
	return call;
}

static void
continue_call(KafkaClient *client, KafkaCall *call)
{
	KafkaRequest *request = &call->request;

	if (request->type == &look_up_type && request->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		start_step(client, call, &create_type, KAFKA_NOT_CONTROLLER);
	else if (request->type == &create_type && request->error == KAFKA_NOT_CONTROLLER)
	{
		start_step(client, call, &look_up_type, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
		request->retry_at = client->now + kafka_retry_backoff(client, 1);
	}
	else
	{
		call->finished = true;
		call->result = (KafkaCallResult){(int16_t) request->error,
										 request->error != KAFKA_NONE ? request->message : NULL,
										 call->offset, call->metadata};
	}
}

void
kafka_calls_poll(KafkaClient *client)
{
	for (KafkaCall *call = client->calls; call; call = call->next)
		if (!call->finished && call->request.state == KAFKA_REQUEST_DONE)
			continue_call(client, call);
}

const KafkaCallResult *
kafka_call_result(const KafkaCall *call)
{
	return call->finished ? &call->result : NULL;
}

bool
kafka_call_is_unstable(const KafkaCall *call)
{
	return call->is_unstable;
}

void
kafka_call_free(KafkaCall *call)
{
	if (call == NULL)
		return;

	KafkaCall **link = &call->request.client->calls;

	while (*link != call)
		link = &(*link)->next;
	*link = call->next;
	kafka_request_cancel(&call->request);
	host_free(call->group);
	host_free(call->topic);
	host_free(call->configs);
	host_free(call->metadata);
	host_free(call);
}

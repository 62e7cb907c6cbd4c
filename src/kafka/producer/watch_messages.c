/* ListOffsets and OffsetForLeaderEpoch.  Both need only Describe, which Write implies. */
#include "kafka/producer/internal.h"

#define CONSUMER_REPLICA_ID (-1)
#define READ_COMMITTED 1
#define LATEST_TIMESTAMP (-1)

typedef struct Answer
{
	KafkaPartition *partition;
	int error;
	int64_t offset;
} Answer;

struct KafkaWatchRequest
{
	KafkaProducer *producer;
	KafkaWatchRequest *next;
	KafkaInFlight *in_flight;
	KafkaApi api;
	int count;
	Answer answers[]; /* sorted by topic and partition */
};

static void
free_request(KafkaWatchRequest *request)
{
	KafkaWatchRequest **link = &request->producer->markers.requests;

	while (*link != request)
		link = &(*link)->next;
	*link = request->next;
	host_free(request);
}

void
kafka_watch_abandon_requests(KafkaProducer *producer)
{
	while (producer->markers.requests)
	{
		kafka_in_flight_abandon(producer->markers.requests->in_flight);
		free_request(producer->markers.requests);
	}
}

static Answer *
find_answer(KafkaWatchRequest *request, Bytes topic, int32_t index)
{
	int low = 0;
	int high = request->count;

	while (low < high)
	{
		int middle = (low + high) / 2;
		const KafkaPartition *partition = request->answers[middle].partition;
		int order = kafka_compare_name(topic, partition->topic->metadata.name);

		order = order != 0 ? order : compare64(index, partition->index);
		if (order == 0)
			return &request->answers[middle];
		if (order > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

static void
read_partition(KafkaWatchRequest *request, WireReader *reader, Bytes topic)
{
	int32_t index;
	int error;

	if (request->api == KAFKA_API_LIST_OFFSETS)
	{
		index = wire_get_int32(reader);
		error = wire_get_int16(reader);
		wire_get_int64(reader); /* Timestamp */
	}
	else
	{
		error = wire_get_int16(reader);
		index = wire_get_int32(reader);
		wire_get_int32(reader); /* LeaderEpoch */
	}

	int64_t offset = wire_get_int64(reader);

	if (request->api == KAFKA_API_LIST_OFFSETS && reader->version >= 4)
		wire_get_int32(reader); /* LeaderEpoch */
	wire_get_end(reader);

	Answer *answer = reader->failed ? NULL : find_answer(request, topic, index);

	if (answer)
		*answer = (Answer){answer->partition, error, offset};
}

static void
finish(KafkaWatchRequest *request, bool is_answered)
{
	KafkaProducer *producer = request->producer;

	for (const Answer *answer = request->answers; answer < request->answers + request->count;
		 answer++)
	{
		KafkaWatch *watch = &answer->partition->watch;

		watch->is_asked = false;
		if (!is_answered || answer->error != KAFKA_NONE)
			kafka_watch_failed(answer->partition,
							   is_answered ? answer->error : KAFKA_NETWORK_EXCEPTION);
		else if (request->api == KAFKA_API_OFFSET_FOR_LEADER_EPOCH)
		{
			/* A log with nothing from an earlier epoch may answer -1. */
			watch->started_epoch = watch->asked_epoch;
			watch->epoch_start = max64(answer->offset, 0);
			watch->ask_at = producer->client->now;
			watch->has_answer = false;
		}
		else if (answer->offset < 0)
			kafka_watch_failed(answer->partition, KAFKA_INVALID_REQUEST);
		else
			kafka_watch_stable_offset(answer->partition, answer->offset);
	}
	producer->markers.poll_at = producer->client->now;
	producer->client->progressed = true;
	free_request(request);
}

static void
answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	wire_get_throttle(reader);
	for (int32_t topics = wire_get_count(reader, 3); topics > 0; topics--)
	{
		Bytes topic = wire_get_string(reader);

		for (int32_t left = wire_get_count(reader, 18); left > 0; left--)
			read_partition(owner, reader, topic);
		wire_get_end(reader);
	}
	if (!reader->failed)
		finish(owner, true);
}

static void
lost(void *owner, KafkaConnection *connection)
{
	finish(owner, false);
}

static void
write_partition(WireWriter *writer, KafkaApi api, const KafkaPartition *partition)
{
	int32_t epoch = partition->watch.asked_epoch;

	wire_put_int32(writer, partition->index);
	if (api != KAFKA_API_LIST_OFFSETS || writer->version >= 4)
		wire_put_int32(writer, epoch); /* CurrentLeaderEpoch: a leader with another one refuses */
	if (api == KAFKA_API_LIST_OFFSETS)
		wire_put_int64(writer, LATEST_TIMESTAMP);
	else
		wire_put_int32(writer, epoch - 1); /* where this one ends, the current one starts */
	wire_put_end(writer);
}

static void
write_request(WireWriter *writer, KafkaApi api, KafkaPartition **partitions, int count)
{
	wire_put_int32(writer, CONSUMER_REPLICA_ID);
	if (api == KAFKA_API_LIST_OFFSETS)
		wire_put_int8(writer, READ_COMMITTED);
	kafka_write_by_topic(writer, api, partitions, count, write_partition);
	wire_put_end(writer);
}

void
kafka_watch_send(KafkaConnection *connection, KafkaApi api, KafkaPartition **partitions, int count)
{
	static const KafkaResponseHandler handler = {answered, lost};
	KafkaProducer *producer = partitions[0]->topic->producer;
	KafkaWatchRequest *request =
		host_alloc(sizeof(KafkaWatchRequest) + (size_t) count * sizeof(Answer));
	bool is_supported = connection->versions[api] >= 0;

	*request = (KafkaWatchRequest){
		.producer = producer, .next = producer->markers.requests, .api = api, .count = count};
	producer->markers.requests = request;
	for (int i = 0; i < count; i++)
	{
		/* A broker without these requests is not Kafka, and we assume that all is well there. */
		request->answers[i] = is_supported
								  ? (Answer){partitions[i], KAFKA_UNKNOWN_SERVER_ERROR}
								  : (Answer){partitions[i], KAFKA_NONE,
											 api == KAFKA_API_LIST_OFFSETS ? INT64_MAX : 0};
		partitions[i]->watch.is_asked = true;
	}
	if (!is_supported)
	{
		finish(request, true);
		return;
	}
	request->in_flight =
		kafka_connection_send(connection, api, connection->versions[api], &handler, request);
	write_request(&request->in_flight->writer, api, partitions, count);
}

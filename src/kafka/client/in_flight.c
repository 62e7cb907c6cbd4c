/* Framing: requests onto a connection's stream, and responses back to their handlers. */
#include "kafka/client/internal.h"

#define SIZE_FIELD 4
#define MAX_RESPONSE_SIZE (16 * 1024 * 1024)
#define USUAL_INPUT_SIZE 4096
#define MAX_WRITE_PARTS 128
#define MAX_THROTTLE_MS (5 * 60 * 1000)

KafkaInFlight *
kafka_connection_send(KafkaConnection *connection, KafkaApi api, int version,
					  const KafkaResponseHandler *handler, void *owner)
{
	KafkaClient *client = connection->client;
	KafkaInFlight *in_flight = host_alloc(sizeof(KafkaInFlight));
	WireWriter *writer = &in_flight->writer;

	host_assert(connection->state != KAFKA_CONNECTION_CLOSED &&
				connection->state != KAFKA_CONNECTION_CONNECTING);
	host_assert((connection->first == NULL) == (connection->in_flight_count == 0));
	*in_flight =
		(KafkaInFlight){.connection = connection,
						.api = api,
						.correlation_id = connection->next_correlation_id,
						.writer.version = (int16_t) version,
						.expects_answer = true,
						.queued_at = client->now,
						.timeout_us = max64(client->config.request_timeout_ms, 1) * US_PER_MS,
						.handler = handler,
						.owner = owner};
	connection->next_correlation_id =
		in_flight->correlation_id == INT32_MAX ? 0 : in_flight->correlation_id + 1;

	wire_put_int32(writer, 0); /* the size, once it is known */
	wire_put_int16(writer, kafka_apis[api].key);
	wire_put_int16(writer, version);
	wire_put_int32(writer, in_flight->correlation_id);
	wire_put_string(writer, client->config.client_id); /* never in the flexible form */
	writer->flexible = version >= kafka_apis[api].first_flexible;
	wire_put_end(writer);

	if (connection->last)
		connection->last->next = in_flight;
	else
		connection->first = in_flight;
	connection->last = in_flight;
	if (connection->unwritten == NULL)
		connection->unwritten = in_flight;
	connection->in_flight_count++;
	connection->used |= connection->state == KAFKA_CONNECTION_READY;
	return in_flight;
}

void
kafka_in_flight_abandon(KafkaInFlight *in_flight)
{
	in_flight->handler = NULL;
	if (in_flight->writer.splice_count > 0)
		kafka_connection_fail(in_flight->connection, "a request was given up while being sent");
}

static void
remove_in_flight(KafkaConnection *connection, KafkaInFlight *in_flight)
{
	KafkaInFlight **link = &connection->first;
	KafkaInFlight *previous = NULL;

	for (; *link != in_flight; link = &previous->next)
		previous = *link;
	*link = in_flight->next;
	if (connection->last == in_flight)
		connection->last = previous;
	host_assert(connection->in_flight_count > 0 && connection->unwritten != in_flight);
	connection->in_flight_count--;
	wire_writer_free(&in_flight->writer);
	host_free(in_flight);
}

void
kafka_in_flight_lose(KafkaConnection *connection)
{
	connection->unwritten = NULL;
	while (connection->first)
	{
		KafkaInFlight *in_flight = connection->first;

		if (in_flight->handler)
			in_flight->handler->lost(in_flight->owner, connection);
		remove_in_flight(connection, in_flight);
	}
}

static bool
is_open(const KafkaConnection *connection)
{
	return connection->state == KAFKA_CONNECTION_HANDSHAKING ||
		   connection->state == KAFKA_CONNECTION_READY;
}

static void
fail_with_stream(KafkaConnection *connection)
{
	const char *error = connection->client->transport.error(connection->stream);

	if (connection->first && connection->state == KAFKA_CONNECTION_HANDSHAKING)
		kafka_connection_fail(connection, "%s during %s (does security.protocol match the port?)",
							  error, kafka_apis[connection->first->api].name);
	else
		kafka_connection_fail(connection, "%s", error);
}

typedef struct Gather
{
	struct iovec parts[MAX_WRITE_PARTS];
	int count;
	size_t skip;
} Gather;

static void
gather_part(Gather *gather, const char *data, size_t len)
{
	if (gather->skip >= len)
		gather->skip -= len;
	else if (gather->count < MAX_WRITE_PARTS)
	{
		gather->parts[gather->count++] =
			(struct iovec){(void *) (data + gather->skip), len - gather->skip};
		gather->skip = 0;
	}
}

static void
gather_unwritten(Gather *gather, const KafkaInFlight *in_flight)
{
	const WireWriter *writer = &in_flight->writer;
	size_t at = 0;

	gather->count = 0;
	gather->skip = in_flight->written;
	for (int i = 0; i < writer->splice_count; i++)
	{
		const WireSplice *splice = &writer->splices[i];

		gather_part(gather, writer->data + at, splice->at - at);
		gather_part(gather, splice->bytes.data, (size_t) splice->bytes.len);
		at = splice->at;
	}
	gather_part(gather, writer->data + at, writer->len - at);
}

static void
finish_writing(KafkaConnection *connection, KafkaInFlight *in_flight)
{
	kafka_sample_add(&connection->broker->metrics.request_size, (int64_t) in_flight->written);
	wire_writer_free(&in_flight->writer);
	connection->unwritten = in_flight->next;
	connection->client->progressed = true;
	if (in_flight->expects_answer)
		return;
	connection->active_at = connection->client->now;
	connection->failures = 0;
	if (in_flight->handler)
		in_flight->handler->answered(in_flight->owner, connection, NULL);
	remove_in_flight(connection, in_flight);
}

void
kafka_in_flight_write(KafkaConnection *connection)
{
	while (connection->unwritten && is_open(connection))
	{
		KafkaInFlight *in_flight = connection->unwritten;
		size_t size = in_flight->writer.len + in_flight->writer.spliced_len;
		Gather gather;

		wire_store(in_flight->writer.data, (int64_t) size - SIZE_FIELD, SIZE_FIELD);
		gather_unwritten(&gather, in_flight);

		ssize_t written =
			connection->client->transport.write(connection->stream, gather.parts, gather.count);

		if (written == KAFKA_IO_FAILED)
			fail_with_stream(connection);
		if (written <= 0)
			return;
		connection->broker->metrics.outgoing_bytes += written;
		in_flight->written += (size_t) written;
		host_assert(in_flight->written <= size);
		/* Progress restarts the timeout, since on a slow link sending alone may take longer. */
		if (in_flight == connection->first)
			connection->active_at = connection->client->now;
		if (in_flight->written == size)
			finish_writing(connection, in_flight);
	}
}

static void
throttle(KafkaConnection *connection, int32_t throttle_ms)
{
	KafkaClient *client = connection->client;

	connection->throttled_until =
		max64(connection->throttled_until, client->now + throttle_ms * US_PER_MS);
	client->throttled_until = max64(client->throttled_until, connection->throttled_until);
	kafka_format(
		client->quota, "%s throttles this producer, for a quota on its user or on client.id \"%s\"",
		connection->broker->name, client->config.client_id ? client->config.client_id : "");
}

static void
note_answer(KafkaConnection *connection, const KafkaInFlight *in_flight, int32_t throttle_ms)
{
	KafkaClient *client = connection->client;
	KafkaNetworkMetrics *metrics = &connection->broker->metrics;
	int64_t elapsed_us = client->now - in_flight->queued_at;

	throttle_ms = (int32_t) min64(max64(throttle_ms, 0), MAX_THROTTLE_MS);
	connection->active_at = client->now;
	if (throttle_ms > 0)
		throttle(connection, throttle_ms);
	if (connection->round_trip_us == 0 || elapsed_us < connection->round_trip_us)
		connection->round_trip_us = max64(elapsed_us, 1);
	metrics->responses++;
	if (in_flight->api == KAFKA_API_PRODUCE)
	{
		kafka_sample_add(&metrics->request_latency_us, elapsed_us);
		kafka_sample_add(&metrics->throttle_time_ms, throttle_ms);
	}
	if (connection->used)
	{
		connection->failures = 0;
		if (connection->broker->id >= 0)
			kafka_cluster_clock_resume(client);
	}
	client->progressed = true;
}

static void
dispatch(KafkaConnection *connection, const char *data, size_t len)
{
	KafkaInFlight *in_flight = connection->first;
	WireReader reader = {.at = data, .end = data + len};
	int32_t correlation_id = wire_get_int32(&reader);

	if (in_flight == NULL || in_flight == connection->unwritten ||
		correlation_id != in_flight->correlation_id)
	{
		/* Some services answer even with acks=0. */
		if (!connection->client->without_acks)
			kafka_connection_fail(connection, "received a response that matches no request");
		return;
	}
	reader.version = in_flight->writer.version;
	reader.flexible = in_flight->writer.flexible;
	if (in_flight->api != KAFKA_API_VERSIONS)
		wire_get_end(&reader);
	if (in_flight->handler && !reader.failed)
		in_flight->handler->answered(in_flight->owner, connection, &reader);
	if (reader.failed)
	{
		kafka_connection_fail(connection, "received a malformed response to %s version %d",
							  kafka_apis[in_flight->api].name, reader.version);
		return;
	}
	note_answer(connection, in_flight, reader.throttle_ms);
	remove_in_flight(connection, in_flight);
}

static void
dispatch_complete_responses(KafkaConnection *connection)
{
	size_t at = 0;

	while (is_open(connection) && connection->input_len - at >= SIZE_FIELD)
	{
		WireReader frame = {.at = connection->input + at,
							.end = connection->input + connection->input_len};
		int32_t size = wire_get_int32(&frame);

		if (size < (int32_t) sizeof(int32_t) || size > MAX_RESPONSE_SIZE)
		{
			kafka_connection_fail(connection, "received a response of %d bytes%s", size,
								  connection->used ? ""
												   : " (is this a Kafka port, and does "
													 "security.protocol match it?)");
			return;
		}
		if (size > frame.end - frame.at)
			break;
		dispatch(connection, frame.at, (size_t) size);
		at += SIZE_FIELD + (size_t) size;
	}
	connection->input_len -= at;
	if (at > 0)
		memmove(connection->input, connection->input + at, connection->input_len);
}

/* The buffer grows with the bytes that arrive, not with the size that they claim. */
static void
size_input(KafkaConnection *connection)
{
	size_t capacity = connection->input_capacity;

	if (connection->input_len == 0)
		capacity = USUAL_INPUT_SIZE;
	else if (connection->input_len == capacity)
		capacity = (size_t) min64(2 * (int64_t) capacity, SIZE_FIELD + MAX_RESPONSE_SIZE);
	if (capacity != connection->input_capacity)
		connection->input = host_realloc(connection->input, capacity);
	connection->input_capacity = capacity;
}

void
kafka_in_flight_read(KafkaConnection *connection)
{
	for (int64_t total = 0; is_open(connection);)
	{
		/* Return now and then, so that the caller can check for interrupts. */
		if (total > MAX_RESPONSE_SIZE)
		{
			connection->client->unfinished = true;
			return;
		}
		size_input(connection);

		ssize_t got = connection->client->transport.read(
			connection->stream, connection->input + connection->input_len,
			connection->input_capacity - connection->input_len);

		if (got == KAFKA_IO_FAILED)
			fail_with_stream(connection);
		if (got <= 0)
			return;
		total += got;
		connection->broker->metrics.incoming_bytes += got;
		connection->input_len += (size_t) got;
		dispatch_complete_responses(connection);
	}
}

/* What a connection does before its first request: ApiVersions, then SASL. */
#include "kafka/client/internal.h"

#define TAG_FEATURES_EPOCH 1
#define TAG_FINALIZED_FEATURES 2
#define SESSION_PERCENT_USED 80
#define MAX_SESSION_MS (INT64_C(365) * 24 * 3600 * 1000)

static void send_versions(KafkaConnection *connection, int version);
static void authenticate(KafkaConnection *connection);

static void
ignore_loss(void *owner, KafkaConnection *connection)
{
}

static void
become_ready(KafkaConnection *connection)
{
	kafka_handshake_end(connection);
	connection->state = KAFKA_CONNECTION_READY;
	connection->failing = false;
	connection->active_at = connection->client->now;
	connection->client->progressed = true;
}

static void
fail_authentication(KafkaConnection *connection, int error, Bytes detail)
{
	char text[KAFKA_TEXT_SIZE];

	kafka_format(text, "%s authentication failed%s%s", connection->client->authenticator.mechanism,
				 error ? " with " : "", error ? kafka_error_name(error) : "");
	kafka_append_remote(text, detail);
	connection->broker->metrics.failed_authentications++;
	kafka_connection_fail(connection, "%s", text);
}

static void
set_challenge(KafkaConnection *connection, Bytes challenge)
{
	host_free((void *) connection->sasl_challenge.data);
	connection->sasl_challenge =
		bytes_is_null(challenge) ? challenge : (Bytes){kafka_copy_string(challenge), challenge.len};
}

static void
authenticate_answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	int error = wire_get_int16(reader);
	Bytes message = wire_get_string(reader);
	Bytes challenge = wire_get_bytes(reader);
	int64_t lifetime_ms = reader->version >= 1 ? wire_get_int64(reader) : 0;

	if (reader->failed)
		return;
	if (error != KAFKA_NONE)
	{
		fail_authentication(connection, error, message);
		return;
	}
	if (lifetime_ms > 0)
		connection->session_ends_at =
			connection->first->queued_at +
			min64(lifetime_ms, MAX_SESSION_MS) * US_PER_MS / 100 * SESSION_PERCENT_USED;
	set_challenge(connection, bytes_is_null(challenge) ? bytes_of_string("") : challenge);
	authenticate(connection);
}

static void
authenticate(KafkaConnection *connection)
{
	static const KafkaResponseHandler handler = {authenticate_answered, ignore_loss};
	Bytes response = NULL_BYTES;
	KafkaSaslStep step = connection->client->authenticator.step(
		connection->sasl_exchange, connection->sasl_challenge, &response);

	connection->sasl_waiting = step == KAFKA_SASL_WAIT;
	if (step == KAFKA_SASL_FAILED)
		fail_authentication(connection, KAFKA_NONE, response);
	else if (step == KAFKA_SASL_DONE)
	{
		connection->broker->metrics.authentications++;
		become_ready(connection);
	}
	else if (step == KAFKA_SASL_SEND)
	{
		KafkaInFlight *in_flight = kafka_connection_send(
			connection, KAFKA_API_SASL_AUTHENTICATE,
			connection->versions[KAFKA_API_SASL_AUTHENTICATE], &handler, NULL);

		wire_put_bytes(&in_flight->writer, response);
		wire_put_end(&in_flight->writer);
	}
}

static void
mechanism_answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	const KafkaAuthenticator *authenticator = &connection->client->authenticator;
	int error = wire_get_int16(reader);
	int32_t count = wire_get_count(reader, 2);
	WireWriter offered = {0};
	const char *separator = "the broker offers ";

	for (; count > 0 && offered.len < KAFKA_TEXT_SIZE; count--, separator = ", ")
	{
		Bytes name = wire_get_string(reader);

		wire_put_raw(&offered, separator, strlen(separator));
		wire_put_raw(&offered, name.data, (size_t) max64(name.len, 0));
	}
	if (!reader->failed && error != KAFKA_NONE)
		fail_authentication(connection, error,
							error == KAFKA_ILLEGAL_SASL_STATE
								? bytes_of_string("this port does not expect SASL")
								: (Bytes){offered.data, (int32_t) offered.len});
	else if (!reader->failed)
	{
		connection->sasl_exchange =
			authenticator->begin(authenticator->context, connection->broker->host);
		set_challenge(connection, NULL_BYTES);
		authenticate(connection);
	}
	wire_writer_free(&offered);
}

static void
propose_mechanism(KafkaConnection *connection)
{
	static const KafkaResponseHandler handler = {mechanism_answered, ignore_loss};

	if (connection->versions[KAFKA_API_SASL_HANDSHAKE] < 0 ||
		connection->versions[KAFKA_API_SASL_AUTHENTICATE] < 0)
	{
		fail_authentication(connection, KAFKA_UNSUPPORTED_VERSION, NULL_BYTES);
		return;
	}

	KafkaInFlight *in_flight =
		kafka_connection_send(connection, KAFKA_API_SASL_HANDSHAKE, 1, &handler, NULL);

	wire_put_string(&in_flight->writer, connection->client->authenticator.mechanism);
}

static void
read_version_ranges(KafkaConnection *connection, WireReader *reader)
{
	for (int api = 0; api < KAFKA_API_COUNT; api++)
		connection->versions[api] = -1;
	for (int32_t left = wire_get_count(reader, 6); left > 0; left--)
	{
		int key = wire_get_int16(reader);
		int min = wire_get_int16(reader);
		int max = wire_get_int16(reader);

		wire_get_end(reader);
		for (int api = 0; api < KAFKA_API_COUNT; api++)
			if (kafka_apis[api].key == key && min <= kafka_apis[api].max_version &&
				max >= kafka_apis[api].min_version)
				connection->versions[api] = (int16_t) min64(max, kafka_apis[api].max_version);
	}
}

static int16_t
read_transaction_version(const WireReader *reader)
{
	WireReader field;

	if (!wire_find_tag(reader, TAG_FEATURES_EPOCH, &field) || wire_get_int64(&field) < 0 ||
		!wire_find_tag(reader, TAG_FINALIZED_FEATURES, &field))
		return 0;
	for (int32_t left = wire_get_count(&field, 6); left > 0; left--)
	{
		Bytes name = wire_get_string(&field);
		int16_t level = wire_get_int16(&field);

		wire_get_int16(&field);
		wire_get_end(&field);
		if (bytes_equal(name, bytes_of_string("transaction.version")))
			return level;
	}
	return 0;
}

static void
versions_answered(void *owner, KafkaConnection *connection, WireReader *reader)
{
	int error = wire_get_int16(reader);

	if (error == KAFKA_UNSUPPORTED_VERSION && reader->version > 0)
	{
		send_versions(connection, 0);
		return;
	}
	if (error != KAFKA_NONE)
	{
		kafka_connection_fail(connection, "ApiVersions failed with %s", kafka_error_name(error));
		return;
	}
	read_version_ranges(connection, reader);
	if (reader->version >= 1)
		wire_get_throttle(reader);
	connection->transaction_version = read_transaction_version(reader);
	if (reader->failed)
		return;
	if (connection->client->authenticator.mechanism)
		propose_mechanism(connection);
	else
		become_ready(connection);
}

static void
send_versions(KafkaConnection *connection, int version)
{
	static const KafkaResponseHandler handler = {versions_answered, ignore_loss};
	KafkaInFlight *in_flight =
		kafka_connection_send(connection, KAFKA_API_VERSIONS, version, &handler, NULL);

	if (version < 3)
		return;
	wire_put_string(&in_flight->writer, "kproducer");
	wire_put_string(&in_flight->writer, connection->client->config.software_version);
	wire_put_end(&in_flight->writer);
}

void
kafka_handshake_begin(KafkaConnection *connection)
{
	send_versions(connection, kafka_apis[KAFKA_API_VERSIONS].max_version);
}

void
kafka_handshake_resume(KafkaConnection *connection)
{
	if (connection->sasl_waiting)
		authenticate(connection);
}

void
kafka_handshake_end(KafkaConnection *connection)
{
	if (connection->sasl_exchange)
		connection->client->authenticator.end(connection->sasl_exchange);
	connection->sasl_exchange = NULL;
	connection->sasl_waiting = false;
	set_challenge(connection, NULL_BYTES);
}

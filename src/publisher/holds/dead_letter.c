/*
 * Makes a refused message into one for its topic's dead-letter topic.
 *
 * The result takes the message's place among the held ones, and a release sends it like any other.
 * So it arrives exactly once, and stays held if the dead-letter topic will not have it.
 */
#include "publisher/holds/internal.h"

#include "base/varint.h"

#define HEADER_PREFIX "__connect.errors."

/* Enough for the reason, a topic's name, and the other headers. */
#define ADDED_HEADERS_SIZE (HOLD_ERROR_SIZE + 1024)

static void
add_header(Message *message, char *buffer, const char *name, const char *value)
{
	const char *parts[] = {name, value};
	char *at = buffer + message->headers.len;

	for (int i = 0; i < 2; i++)
	{
		Bytes part = bytes_of_string(parts[i]);

		at = varint_store(at, part.len);
		memcpy(at, part.data, (size_t) part.len);
		at += part.len;
	}
	message->headers = (Bytes){buffer, (int32_t) (at - buffer)};
	message->header_count++;
}

/* Two topics may name each other, so no message is made a dead letter twice. */
static bool
is_dead_letter(const Message *message)
{
	Bytes name = bytes_of_string(HEADER_PREFIX "topic");

	for (int32_t i = 0; i + name.len <= message->headers.len; i++)
		if (memcmp(message->headers.data + i, name.data, (size_t) name.len) == 0)
			return true;
	return false;
}

/* What Java's producer would throw. */
static const char *
exception_class(int16_t error_code)
{
	switch (error_code)
	{
		case KAFKA_NONE:
			return "org.apache.kafka.common.errors.SerializationException";
		case KAFKA_MESSAGE_TOO_LARGE:
			return "org.apache.kafka.common.errors.RecordTooLargeException";
		case KAFKA_RECORD_LIST_TOO_LARGE:
			return "org.apache.kafka.common.errors.RecordBatchTooLargeException";
		case KAFKA_INVALID_RECORD:
			return "org.apache.kafka.common.InvalidRecordException";
		case KAFKA_INVALID_TIMESTAMP:
			return "org.apache.kafka.common.errors.InvalidTimestampException";
		default:
			return "org.apache.kafka.common.errors.ApiException";
	}
}

static void
add_context(Holds *holds, Message *message, const char *topic, const char *stage, const Hold *hold)
{
	char *buffer = holds->dead_letter_headers = host_realloc(
		holds->dead_letter_headers, (size_t) message->headers.len + ADDED_HEADERS_SIZE);
	char partition[16];

	if (message->headers.len > 0)
		memcpy(buffer, message->headers.data, (size_t) message->headers.len);
	add_header(message, buffer, HEADER_PREFIX "topic", topic);
	snprintf(partition, sizeof(partition), "%d", message->partition);
	if (message->partition >= 0)
		add_header(message, buffer, HEADER_PREFIX "partition", partition);
	add_header(message, buffer, HEADER_PREFIX "connector.name", "kproducer");
	add_header(message, buffer, HEADER_PREFIX "task.id", "0");
	add_header(message, buffer, HEADER_PREFIX "stage", stage);
	add_header(message, buffer, HEADER_PREFIX "exception.class.name",
			   exception_class(hold->error_code));
	add_header(message, buffer, HEADER_PREFIX "exception.message", hold->error);
}

DeadLetter
dead_letter_make(Publisher *publisher, Topic *topic, const StoredMessage *refused, Hold *hold,
				 StoredMessage *letter)
{
	Holds *holds = publisher->holds;
	Message *message = &letter->message;
	const char *name = publisher->host.dead_letter_topic(publisher->host.context, topic->name);
	const char *reason;

	/* A message with a defect has no value, and would arrive as a tombstone. */
	if (name == NULL || strcmp(name, topic->name_data) == 0 ||
		!bytes_is_null(refused->message.defect) || is_dead_letter(&refused->message))
		return DEAD_LETTER_NONE;

	/* The registry's next answer overwrites its last reason. */
	if (hold->error != holds->error)
		snprintf(holds->error, sizeof(holds->error), "%s", hold->error);
	hold->error = holds->error;
	*letter = *refused;
	message->topic = topic_named(publisher, bytes_of_string(name))->name;

	/* It gets the schema ids of its own topic.  What does not fit its schema goes as it is stored.
	 */
	RegistryAnswer key =
		add_schema_id(publisher, topic, true, message->key_schema, &message->key, &reason);
	RegistryAnswer value =
		add_schema_id(publisher, topic, false, message->value_schema, &message->value, &reason);

	if (key == REGISTRY_ASKING || value == REGISTRY_ASKING)
		return DEAD_LETTER_WAIT;
	if (key == REGISTRY_UNAVAILABLE || value == REGISTRY_UNAVAILABLE)
		return DEAD_LETTER_NONE;
	add_context(holds, message, topic->name_data,
				key == REGISTRY_REFUSED		? "KEY_CONVERTER"
				: value == REGISTRY_REFUSED ? "VALUE_CONVERTER"
											: "KAFKA_PRODUCE",
				hold);
	if ((int64_t) message->key.len + message->value.len + message->headers.len > MESSAGE_MAX_SIZE)
		return DEAD_LETTER_NONE;
	message->key_schema = message->value_schema = 0;
	message->partition = -1;
	message->hash = -1;
	if (hold->error_code == KAFKA_INVALID_TIMESTAMP)
		message->timestamp_ms = refused->committed_us / MILLISECONDS(1);
	*hold = (Hold){LANE_RECORD, .error = hold->error};
	return DEAD_LETTER_MADE;
}

bool
set_aside_refused(Publisher *publisher, Topic *topic, HeldEntry *refused, int16_t error_code,
				  const char *error)
{
	Holds *holds = publisher->holds;
	Hold hold = {.error_code = error_code, .error = error};
	StoredMessage letter;
	char buffer[HOLD_ERROR_SIZE];

	/* A chain that is half parked must be finished. */
	DeadLetter outcome =
		holds->parking.refused == refused->number
			? DEAD_LETTER_NONE
			: dead_letter_make(publisher, topic, store_read_held(publisher->store), &hold, &letter);

	if (outcome == DEAD_LETTER_WAIT)
		return false;
	if (outcome == DEAD_LETTER_NONE)
		return chain_park(publisher->store, &holds->parking, refused, error_code, hold.error);

	HeldEntry moved = {refused->number, hold, refused->id, letter.message.topic,
					   letter.message.key};

	chain_insert(publisher->store, &moved, buffer);
	store_replace_held(publisher->store, &letter.message, &moved.hold);
	note_chain(topic_named(publisher, moved.topic), moved.key);
	holds->parking.budget--;
	return true;
}

#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "format/message_id.h"
#include "kafka/protocol/errors.h"
#include "outbox/held/reason.h"

#define BEHIND_LEN (sizeof(HELD_BEHIND) - 1 + MESSAGE_ID_TEXT_LEN)

static bool
starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static bool
names_blocker(const char *reason)
{
	return starts_with(reason, HELD_BEHIND) && strlen(reason) >= BEHIND_LEN;
}

/* The first that the text has outside quotes, which is where the names of topics are. */
static const char *
kafka_name_in(const char *text)
{
#define NAME(name, code, kind) #name,
	static const char *const names[] = {KAFKA_ERRORS(NAME)};
	bool is_quoted = false;

	while (*text != '\0' && *text != QUOTES_PAYLOAD[0])
	{
		size_t len = is_quoted ? 0 : strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");

		for (size_t i = 0; len > 1 && i < lengthof(names); i++)
			if (strncmp(names[i], text, len) == 0 && names[i][len] == '\0')
				return names[i];
		is_quoted ^= *text == '"';
		text += Max(len, 1);
	}
	return NULL;
}

static const char *
defect_code(const char *reason)
{
	if (starts_with(reason, "invalid topic name"))
		return kafka_error_name(KAFKA_INVALID_TOPIC_EXCEPTION);
	if (starts_with(reason, "the message takes") || starts_with(reason, "the row takes"))
		return kafka_error_name(KAFKA_MESSAGE_TOO_LARGE);
	return "SERIALIZATION_FAILED";
}

const char *
reason_code(const char *reason, const Message *message, int32 lane)
{
	if (starts_with(reason, HELD_BEHIND) || starts_with(reason, "earlier messages"))
		return NULL;
	if (!bytes_is_null(message->defect))
		return defect_code(reason);

	const char *name = kafka_name_in(reason);

	if (name != NULL)
		return name;
	if (strstr(reason, " does not fit schema id "))
		return "SCHEMA_MISMATCH";
	if (strstr(reason, "\" has no partition "))
		return kafka_error_name(KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
	if (strstr(reason, "\" has no leader"))
		return kafka_error_name(KAFKA_LEADER_NOT_AVAILABLE);
	if (lane >= 0)
		return "PARTITION_UNAVAILABLE";
	/* Any other cause that closes a whole topic is the registry's. */
	return lane == LANE_RECORD || starts_with(reason, "no broker has answered") ||
				   starts_with(reason, "it is not available")
			   ? "TOPIC_UNAVAILABLE"
			   : "SCHEMA_UNAVAILABLE";
}

pg_uuid_t *
reason_blocker(const char *reason)
{
	if (!names_blocker(reason))
		return NULL;
	return DatumGetUUIDP(DirectFunctionCall1(
		uuid_in, CStringGetDatum(pnstrdup(reason + strlen(HELD_BEHIND), MESSAGE_ID_TEXT_LEN))));
}

void
reason_drop_quotation(char *reason)
{
	if (names_blocker(reason))
		reason[BEHIND_LEN] = '\0';
}

/* Kafka's rule for topic names. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "format/message.h"
#include "serialize/topic.h"

static bool
is_topic_character(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
		   c == '_' || c == '-';
}

const char *
topic_name_problem(Bytes topic)
{
	if (topic.len <= 0)
		return "The name is empty.";
	if (topic.len > MESSAGE_MAX_TOPIC_LEN)
		return "The name is too long.";
	if (topic.len <= 2 && memcmp(topic.data, "..", topic.len) == 0)
		return "The names \".\" and \"..\" are reserved.";
	for (int i = 0; i < topic.len; i++)
		if (!is_topic_character(topic.data[i]))
			return "The name has a character that Kafka does not allow.";
	return NULL;
}

void
check_topic_name(Bytes topic)
{
	const char *problem = topic_name_problem(topic);

	if (problem == NULL)
		return;

	int shown = topic.len > 0 ? pg_mbcliplen(topic.data, topic.len, MESSAGE_MAX_TOPIC_LEN + 1) : 0;

	ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("invalid topic name \"%.*s\"", shown, shown > 0 ? topic.data : ""),
			errdetail_internal("%s", problem),
			errhint("Use 1 to %d ASCII letters, digits, periods, underscores and hyphens.",
					MESSAGE_MAX_TOPIC_LEN));
}

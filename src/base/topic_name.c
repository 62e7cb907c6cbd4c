/* Kafka's rule for topic names. */
#include <stdbool.h>
#include <string.h>

#include "base/topic_name.h"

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

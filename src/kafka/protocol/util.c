/* Small things that the whole client uses. */
#include "kafka/protocol/util.h"

#include <stdarg.h>

void
kafka_format(char *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	(void) vsnprintf(text, KAFKA_TEXT_SIZE, format, arguments);
	va_end(arguments);
}

void
kafka_append_remote(char *text, Bytes remote)
{
	size_t len = strlen(text);

	if (remote.len <= 0 || len + 3 >= KAFKA_TEXT_SIZE)
		return;
	text[len++] = ':';
	text[len++] = ' ';
	for (int32_t i = 0; i < remote.len && len + 1 < KAFKA_TEXT_SIZE; i++)
	{
		char c = remote.data[i];

		text[len++] = (char) (c >= ' ' && c <= '~' ? c : '?');
	}
	text[len] = '\0';
}

char *
kafka_copy_string(Bytes bytes)
{
	size_t len = (size_t) max64(bytes.len, 0);
	char *copy = host_alloc(len + 1);

	if (len > 0)
		memcpy(copy, bytes.data, len);
	copy[len] = '\0';
	return copy;
}

void *
kafka_grow(void *array, int count, int *capacity, size_t item_size)
{
	if (count < *capacity)
		return array;
	*capacity = count < 4 ? 8 : count * 2;
	return host_realloc(array, (size_t) *capacity * item_size);
}

int
kafka_compare_name(Bytes a, const char *b)
{
	int64_t b_len = (int64_t) strlen(b);
	int order = a.len > 0 ? memcmp(a.data, b, (size_t) min64(a.len, b_len)) : 0;

	return order != 0 ? order : compare64(a.len, b_len);
}

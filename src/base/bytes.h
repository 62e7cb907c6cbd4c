/* A borrowed run of bytes that tells null from empty, as Kafka does. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct Bytes
{
	const char *data;
	int32_t len; /* -1 for null */
} Bytes;

#define NULL_BYTES ((Bytes){NULL, -1})

static inline bool
bytes_is_null(Bytes bytes)
{
	return bytes.len < 0;
}

static inline Bytes
bytes_of_string(const char *string)
{
	return (Bytes){string, (int32_t) strlen(string)};
}

static inline bool
bytes_equal(Bytes a, Bytes b)
{
	return a.len == b.len && (a.len <= 0 || memcmp(a.data, b.data, (size_t) a.len) == 0);
}

/* Starts loading a usual message's worth of memory, which need not be valid. */
static inline void
prefetch_message(const char *at, int distance)
{
	for (int line = 0; line < 5; line++)
		__builtin_prefetch(at + distance + (ptrdiff_t) line * 64);
}

#endif

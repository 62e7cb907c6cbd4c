/* Small things that the whole client uses. */
#ifndef KAFKA_PROTOCOL_UTIL_H
#define KAFKA_PROTOCOL_UTIL_H

#include <stdio.h>

#include "base/bytes.h"
#include "base/host.h"

#define US_PER_MS INT64_C(1000)
#define US_PER_SECOND INT64_C(1000000)

/* The size of every message for an operator. */
#define KAFKA_TEXT_SIZE 768

#define KAFKA_PRINTF(format_at, arguments_at)                                                      \
	__attribute__((format(__printf__, format_at, arguments_at)))

/* Formats into KAFKA_TEXT_SIZE bytes, cutting off what does not fit. */
extern void kafka_format(char *text, const char *format, ...) KAFKA_PRINTF(2, 3);

/* Appends ": " and a broker's own words, if it gave any, as printable ASCII. */
extern void kafka_append_remote(char *text, Bytes remote);

/* A terminated copy. */
extern char *kafka_copy_string(Bytes bytes);

/* Returns the array, moved if need be so that it has room for one item more than count. */
extern void *kafka_grow(void *array, int count, int *capacity, size_t item_size);

/* Orders a terminated name and one from the wire as strcmp() would. */
extern int kafka_compare_name(Bytes a, const char *b);

static inline int64_t
min64(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t
max64(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

static inline int
compare64(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

#endif

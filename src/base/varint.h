/*
 * Integers of variable length, seven bits to a byte with the low bits first.  Kafka, Avro, Protobuf
 * and our stored formats all write them so.  A uvarint is unsigned; a varint is signed.
 */
#ifndef BASE_VARINT_H
#define BASE_VARINT_H

#include <stdint.h>

#define VARINT_MAX_SIZE 10

/* Returns where the number ends. */
static inline char *
uvarint_store(char *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char) (value | 0x80);
	*at++ = (char) value;
	return at;
}

/* Maps 0, -1, 1, -2 to 0, 1, 2, 3, so that small negative numbers are short too. */
static inline uint64_t
zigzag(int64_t value)
{
	return (uint64_t) value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline char *
varint_store(char *at, int64_t value)
{
	return uvarint_store(at, zigzag(value));
}

static inline int
varint_size(int64_t value)
{
	return (70 - __builtin_clzll(zigzag(value) | 1)) / 7;
}

#endif

/* Appending to a StringInfo without a call for each few bytes.  None of this writes a final NUL. */
#ifndef SERIALIZE_BUFFER_H
#define SERIALIZE_BUFFER_H

#include "lib/stringinfo.h"

#include "bytes.h"

#define MAX_VARINT_LEN 10

/* Where the next `needed` bytes go.  The caller adds to out->len what it writes there. */
static inline char *
buffer_room(StringInfo out, int needed)
{
	if (unlikely(out->maxlen - out->len <= needed))
		enlargeStringInfo(out, needed);
	return out->data + out->len;
}

static inline void
buffer_put(StringInfo out, const void *data, int len)
{
	memcpy(buffer_room(out, len), data, len);
	out->len += len;
}

#define buffer_put_literal(out, literal) buffer_put(out, "" literal, sizeof(literal) - 1)

static inline void
buffer_put_char(StringInfo out, char byte)
{
	*buffer_room(out, 1) = byte;
	out->len++;
}

static inline void
buffer_put_varint(StringInfo out, uint64 value)
{
	char *next = buffer_room(out, MAX_VARINT_LEN);

	for (; value >= 0x80; value >>= 7)
		*next++ = (char) (value | 0x80);
	*next++ = (char) value;
	out->len = (int) (next - out->data);
}

static inline void
buffer_put_zigzag(StringInfo out, int64 value)
{
	buffer_put_varint(out, ((uint64) value << 1) ^ (uint64) (value >> 63));
}

/* A length, then the bytes: a field of a Kafka record, and Avro's string. */
static inline void
buffer_put_sized(StringInfo out, Bytes bytes)
{
	buffer_put_zigzag(out, bytes.len);
	if (bytes.len > 0)
		buffer_put(out, bytes.data, bytes.len);
}

/* Valid until the buffer next grows. */
static inline Bytes
buffer_since(StringInfo out, int start)
{
	return (Bytes){out->data + start, out->len - start};
}

#endif

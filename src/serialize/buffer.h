/* Appending to a StringInfo without a call for each few bytes.  None of this writes a final NUL. */
#ifndef SERIALIZE_BUFFER_H
#define SERIALIZE_BUFFER_H

#include "lib/stringinfo.h"

#include "base/bytes.h"
#include "base/host.h"
#include "base/varint.h"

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
	const char *end = uvarint_store(buffer_room(out, VARINT_MAX_SIZE), value);

	out->len = (int) (end - out->data);
}

static inline void
buffer_put_zigzag(StringInfo out, int64 value)
{
	buffer_put_varint(out, zigzag(value));
}

static inline void
buffer_put_little_endian(StringInfo out, uint64 value, int len)
{
	char *next = buffer_room(out, len);

	for (int i = 0; i < len; i++)
		next[i] = (char) (value >> (i * BITS_PER_BYTE));
	out->len += len;
}

/*
 * These two put a length in front of bytes that are not written yet.  The first reserves one byte
 * and returns the position after it.  The second stores the varint, and moves the bytes along if it
 * needs more room.
 */
static inline int
buffer_open_prefix(StringInfo out)
{
	buffer_put_char(out, 0);
	return out->len;
}

static inline void
buffer_close_prefix(StringInfo out, int start, uint64 prefix)
{
	char varint[VARINT_MAX_SIZE];
	int extra = (int) (uvarint_store(varint, prefix) - varint) - 1;

	host_assert(start > 0 && start <= out->len);
	if (extra > 0)
	{
		buffer_room(out, extra);
		memmove(out->data + start + extra, out->data + start, out->len - start);
		memcpy(out->data + start, varint + 1, extra);
		out->len += extra;
	}
	out->data[start - 1] = varint[0];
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

/* Between the database's encoding and UTF-8.  Nothing is copied in a UTF-8 database. */
#ifndef SERIALIZE_UTF8_H
#define SERIALIZE_UTF8_H

#include "mb/pg_wchar.h"

#include "serialize/buffer.h"

/* False, with *text unchanged, if it is invalid or has a character that the target lacks. */
extern bool try_convert_encoding(Bytes *text, int from, int to);

extern bool try_convert_to_utf8(Bytes *text);

/* A string from a JSON document may hold zero bytes, and they are kept. */
static inline bool
try_to_utf8(Bytes *text)
{
	return likely(GetDatabaseEncoding() == PG_UTF8) || try_convert_to_utf8(text);
}

/* Converts what has been written since `start`. */
static inline bool
try_to_utf8_since(StringInfo out, int start)
{
	Bytes text = buffer_since(out, start);

	if (!try_to_utf8(&text))
		return false;
	if (text.data != out->data + start)
	{
		out->len = start;
		buffer_put(out, text.data, text.len);
	}
	return true;
}

/* Zero bytes are allowed, although PostgreSQL's text cannot hold them. */
extern bool is_utf8(Bytes bytes);

/* These raise PostgreSQL's own error, which names the bytes. */
extern Bytes to_utf8(Bytes text);
extern Bytes from_utf8(Bytes text);

#endif

/* Between the database's encoding and UTF-8.  Nothing is copied in a UTF-8 database. */
#ifndef SERIALIZE_UTF8_H
#define SERIALIZE_UTF8_H

#include "mb/pg_wchar.h"

#include "bytes.h"

/* False, with *text unchanged, if it is invalid or has a character that the target lacks. */
extern bool try_convert_encoding(Bytes *text, int from, int to);

static inline bool
try_to_utf8(Bytes *text)
{
	int encoding = GetDatabaseEncoding();

	return likely(encoding == PG_UTF8) || try_convert_encoding(text, encoding, PG_UTF8);
}

/* These raise PostgreSQL's own error, which names the bytes. */
extern Bytes to_utf8(Bytes text);
extern Bytes from_utf8(Bytes text);

#endif

/* The character sets of serializer.encoding, by Java's names. */
#ifndef SERIALIZE_CHARSET_H
#define SERIALIZE_CHARSET_H

#include "serialize/failure.h"

typedef struct Charset Charset;

/* NULL for UTF-8.  The result lasts as long as the backend. */
extern const Charset *charset_by_name(const char *java_name);

/* Replaces UTF-8 text with a copy in the character set.  Where Java would write "?", it fails. */
extern bool charset_encode(const Charset *charset, Bytes *text, Failure *failure);

#endif

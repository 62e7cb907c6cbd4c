/* The character sets of serializer.encoding, by Java's names. */
#ifndef SERIALIZE_CHARSET_H
#define SERIALIZE_CHARSET_H

#include "serialize/failure.h"

typedef struct Charset Charset;

extern bool charset_is_known(const char *java_name);

/* NULL for UTF-8; an error if unknown.  The result lasts as long as the backend. */
extern const Charset *charset_by_name(const char *java_name);

/* Replaces UTF-8 text with a copy in the character set.  Where Java would write "?", it fails. */
extern bool charset_encode(const Charset *charset, Bytes *text, Failure *failure);

#endif

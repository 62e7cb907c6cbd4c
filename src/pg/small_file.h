/* Reads a certificate, a token or a secret. */
#ifndef PG_SMALL_FILE_H
#define PG_SMALL_FILE_H

#include "base/bytes.h"

/* Returns why not, or NULL.  The content is palloc'd and followed by a zero byte. */
extern const char *read_small_file(const char *path, Bytes *content);

#endif

/* Reads a certificate, a token or a secret. */
#ifndef KPRODUCER_SMALL_FILE_H
#define KPRODUCER_SMALL_FILE_H

#include "bytes.h"

/* Returns why not, or NULL.  The content is palloc'd and followed by a zero byte. */
extern const char *read_small_file(const char *path, Bytes *content);

#endif

/* Short strings that are built one from another, then wiped and freed together. */
#ifndef KAFKA_SASL_SCRATCH_H
#define KAFKA_SASL_SCRATCH_H

#include "base/bytes.h"

typedef struct Scratch
{
	struct ScratchBlock *blocks;
} Scratch;

/* Zeroed, and followed by one more zero byte. */
extern void *scratch_alloc(Scratch *scratch, size_t size);
extern char *scratch_format(Scratch *scratch, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
extern char *scratch_base64(Scratch *scratch, const void *data, size_t len);
extern Bytes scratch_unbase64(Scratch *scratch, const char *text); /* null if malformed */
extern char *scratch_hex(Scratch *scratch, const uint8_t *data, size_t len);

/* Writes as PREFIX and two hex digits each byte for which keep() is false. */
extern char *scratch_escape(Scratch *scratch, const char *text, const char *prefix,
							bool (*keep)(char));
extern void scratch_free(Scratch *scratch);

#endif

/*
 * A message id is a UUIDv7: milliseconds, twelve random bits, and a 62-bit serial number.  Each
 * backend counts serials up from a random start, so one index entry finds many ids.
 */
#ifndef FORMAT_MESSAGE_ID_H
#define FORMAT_MESSAGE_ID_H

#include "format/message.h"

#define MESSAGE_ID_TEXT_LEN 36

static inline uint64_t
message_id_half(const uint8_t *b)
{
	return (uint64_t) b[0] << 56 | (uint64_t) b[1] << 48 | (uint64_t) b[2] << 40 |
		   (uint64_t) b[3] << 32 | (uint64_t) b[4] << 24 | (uint64_t) b[5] << 16 |
		   (uint64_t) b[6] << 8 | b[7];
}

static inline void
message_id_set_half(uint8_t *b, uint64_t half)
{
#pragma GCC unroll 8
	for (int i = 0; i < 8; i++)
		b[i] = (uint8_t) (half >> (56 - 8 * i));
}

static inline int64_t
message_id_time_ms(const uint8_t *id)
{
	return (int64_t) (message_id_half(id) >> 16);
}

static inline int64_t
message_id_serial(const uint8_t *id)
{
	return (int64_t) (message_id_half(id + 8) & (UINT64_MAX >> 2));
}

/* Writes MESSAGE_ID_TEXT_LEN characters and no terminator. */
static inline void
message_id_format(const uint8_t *id, char *text)
{
	static const uint8_t column[] = {0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};

	text[8] = text[13] = text[18] = text[23] = '-';
#pragma GCC unroll 16
	for (int i = 0; i < MESSAGE_ID_SIZE; i++)
	{
		text[column[i]] = "0123456789abcdef"[id[i] >> 4];
		text[column[i] + 1] = "0123456789abcdef"[id[i] & 15];
	}
}

#endif

/* Numbers and strings in the outbox's stored formats, which do not depend on the platform. */
#ifndef FORMAT_PACKING_H
#define FORMAT_PACKING_H

#include "base/bytes.h"
#include "base/varint.h"

/* These consume their input.  On bad input they set it to null, so callers check only once. */
static inline uint64_t
unpack_number(Bytes *in)
{
	uint64_t number = 0;

	for (int shift = 0; shift < 64 && in->len > 0; shift += 7)
	{
		uint8_t byte = (uint8_t) *in->data++;

		in->len--;
		number |= (uint64_t) (byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	*in = NULL_BYTES;
	return 0;
}

static inline int64_t
unpack_at_most(Bytes *in, int64_t max)
{
	uint64_t number = unpack_number(in);

	if (number <= (uint64_t) max)
		return (int64_t) number;
	*in = NULL_BYTES;
	return 0;
}

/* A length of -1 gives null. */
static inline Bytes
unpack_bytes(Bytes *in, int64_t len)
{
	if (len > in->len)
		*in = NULL_BYTES;
	if (len < 0 || bytes_is_null(*in))
		return NULL_BYTES;

	Bytes bytes = {in->data, (int32_t) len};

	in->data += len;
	in->len -= (int32_t) len;
	return bytes;
}

#endif

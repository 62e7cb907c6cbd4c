/* host.h for programs that run outside the server. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"

static void *
checked(void *pointer)
{
	if (pointer == NULL)
		abort();
	return pointer;
}

void *
host_alloc(size_t size)
{
	return checked(malloc(size));
}

void *
host_alloc_zero(size_t size)
{
	return checked(calloc(1, size));
}

void *
host_realloc(void *pointer, size_t size)
{
	return checked(realloc(pointer, size > 0 ? size : 1));
}

char *
host_strdup(const char *string)
{
	return checked(strdup(string));
}

void
host_free(void *pointer)
{
	free(pointer);
}

uint32_t
host_crc32c(const void *data, size_t len)
{
	static uint32_t table[256];
	const uint8_t *bytes = data;
	uint32_t crc = UINT32_MAX;

	if (table[1] == 0)
		for (uint32_t i = 0; i < 256; i++)
		{
			table[i] = i;
			for (int bit = 0; bit < 8; bit++)
				table[i] = (table[i] >> 1) ^ (table[i] & 1 ? 0x82F63B78 : 0);
		}
	for (size_t i = 0; i < len; i++)
		crc = (crc >> 8) ^ table[(crc ^ bytes[i]) & 0xFF];
	return ~crc;
}

void
host_assertion_failed(const char *condition, const char *file, int line)
{
	fprintf(stderr, "failed assertion \"%s\" at %s:%d\n", condition, file, line);
	abort();
}

/* The server's side of host.h. */
#include "postgres.h"

#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "base/host.h"

static MemoryContext
host_context(void)
{
	static MemoryContext context;

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "kproducer", ALLOCSET_DEFAULT_SIZES);
	return context;
}

void *
host_alloc(size_t size)
{
	return MemoryContextAlloc(host_context(), size);
}

void *
host_alloc_zero(size_t size)
{
	return MemoryContextAllocZero(host_context(), size);
}

void *
host_realloc(void *pointer, size_t size)
{
	return pointer ? repalloc(pointer, size) : host_alloc(size);
}

char *
host_strdup(const char *string)
{
	return MemoryContextStrdup(host_context(), string);
}

void
host_free(void *pointer)
{
	if (pointer)
		pfree(pointer);
}

uint32_t
host_crc32c(const void *data, size_t len)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, len);
	FIN_CRC32C(crc);
	return crc;
}

#ifdef KPRODUCER_TESTING
void
host_assertion_failed(const char *condition, const char *file, int line)
{
	elog(PANIC, "failed assertion \"%s\" at %s:%d", condition, file, line);
}
#endif

#include "postgres.h"

#include "utils/memutils.h"

#include "net/network.h"

void *
network_object_create(const Network *network, size_t size, void (*cleanup)(void *))
{
	MemoryContext memory =
		AllocSetContextCreate(network->memory, "kproducer network object", ALLOCSET_SMALL_SIZES);
	MemoryContextCallback *callback = MemoryContextAlloc(memory, sizeof(MemoryContextCallback));
	void *object = MemoryContextAllocZero(memory, size);

	if (cleanup)
	{
		*callback = (MemoryContextCallback){.func = cleanup, .arg = object};
		MemoryContextRegisterResetCallback(memory, callback);
	}
	return object;
}

void
network_object_free(void *object)
{
	if (object)
		MemoryContextDelete(GetMemoryChunkContext(object));
}

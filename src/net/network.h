/* What all of a link's lookups and connections share. */
#ifndef NET_NETWORK_H
#define NET_NETWORK_H

#include "net/loop.h"

/* Results of calls that never block.  Positive ones mean progress. */
#define NET_DONE 1
#define NET_AGAIN 0
#define NET_FAILED (-1)

#define NET_ERROR_SIZE 512

typedef struct Network
{
	MemoryContext memory; /* deleting it closes whatever is still open */
	Loop *loop;
	const char *dns_servers; /* "address:port,..."; NULL for the system's */
	int address_family;		 /* AF_UNSPEC for both */
	int send_buffer_bytes;	 /* the kernel tunes it unless positive */
	int receive_buffer_bytes;
	bool keepalive;
} Network;

/*
 * A zeroed object in a memory context of its own, below the network's.  The cleanup runs when
 * either goes, so an error in mid-flight leaks no descriptor.
 */
extern void *network_object_create(const Network *network, size_t size, void (*cleanup)(void *));
extern void network_object_free(void *object);

#endif

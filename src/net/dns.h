/* All addresses of a host name, found without blocking. */
#ifndef NET_DNS_H
#define NET_DNS_H

#include "libpq/pqcomm.h"

#include "net/network.h"

#define MAX_ADDRESSES 32
#define ADDRESS_TEXT_SIZE 64

typedef struct Addresses
{
	int count;
	SockAddr items[MAX_ADDRESSES]; /* best first, the two families taking turns */
} Addresses;

typedef struct Lookup Lookup;

extern Lookup *lookup_start(const Network *network, const char *host, int port);
extern int lookup_poll(Lookup *lookup); /* NET_* */
extern const Addresses *lookup_addresses(const Lookup *lookup);
extern const char *lookup_error(const Lookup *lookup);
extern void lookup_free(Lookup *lookup);

extern bool host_is_address(const char *host);

/* Without the port; IPv6 in brackets. */
extern void address_text(const SockAddr *address, char text[ADDRESS_TEXT_SIZE]);

/* Separated by commas; NULL if there are none. */
extern char *address_list(const SockAddr *addresses, int count);

#endif

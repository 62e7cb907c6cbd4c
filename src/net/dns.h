/* All addresses of a host name, or all servers of a service, found without blocking. */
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

typedef struct DnsLookup DnsLookup;

extern DnsLookup *dns_lookup_start(const Network *network, const char *host, int port);
extern DnsLookup *dns_service_lookup_start(const Network *network, const char *name); /* SRV */
extern int dns_lookup_poll(DnsLookup *lookup);										  /* NET_* */
extern const Addresses *dns_lookup_addresses(const DnsLookup *lookup);
/* As host:port separated by spaces, best first.  Empty unless a service look-up has succeeded. */
extern const char *dns_lookup_services(const DnsLookup *lookup);
extern const char *dns_lookup_error(const DnsLookup *lookup);
extern void dns_lookup_free(DnsLookup *lookup);

extern bool host_is_address(const char *host);

/* Without the port; IPv6 in brackets. */
extern void address_text(const SockAddr *address, char text[ADDRESS_TEXT_SIZE]);

/* Separated by commas; NULL if there are none. */
extern char *address_list(const SockAddr *addresses, int count);

#endif

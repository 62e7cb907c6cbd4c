/* Hosts and ports, as people write them in bootstrap.servers. */
#ifndef BASE_ADDRESS_H
#define BASE_ADDRESS_H

#include "base/bytes.h"

#define KAFKA_DEFAULT_PORT 9092
#define ADDRESS_SEPARATORS ", \t\r\n"

typedef struct ServerAddress
{
	Bytes host; /* an IPv6 address comes without its brackets */
	int32_t port;
	const char *problem; /* a sentence; if there is one, the port is 0 */
} ServerAddress;

/* Takes the next address off the front of a list.  False if none is left. */
extern bool address_next(const char **list, int default_port, ServerAddress *address);

/* The length of the name, IPv4 address or bracketed IPv6 address at the start, or 0. */
extern size_t address_host_length(const char *text);

#endif

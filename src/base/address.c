#include "base/address.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS ".-_"
#define MAX_HOST_LENGTH 253

size_t
address_host_length(const char *text)
{
	if (text[0] != '[')
		return strspn(text, HOST_CHARACTERS);

	size_t length = strcspn(text, "]");
	char bare[INET6_ADDRSTRLEN] = "";
	struct in6_addr address;

	if (text[length] == ']' && length <= sizeof(bare))
		memcpy(bare, text + 1, length - 1);
	return inet_pton(AF_INET6, bare, &address) == 1 ? length + 1 : 0;
}

static const char *
parse(const char *host, const char *end, long port, ServerAddress *address)
{
	size_t length = address_host_length(host);
	size_t brackets = host[0] == '[';
	const char *rest = host + length;
	const char *colon = memchr(host, ':', (size_t) (end - host));

	if (!brackets && colon && memchr(colon + 1, ':', (size_t) (end - colon - 1)) &&
		!memchr(host, ';', (size_t) (end - host)))
		return "An address has several colons. An IPv6 address goes in brackets.";
	if (length == 0 || length > MAX_HOST_LENGTH || (*rest != ':' && rest != end))
		return "A host is neither a name nor an IP address.";
	if (strspn(host, DIGITS) == length)
		return "A port has no host.";
	if (rest != end)
		port = rest + 1 < end && rest + 1 + strspn(rest + 1, DIGITS) == end
				   ? strtol(rest + 1, NULL, 10)
				   : 0;
	if (port < 1 || port > UINT16_MAX)
		return "A port is not a number from 1 to 65535 followed by a comma or the end.";
	address->host = (Bytes){host + brackets, (int32_t) (length - 2 * brackets)};
	address->port = (int32_t) port;
	return NULL;
}

bool
address_next(const char **list, int default_port, ServerAddress *address)
{
	const char *start = *list + strspn(*list, ADDRESS_SEPARATORS);
	const char *end = *list = start + strcspn(start, ADDRESS_SEPARATORS);

	/* Java ignores a listener's name, which some consoles show: SASL_SSL://host:9092. */
	const char *slash = memchr(start, '/', (size_t) (end - start));
	bool has_listener = slash && slash > start && strncmp(slash - 1, "://", 3) == 0;

	address->port = 0;
	address->problem = parse(has_listener ? slash + 2 : start, end, default_port, address);
	return start != end;
}

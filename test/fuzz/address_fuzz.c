/* A list of hosts and ports, as from bootstrap.servers, krb5.conf or DNS. */
#include <stdlib.h>

#include "base/address.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);
	const char *rest = text;
	ServerAddress address;

	for (const char *before = rest; address_next(&rest, 88, &address); before = rest)
	{
		if (rest <= before || (address.problem != NULL) != (address.port == 0))
			abort();
		if (address.problem == NULL &&
			(address.port > UINT16_MAX || address.host.len <= 0 || address.host.data < before ||
			 address.host.data + address.host.len > rest))
			abort();
	}
	if (*rest != '\0')
		abort();
	free(text);
	return 0;
}

/*
 * Each lookup has a c-ares channel to itself.  Lookups are rare, and this way each one sees the
 * current resolv.conf and can be abandoned alone.
 */
#include "postgres.h"

/* What replaces ares_query() is newer than Debian 12's library. */
#define CARES_NO_DEPRECATED

#include <ares.h>
#include <arpa/nameser.h>
#include <netdb.h>

#include "lib/stringinfo.h"

#include "net/dns.h"

#define SERVICES_SIZE 2048

struct DnsLookup
{
	const Network *network;
	ares_channel channel;
	int result;
	Addresses addresses;
	char services[SERVICES_SIZE];
	char error[NET_ERROR_SIZE];
};

static void
add_address(Addresses *addresses, const struct sockaddr *address, socklen_t len)
{
	if (addresses->count == MAX_ADDRESSES || len > sizeof(struct sockaddr_storage))
		return;

	SockAddr *item = &addresses->items[addresses->count++];

	memcpy(&item->addr, address, len);
	item->salen = len;
}

static bool
parse_address(const char *host, const char *port, Addresses *addresses)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
							 .ai_socktype = SOCK_STREAM};
	struct addrinfo *found;

	if (getaddrinfo(host, port, &hints, &found) != 0)
		return false;
	if (addresses)
		add_address(addresses, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

bool
host_is_address(const char *host)
{
	return parse_address(host, NULL, NULL);
}

void
address_text(const SockAddr *address, char text[ADDRESS_TEXT_SIZE])
{
	char bare[ADDRESS_TEXT_SIZE - 2] = "?";

	getnameinfo((const struct sockaddr *) &address->addr, address->salen, bare, sizeof(bare), NULL,
				0, NI_NUMERICHOST);
	snprintf(text, ADDRESS_TEXT_SIZE, address->addr.ss_family == AF_INET6 ? "[%s]" : "%s", bare);
}

char *
address_list(const SockAddr *addresses, int count)
{
	StringInfoData list;

	if (addresses == NULL || count == 0)
		return NULL;
	initStringInfo(&list);
	for (int i = 0; i < count; i++)
	{
		char text[ADDRESS_TEXT_SIZE];

		address_text(&addresses[i], text);
		appendStringInfo(&list, "%s%s", i > 0 ? "," : "", text);
	}
	return list.data;
}

static void
fail(DnsLookup *lookup, int status)
{
	snprintf(lookup->error, sizeof(lookup->error), "could not resolve the host name: %s",
			 ares_strerror(status));
	lookup->result = NET_FAILED;
}

/* Alternates between the families (RFC 8305), so that a broken one costs a single attempt. */
static void
add_interleaved(Addresses *addresses, const struct ares_addrinfo_node *nodes)
{
	const struct ares_addrinfo_node *next[2] = {nodes, nodes};

	for (int turn = 0; next[0] || next[1]; turn = !turn)
	{
		const struct ares_addrinfo_node *node = next[turn];

		while (node && (node->ai_family != nodes->ai_family) != turn)
			node = node->ai_next;
		if (node)
			add_address(addresses, node->ai_addr, node->ai_addrlen);
		next[turn] = node ? node->ai_next : NULL;
	}
}

static void
on_answer(void *argument, int status, int timeouts, struct ares_addrinfo *answer)
{
	DnsLookup *lookup = argument;

	if (status == ARES_SUCCESS && answer->nodes)
	{
		add_interleaved(&lookup->addresses, answer->nodes);
		lookup->result = NET_DONE;
	}
	else
		fail(lookup, status == ARES_SUCCESS ? ARES_ENODATA : status);
	if (answer)
		ares_freeaddrinfo(answer);
}

static void
on_socket_change(void *argument, ares_socket_t socket, int readable, int writable)
{
	DnsLookup *lookup = argument;
	uint32 wanted = (readable ? WL_SOCKET_READABLE : 0) | (writable ? WL_SOCKET_WRITEABLE : 0);

	if (!loop_watch_for(lookup->network->loop, lookup, socket, wanted))
		fail(lookup, ARES_ENOMEM);
}

static void
close_channel(void *argument)
{
	DnsLookup *lookup = argument;

	if (lookup->channel)
		ares_destroy(lookup->channel);
}

static int
open_channel(DnsLookup *lookup)
{
	struct ares_options options = {.sock_state_cb = on_socket_change, .sock_state_cb_data = lookup};
	int status = ares_init_options(&lookup->channel, &options, ARES_OPT_SOCK_STATE_CB);

	if (status == ARES_SUCCESS && lookup->network->dns_servers)
		status = ares_set_servers_ports_csv(lookup->channel, lookup->network->dns_servers);
	return status;
}

DnsLookup *
dns_lookup_start(const Network *network, const char *host, int port)
{
	DnsLookup *lookup = network_object_create(network, sizeof(DnsLookup), close_channel);
	char service[12];

	lookup->network = network;
	snprintf(service, sizeof(service), "%d", port);
	if (parse_address(host, service, &lookup->addresses))
	{
		lookup->result = NET_DONE;
		return lookup;
	}

	struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NUMERICSERV,
										.ai_family = network->address_family,
										.ai_socktype = SOCK_STREAM};
	int status = open_channel(lookup);

	if (status == ARES_SUCCESS)
		ares_getaddrinfo(lookup->channel, host, service, &hints, on_answer, lookup);
	else
		fail(lookup, status);
	return lookup;
}

/* Lists the records by priority, as many as fit.  Name servers vary the order of equal ones. */
static void
list_services(DnsLookup *lookup, const struct ares_srv_reply *records)
{
	size_t len = 0;

	for (int priority = 0, next; priority <= PG_UINT16_MAX; priority = next)
	{
		next = INT_MAX;
		for (const struct ares_srv_reply *record = records; record; record = record->next)
			if (record->priority > priority)
				next = Min(next, record->priority);
			else if (record->priority == priority)
			{
				if (len + strlen(record->host) + sizeof(":65535 ") > SERVICES_SIZE)
					return;
				len += sprintf(lookup->services + len, "%s:%u ", record->host, record->port);
			}
	}
}

static void
on_service_answer(void *argument, int status, int timeouts, unsigned char *answer, int len)
{
	DnsLookup *lookup = argument;
	struct ares_srv_reply *records = NULL;

	if (status == ARES_SUCCESS)
		status = ares_parse_srv_reply(answer, len, &records);
	list_services(lookup, records);
	ares_free_data(records);
	lookup->result = NET_DONE;
	if (status != ARES_SUCCESS)
		fail(lookup, status);
}

DnsLookup *
dns_service_lookup_start(const Network *network, const char *name)
{
	DnsLookup *lookup = network_object_create(network, sizeof(DnsLookup), close_channel);

	lookup->network = network;

	int status = open_channel(lookup);

	if (status == ARES_SUCCESS)
		ares_query(lookup->channel, name, ns_c_in, ns_t_srv, on_service_answer, lookup);
	else
		fail(lookup, status);
	return lookup;
}

const char *
dns_lookup_services(const DnsLookup *lookup)
{
	return lookup->services;
}

int
dns_lookup_poll(DnsLookup *lookup)
{
	Loop *loop = lookup->network->loop;
	pgsocket socket;
	uint32 ready;
	struct timeval wait;

	if (lookup->result != NET_AGAIN)
		return lookup->result;
	while (loop_take_ready(loop, lookup, &socket, &ready))
		ares_process_fd(lookup->channel, (ready & WL_SOCKET_READABLE) ? socket : ARES_SOCKET_BAD,
						(ready & WL_SOCKET_WRITEABLE) ? socket : ARES_SOCKET_BAD);
	ares_process_fd(lookup->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD); /* timeouts */
	if (ares_timeout(lookup->channel, NULL, &wait))
		loop_wake_at(loop, loop_now_us() + wait.tv_sec * US_PER_SECOND + wait.tv_usec + US_PER_MS);
	return lookup->result;
}

const Addresses *
dns_lookup_addresses(const DnsLookup *lookup)
{
	return &lookup->addresses;
}

const char *
dns_lookup_error(const DnsLookup *lookup)
{
	return lookup->error;
}

void
dns_lookup_free(DnsLookup *lookup)
{
	network_object_free(lookup);
}

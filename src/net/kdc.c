#include "postgres.h"

#include "lib/stringinfo.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "base/address.h"
#include "net/kdc.h"
#include "net/tcp.h"

#define KERBEROS_PORT 88
#define LENGTH_SIZE ((int) sizeof(uint32))
#define READ_SIZE 4096

/* Active Directory's largest tickets have 64 kB. */
#define MAX_ANSWER_SIZE (256 * 1024)

struct Kdc
{
	Network network; /* with this object's memory, so that freeing it closes everything */
	const char *realm;
	int timeout_ms;
	DnsLookup *lookup;	 /* NULL once the servers are known */
	const char *untried; /* the rest of the list of servers */
	ServerAddress server;
	int64 deadline_us;
	Tcp *tcp;
	StringInfoData request; /* its cursor counts the bytes written */
	StringInfoData answer;
	char error[NET_ERROR_SIZE];
};

Kdc *
kdc_open(const Network *network, const char *realm, const char *servers, int timeout_ms)
{
	Kdc *kdc = network_object_create(network, sizeof(Kdc), NULL);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(kdc));

	kdc->network = *network;
	kdc->network.memory = CurrentMemoryContext;
	kdc->realm = pstrdup(realm);
	kdc->timeout_ms = timeout_ms;
	kdc->untried = pstrdup(servers ? servers : "");
	if (servers == NULL)
		kdc->lookup = dns_service_lookup_start(&kdc->network, psprintf("_kerberos._tcp.%s", realm));
	initStringInfo(&kdc->request);
	initStringInfo(&kdc->answer);
	snprintf(kdc->error, sizeof(kdc->error),
			 "neither krb5.conf nor DNS names one by host and port");
	MemoryContextSwitchTo(caller);
	return kdc;
}

static void
restart_exchange(Kdc *kdc)
{
	network_object_free(kdc->tcp);
	kdc->tcp = NULL;
	kdc->request.cursor = 0;
	resetStringInfo(&kdc->answer);
	kdc->deadline_us = loop_now_us() + kdc->timeout_ms * US_PER_MS;
}

void
kdc_send(Kdc *kdc, Bytes request)
{
	uint32 length = pg_hton32(request.len);

	resetStringInfo(&kdc->request);
	appendBinaryStringInfo(&kdc->request, (char *) &length, LENGTH_SIZE);
	appendBinaryStringInfo(&kdc->request, request.data, request.len);
	restart_exchange(kdc);
}

static int
fail_server(Kdc *kdc, const char *reason)
{
	snprintf(kdc->error, sizeof(kdc->error), "%.*s port %d: %s", kdc->server.host.len,
			 kdc->server.host.data, kdc->server.port, reason);
	kdc->server.port = 0;
	return NET_FAILED;
}

static int
read_answer(Kdc *kdc)
{
	for (;;)
	{
		uint32 length = 0;

		if (kdc->answer.len >= LENGTH_SIZE)
			memcpy(&length, kdc->answer.data, LENGTH_SIZE);
		if (pg_ntoh32(length) > MAX_ANSWER_SIZE)
			return fail_server(kdc, "it does not answer as a KDC does");
		if (kdc->answer.len >= LENGTH_SIZE + (int) pg_ntoh32(length))
			return NET_DONE;
		enlargeStringInfo(&kdc->answer, READ_SIZE);

		ssize_t got = tcp_read(kdc->tcp, kdc->answer.data + kdc->answer.len, READ_SIZE);

		if (got <= 0)
			return got == NET_AGAIN ? NET_AGAIN : fail_server(kdc, tcp_error(kdc->tcp));
		kdc->answer.len += (int) got;
	}
}

static int
ask_server(Kdc *kdc)
{
	StringInfo request = &kdc->request;

	if (kdc->tcp == NULL)
		kdc->tcp = tcp_open(&kdc->network, pnstrdup(kdc->server.host.data, kdc->server.host.len),
							kdc->server.port);

	ssize_t result = tcp_peer(kdc->tcp) ? NET_DONE : tcp_connect(kdc->tcp);

	while (result > 0 && request->cursor < request->len)
	{
		struct iovec rest = {request->data + request->cursor, request->len - request->cursor};

		result = tcp_write(kdc->tcp, &rest, 1);
		request->cursor += (int) Max(result, 0);
	}
	if (result == NET_FAILED)
		return fail_server(kdc, tcp_error(kdc->tcp));
	if (result > 0 && (result = read_answer(kdc)) != NET_AGAIN)
		return (int) result;
	if (loop_now_us() >= kdc->deadline_us)
		return fail_server(kdc, psprintf("no answer within %d ms", kdc->timeout_ms));
	return NET_AGAIN;
}

static bool
is_looking_up(Kdc *kdc)
{
	if (kdc->lookup == NULL)
		return false;
	if (dns_lookup_poll(kdc->lookup) == NET_AGAIN && loop_now_us() < kdc->deadline_us)
		return true;
	kdc->untried = MemoryContextStrdup(kdc->network.memory, dns_lookup_services(kdc->lookup));
	dns_lookup_free(kdc->lookup);
	kdc->lookup = NULL;
	return false;
}

static bool
choose_server(Kdc *kdc)
{
	while (address_next(&kdc->untried, KERBEROS_PORT, &kdc->server))
		if (kdc->server.problem == NULL)
		{
			restart_exchange(kdc);
			return true;
		}
	return false;
}

int
kdc_poll(Kdc *kdc, Bytes *result)
{
	int status = is_looking_up(kdc) ? NET_AGAIN : NET_FAILED;

	while (status == NET_FAILED && (kdc->server.port != 0 || choose_server(kdc)))
		status = ask_server(kdc);
	if (status == NET_AGAIN)
		loop_wake_at(kdc->network.loop, kdc->deadline_us);
	else if (status == NET_DONE)
		*result = (Bytes){kdc->answer.data + LENGTH_SIZE, kdc->answer.len - LENGTH_SIZE};
	else
		*result = bytes_of_string(
			psprintf("could not reach a KDC of realm \"%s\": %s", kdc->realm, kdc->error));
	return status;
}

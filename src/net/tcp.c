#include "postgres.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "port/pg_iovec.h"
#include "storage/fd.h"

#include "net/tcp.h"

/* How long an address has before the next one joins the race (RFC 8305). */
#define HEAD_START_US (250 * US_PER_MS)

/* Well inside the four minutes after which cloud load balancers forget an idle connection. */
#define KEEPALIVE_IDLE_SECONDS 60
#define KEEPALIVE_INTERVAL_SECONDS 10
#define KEEPALIVE_PROBES 3

struct Tcp
{
	const Network *network;
	DnsLookup *lookup; /* NULL once it has answered */
	Addresses addresses;
	Watch attempts[MAX_ADDRESSES]; /* one for each address */
	int started;
	int open;
	int64 next_start_us;
	Watch *connection;	/* the attempt that won */
	bool filled_buffer; /* at the last read, so there may be more */
	bool failed;
	char error[NET_ERROR_SIZE];
};

static void
close_attempt(Tcp *tcp, Watch *attempt)
{
	if (attempt->socket == PGINVALID_SOCKET)
		return;
	loop_remove(tcp->network->loop, attempt);
	close(attempt->socket);
	ReleaseExternalFD();
	attempt->socket = PGINVALID_SOCKET;
	tcp->open--;
}

static void
close_attempts(Tcp *tcp, const Watch *except)
{
	for (int i = 0; i < tcp->started; i++)
		if (&tcp->attempts[i] != except)
			close_attempt(tcp, &tcp->attempts[i]);
}

static void
close_sockets(void *tcp)
{
	close_attempts(tcp, NULL);
}

Tcp *
tcp_open(const Network *network, const char *host, int port)
{
	Tcp *tcp = network_object_create(network, sizeof(Tcp), close_sockets);

	tcp->network = network;
	tcp->lookup = dns_lookup_start(network, host, port);
	return tcp;
}

void
tcp_close(Tcp *tcp)
{
	dns_lookup_free(tcp->lookup);
	network_object_free(tcp);
}

const Addresses *
tcp_addresses(const Tcp *tcp)
{
	return &tcp->addresses;
}

const SockAddr *
tcp_peer(const Tcp *tcp)
{
	return tcp->connection ? &tcp->addresses.items[tcp->connection - tcp->attempts] : NULL;
}

const char *
tcp_error(const Tcp *tcp)
{
	return tcp->error;
}

static int
fail(Tcp *tcp, const char *reason)
{
	if (reason)
		strlcpy(tcp->error, reason, sizeof(tcp->error));
	tcp->failed = true;
	close_sockets(tcp);
	return NET_FAILED;
}

static void
fail_attempt(Tcp *tcp, int index, int error_number)
{
	char address[ADDRESS_TEXT_SIZE];
	size_t used = strlen(tcp->error);

	address_text(&tcp->addresses.items[index], address);
	snprintf(tcp->error + used, sizeof(tcp->error) - used, "%s %s: %s",
			 used ? ", nor to" : "could not connect to", address, strerror(error_number));
	close_attempt(tcp, &tcp->attempts[index]);
	tcp->next_start_us = 0;
}

static bool
set_option(pgsocket socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}

static bool
set_options(pgsocket socket, const Network *network)
{
	if (network->send_buffer_bytes > 0 &&
		!set_option(socket, SOL_SOCKET, SO_SNDBUF, network->send_buffer_bytes))
		return false;
	if (network->receive_buffer_bytes > 0 &&
		!set_option(socket, SOL_SOCKET, SO_RCVBUF, network->receive_buffer_bytes))
		return false;
	if (network->keepalive &&
		!(set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1) &&
		  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS) &&
		  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS) &&
		  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES)))
		return false;
	return set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* Returns an error number, or 0. */
static int
start_attempt(Tcp *tcp, Watch *attempt, const SockAddr *address)
{
	attempt->socket = PGINVALID_SOCKET;
	if (!AcquireExternalFD())
		return EMFILE;

	pgsocket sock = socket(address->addr.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock == PGINVALID_SOCKET)
	{
		ReleaseExternalFD(); /* keeps errno */
		return errno;
	}
	loop_add(tcp->network->loop, attempt, sock, WL_SOCKET_WRITEABLE);
	tcp->open++;
	if (!set_options(sock, tcp->network))
		return errno;
	if (connect(sock, (const struct sockaddr *) &address->addr, address->salen) < 0 &&
		errno != EINPROGRESS)
		return errno;
	return 0;
}

static void
start_due_attempts(Tcp *tcp)
{
	int64 now_us = loop_now_us();

	while (tcp->started < tcp->addresses.count && now_us >= tcp->next_start_us)
	{
		int index = tcp->started++;
		int error_number = start_attempt(tcp, &tcp->attempts[index], &tcp->addresses.items[index]);

		tcp->next_start_us = now_us + HEAD_START_US;
		if (error_number)
			fail_attempt(tcp, index, error_number);
	}
	if (tcp->started < tcp->addresses.count)
		loop_wake_at(tcp->network->loop, tcp->next_start_us);
}

static Watch *
find_winner(Tcp *tcp)
{
	for (int i = 0; i < tcp->started; i++)
	{
		Watch *attempt = &tcp->attempts[i];
		int error_number;
		socklen_t len = sizeof(error_number);

		if (attempt->socket == PGINVALID_SOCKET || !attempt->ready)
			continue;
		if (getsockopt(attempt->socket, SOL_SOCKET, SO_ERROR, &error_number, &len) < 0)
			error_number = errno;
		if (error_number == 0)
			return attempt;
		fail_attempt(tcp, i, error_number);
	}
	return NULL;
}

static int
await_addresses(Tcp *tcp)
{
	int result = dns_lookup_poll(tcp->lookup);

	if (result == NET_AGAIN)
		return result;
	if (result == NET_FAILED)
		fail(tcp, dns_lookup_error(tcp->lookup));
	tcp->addresses = *dns_lookup_addresses(tcp->lookup);
	dns_lookup_free(tcp->lookup);
	tcp->lookup = NULL;
	return result;
}

int
tcp_connect(Tcp *tcp)
{
	if (tcp->lookup && await_addresses(tcp) == NET_AGAIN)
		return NET_AGAIN;
	if (tcp->failed)
		return NET_FAILED;
	if (tcp->connection)
		return NET_DONE;

	tcp->connection = find_winner(tcp);
	if (tcp->connection == NULL)
	{
		start_due_attempts(tcp);
		return tcp->open > 0 ? NET_AGAIN : fail(tcp, NULL);
	}
	close_attempts(tcp, tcp->connection);
	tcp->connection->wanted = WL_SOCKET_READABLE;
	tcp->connection->ready = 0;
	return NET_DONE;
}

ssize_t
tcp_write(Tcp *tcp, const struct iovec *parts, int count)
{
	Watch *watch = tcp->connection;
	struct msghdr message = {.msg_iov = unconstify(struct iovec *, parts),
							 .msg_iovlen = Min(count, IOV_MAX)};
	size_t offered = 0;

	if (tcp->failed)
		return NET_FAILED;
	if (watch->wanted & ~watch->ready & WL_SOCKET_WRITEABLE)
		return NET_AGAIN; /* still full */

	ssize_t sent = sendmsg(watch->socket, &message, MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN && errno != EINTR)
		return fail(tcp, strerror(errno));
	for (int i = 0; i < count; i++)
		offered += parts[i].iov_len;
	watch->ready &= ~WL_SOCKET_WRITEABLE;
	watch->wanted = WL_SOCKET_READABLE | (sent == (ssize_t) offered ? 0 : WL_SOCKET_WRITEABLE);
	return Max(sent, NET_AGAIN);
}

ssize_t
tcp_read(Tcp *tcp, void *buffer, size_t size)
{
	if (tcp->failed)
		return NET_FAILED;
	if (!tcp->filled_buffer && !(tcp->connection->ready & WL_SOCKET_READABLE))
		return NET_AGAIN;

	ssize_t received = recv(tcp->connection->socket, buffer, size, 0);

	if (received == 0)
		return fail(tcp, "the server closed the connection");
	if (received < 0 && errno != EAGAIN && errno != EINTR)
		return fail(tcp, strerror(errno));
	tcp->connection->ready &= ~WL_SOCKET_READABLE;
	tcp->filled_buffer = received == (ssize_t) size;
	return Max(received, NET_AGAIN);
}

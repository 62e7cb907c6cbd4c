/*
 * OpenSSL works on a pair of buffers instead of the socket.  On a socket it would make a system
 * call for every 16 kB record written, and two for every record read.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "net/tls.h"
#include "net/tls_explain.h"

#define RECORD_BYTES ((size_t) SSL3_RT_MAX_PLAIN_LENGTH)
#define ENCRYPTED_RECORD_BYTES (RECORD_BYTES + 1024)
#define OUTPUT_BYTES (16 * ENCRYPTED_RECORD_BYTES)

struct Tls
{
	Loop *loop;
	Tcp *tcp;
	SSL *ssl;
	BIO *wire;		  /* our end of the pair */
	size_t encrypted; /* plain bytes that are in the pair or sent, but not reported as taken */
	bool certificate_in_doubt; /* the server asked for ours, and has said nothing since */
	bool failed;
	char *host;
	char error[NET_ERROR_SIZE];
	char gathered[RECORD_BYTES];
};

/* A place in a list of parts. */
typedef struct Input
{
	const struct iovec *part;
	const struct iovec *end;
	size_t offset;
} Input;

static void
free_session(void *argument)
{
	Tls *tls = argument;

	SSL_free(tls->ssl);
	BIO_free(tls->wire);
}

static int
flush(Tls *tls)
{
	char *data;
	int len;

	while ((len = BIO_nread0(tls->wire, &data)) > 0)
	{
		ssize_t sent = tcp_write(tls->tcp, &(struct iovec){data, len}, 1);

		if (sent <= 0)
			return (int) sent;
		BIO_nread(tls->wire, &data, (int) sent);
	}
	return NET_DONE;
}

static int
fill(Tls *tls)
{
	char *space;
	int room = BIO_nwrite0(tls->wire, &space);
	ssize_t received = room > 0 ? tcp_read(tls->tcp, space, room) : NET_AGAIN;

	if (received <= 0)
		return (int) received;
	BIO_nwrite(tls->wire, &space, (int) received);
	return NET_DONE;
}

static int
fail(Tls *tls, const char *socket_error)
{
	tls_explain_failure(tls->ssl, tls->host, socket_error, tls->certificate_in_doubt, tls->error);
	ERR_clear_error();
	tls->failed = true;
	flush(tls); /* our alert, for the broker's log */
	return NET_FAILED;
}

/* Follows a call to OpenSSL that did not finish.  NET_DONE means that it is worth repeating. */
static int
exchange(Tls *tls, int returned)
{
	int need = SSL_get_error(tls->ssl, returned);

	if (need == SSL_ERROR_ZERO_RETURN)
		return fail(tls, "the server closed the connection");
	if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
		return fail(tls, NULL);

	/* Leave a pending write for tls_write() to flush, or nothing would wake its caller afterwards.
	 */
	int result = tls->encrypted > 0 ? NET_AGAIN : flush(tls);

	if (result != NET_FAILED && need == SSL_ERROR_WANT_READ)
		result = fill(tls);
	return result == NET_FAILED ? fail(tls, tcp_error(tls->tcp)) : result;
}

static int
on_certificate_request(SSL *ssl, void *argument)
{
	((Tls *) argument)->certificate_in_doubt = true;
	return 1;
}

static bool
expect_host(Tls *tls, bool check_name)
{
	X509_VERIFY_PARAM *checks = SSL_get0_param(tls->ssl);
	size_t len = strlen(tls->host);

	if (host_is_address(tls->host))
		return !check_name || X509_VERIFY_PARAM_set1_ip_asc(checks, tls->host);
	if (len > 1 && tls->host[len - 1] == '.')
		tls->host[len - 1] = '\0';

	/* Proxies route by this name, so it is sent even if it is not checked. */
	return SSL_set_tlsext_host_name(tls->ssl, tls->host) &&
		   (!check_name || X509_VERIFY_PARAM_set1_host(checks, tls->host, 0));
}

Tls *
tls_open(const Network *network, Tcp *tcp, SSL_CTX *context, const char *host, bool check_name)
{
	Tls *tls = network_object_create(network, sizeof(Tls) + strlen(host) + 1, free_session);
	BIO *inner;

	tls->loop = network->loop;
	tls->tcp = tcp;
	tls->host = memcpy(tls + 1, host, strlen(host));
	tls->ssl = SSL_new(context);
	if (tls->ssl == NULL || !expect_host(tls, check_name) ||
		!BIO_new_bio_pair(&inner, OUTPUT_BYTES, &tls->wire, ENCRYPTED_RECORD_BYTES))
	{
		snprintf(tls->error, sizeof(tls->error), "could not start TLS: %s", tls_library_error());
		tls->failed = true;
		return tls;
	}
	SSL_set_bio(tls->ssl, inner, inner);
	SSL_set_cert_cb(tls->ssl, on_certificate_request, tls);
	SSL_set_connect_state(tls->ssl);
	return tls;
}

int
tls_handshake(Tls *tls)
{
	int result = tls->failed ? NET_FAILED : NET_DONE;

	while (result == NET_DONE)
	{
		ERR_clear_error();

		int returned = SSL_do_handshake(tls->ssl);

		if (returned == 1)
			return NET_DONE; /* our last flight goes out with the first request */
		result = exchange(tls, returned);
	}
	return result;
}

static void
skip(Input *input, size_t len)
{
	input->offset += len;
	while (input->part < input->end && input->offset >= input->part->iov_len)
		input->offset -= (input->part++)->iov_len;
}

/* Returns the next record's worth, copied together only if it spans parts. */
static size_t
next_record(Tls *tls, Input *input, const char **record)
{
	size_t len = 0;

	while (input->part < input->end && len < RECORD_BYTES)
	{
		const char *data = (const char *) input->part->iov_base + input->offset;
		size_t taken = Min(input->part->iov_len - input->offset, RECORD_BYTES - len);

		skip(input, taken);
		if (taken == RECORD_BYTES)
		{
			*record = data;
			return taken;
		}
		memcpy(tls->gathered + len, data, taken);
		len += taken;
	}
	*record = tls->gathered;
	return len;
}

/* Fills the pair, which must be empty. */
static bool
encrypt_records(Tls *tls, Input input)
{
	BIO *inner = SSL_get_wbio(tls->ssl);

	ERR_clear_error();
	while (input.part < input.end && BIO_ctrl_get_write_guarantee(inner) >= ENCRYPTED_RECORD_BYTES)
	{
		const char *record;
		size_t len = next_record(tls, &input, &record);

		if (SSL_write(tls->ssl, record, (int) len) <= 0)
			return false;
		tls->encrypted += len;
	}
	return true;
}

ssize_t
tls_write(Tls *tls, const struct iovec *parts, int count)
{
	Input input = {parts, parts + count, 0};
	size_t offered = 0;
	size_t taken = 0;

	if (tls->failed)
		return NET_FAILED;
	for (int i = 0; i < count; i++)
		offered += parts[i].iov_len;
	for (;;)
	{
		int flushed = flush(tls);

		if (flushed == NET_FAILED)
			return fail(tls, tcp_error(tls->tcp));
		if (flushed == NET_AGAIN)
			break;

		size_t sent = Min(tls->encrypted, offered - taken);

		tls->encrypted -= sent;
		taken += sent;
		if (taken == offered)
			break;
		skip(&input, sent);
		if (!encrypt_records(tls, input))
			return fail(tls, NULL);
	}
	return (ssize_t) taken;
}

static bool
has_input(const Tls *tls)
{
	return SSL_pending(tls->ssl) > 0 || BIO_ctrl_wpending(tls->wire) > 0;
}

ssize_t
tls_read(Tls *tls, void *buffer, size_t size)
{
	int result = tls->failed ? NET_FAILED : NET_DONE;

	if (result == NET_DONE && !has_input(tls))
		if ((result = fill(tls)) == NET_FAILED)
			return fail(tls, tcp_error(tls->tcp));
	while (result == NET_DONE)
	{
		size_t len;

		ERR_clear_error();
		if (SSL_read_ex(tls->ssl, buffer, size, &len))
		{
			tls->certificate_in_doubt = false;
			if (has_input(tls))
				loop_wake_at(tls->loop,
							 0); /* more is buffered, and the socket will not show that */
			return (ssize_t) len;
		}
		result = exchange(tls, 0);
	}
	return result;
}

const char *
tls_error(const Tls *tls)
{
	return tls->error;
}

char *
tls_describe(const Tls *tls)
{
	if (tls->failed && tls->certificate_in_doubt)
		return NULL;
	return tls_explain_session(tls->ssl);
}

void
tls_close(Tls *tls)
{
	/* Kafka's messages carry their lengths, so nobody relies on close_notify arriving. */
	if (!tls->failed && SSL_is_init_finished(tls->ssl) && SSL_shutdown(tls->ssl) >= 0)
		flush(tls);
	ERR_clear_error();
	network_object_free(tls);
}

#include "postgres.h"

#include "utils/memutils.h"

#include "net/tls.h"
#include "connect/link_transport.h"

StaticAssertDecl(NET_AGAIN == KAFKA_IO_AGAIN, "results pass from sockets to the client");
StaticAssertDecl(NET_FAILED == KAFKA_IO_FAILED, "results pass from sockets to the client");

typedef struct Dialer
{
	const Network *network;
	const Settings *settings;
	TlsCache *tls; /* NULL without TLS */
	StreamReport *report;
} Dialer;

typedef struct Stream
{
	const Dialer *dialer;
	Tcp *tcp;
	Tls *tls;
	bool reached_host;
	bool usable;
	const char *setup_error;
	char host[FLEXIBLE_ARRAY_MEMBER];
} Stream;

char *
tls_options_of(const Settings *settings, int offset, TlsOptions *options)
{
	char *error = NULL;

#define TEXT(id) setting_resolve(settings, SETTING_SSL_##id + offset, &error)
	*options = (TlsOptions){
		.truststore_path = TEXT(TRUSTSTORE_LOCATION),
		.truststore_pem = TEXT(TRUSTSTORE_CERTIFICATES),
		.truststore_password = TEXT(TRUSTSTORE_PASSWORD),
		.crl_path = TEXT(CRL_LOCATION),
		.keystore_path = TEXT(KEYSTORE_LOCATION),
		.keystore_password = TEXT(KEYSTORE_PASSWORD),
		.certificate_path = TEXT(CERTIFICATE_LOCATION),
		.certificate_pem = TEXT(KEYSTORE_CERTIFICATE_CHAIN),
		.key_path = TEXT(KEY_LOCATION),
		.key_pem = TEXT(KEYSTORE_KEY),
		.key_password = TEXT(KEY_PASSWORD),
		.protocols = TEXT(ENABLED_PROTOCOLS),
		.cipher_suites = TEXT(CIPHER_SUITES),
		.skip_certificate_check =
			offset == 0 && !setting_bool(settings, SETTING_ENABLE_SSL_CERTIFICATE_VERIFICATION),
		.skip_name_check =
			setting_enum(settings, SETTING_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM + offset) == 0,
	};
#undef TEXT
	return error;
}

static void *
stream_open(void *context, const char *host, int port)
{
	const Dialer *dialer = context;
	size_t host_size = strlen(host) + 1;
	Stream *stream = network_object_create(dialer->network, sizeof(Stream) + host_size, NULL);

	stream->dialer = dialer;
	memcpy(stream->host, host, host_size);
	stream->tcp = tcp_open(dialer->network, host, port);
	return stream;
}

/* Secrets and files are looked at for each connection, so rotating them needs no restart. */
static void
start_tls(Stream *stream)
{
	const Dialer *dialer = stream->dialer;
	MemoryContext own = GetMemoryChunkContext(stream);
	MemoryContext scratch =
		AllocSetContextCreate(own, "kproducer TLS set-up", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TlsOptions options;
	char *error = tls_options_of(dialer->settings, 0, &options);
	SSL_CTX *context = error ? NULL : tls_cache_context(dialer->tls, &options, &error);

	if (context)
		stream->tls =
			tls_open(dialer->network, stream->tcp, context, stream->host, !options.skip_name_check);
	else
		stream->setup_error = MemoryContextStrdup(own, error);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
report_progress(const Stream *stream)
{
	const Addresses *found = tcp_addresses(stream->tcp);

	if (stream->dialer->report)
		*stream->dialer->report = (StreamReport){
			.addresses = address_list(found->items, found->count),
			.peer = address_list(tcp_peer(stream->tcp), 1),
			.tls = stream->tls && stream->usable ? tls_describe(stream->tls) : NULL,
		};
}

static int
stream_connect(void *argument)
{
	Stream *stream = argument;

	if (stream->usable)
		return NET_DONE;
	if (!stream->reached_host)
	{
		int result = tcp_connect(stream->tcp);

		if (result != NET_DONE)
			return result;
		stream->reached_host = true;
		if (stream->dialer->tls)
			start_tls(stream);
	}
	if (stream->setup_error)
		return NET_FAILED;

	int result = stream->tls ? tls_handshake(stream->tls) : NET_DONE;

	stream->usable = result == NET_DONE;
	if (stream->usable)
		report_progress(stream);
	return result;
}

static ssize_t
stream_write(void *argument, const struct iovec *parts, int count)
{
	Stream *stream = argument;

	if (!stream->usable)
		return NET_AGAIN;
	return stream->tls ? tls_write(stream->tls, parts, count)
					   : tcp_write(stream->tcp, parts, count);
}

static ssize_t
stream_read(void *argument, void *buffer, size_t size)
{
	Stream *stream = argument;

	if (!stream->usable || size == 0)
		return NET_AGAIN;
	return stream->tls ? tls_read(stream->tls, buffer, size) : tcp_read(stream->tcp, buffer, size);
}

static const char *
stream_error(void *argument)
{
	const Stream *stream = argument;

	if (stream->setup_error)
		return stream->setup_error;
	return stream->tls ? tls_error(stream->tls) : tcp_error(stream->tcp);
}

static void
stream_close(void *argument)
{
	Stream *stream = argument;

	report_progress(stream);
	if (stream->tls)
		tls_close(stream->tls);
	tcp_close(stream->tcp);
	network_object_free(stream);
}

void
transport_observe(const KafkaTransport *transport, StreamReport *report)
{
	((Dialer *) transport->context)->report = report;
}

KafkaTransport
transport_create(const Network *network, const Settings *settings)
{
	Dialer *dialer = MemoryContextAllocZero(network->memory, sizeof(Dialer));

	dialer->network = network;
	dialer->settings = settings;
	if (settings_use_tls(settings))
		dialer->tls = tls_cache_create(network->memory);
	return (KafkaTransport){.context = dialer,
							.open = stream_open,
							.connect = stream_connect,
							.write = stream_write,
							.read = stream_read,
							.error = stream_error,
							.close = stream_close};
}

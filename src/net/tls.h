/* TLS on a connected socket.  The calls behave as those in tcp.h. */
#ifndef NET_TLS_H
#define NET_TLS_H

#include "net/tcp.h"
#include "net/tls_context.h"

typedef struct Tls Tls;

/* The socket stays the caller's. */
extern Tls *tls_open(const Network *network, Tcp *tcp, SSL_CTX *context, const char *host,
					 bool check_name);
extern int tls_handshake(Tls *tls);

/* Bytes not taken may be encrypted already, so they must be offered again. */
extern ssize_t tls_write(Tls *tls, const struct iovec *parts, int count);
extern ssize_t tls_read(Tls *tls, void *buffer, size_t size);

extern const char *tls_error(const Tls *tls);

/* The protocol, cipher and certificate; NULL if either side has not accepted the other's. */
extern char *tls_describe(const Tls *tls);
extern void tls_close(Tls *tls);

#endif

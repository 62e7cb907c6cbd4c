/* A non-blocking TCP connection to whichever address of a host answers first. */
#ifndef NET_TCP_H
#define NET_TCP_H

#include <sys/uio.h>

#include "net/dns.h"

typedef struct Tcp Tcp;

extern Tcp *tcp_open(const Network *network, const char *host, int port);
extern int tcp_connect(Tcp *tcp); /* NET_*; call it after every wait until it is done */

/* The number of bytes moved, or NET_*.  A short write means that the socket is full. */
extern ssize_t tcp_write(Tcp *tcp, const struct iovec *parts, int count);
extern ssize_t tcp_read(Tcp *tcp, void *buffer, size_t size);

/* Empty until the name is resolved, and NULL until one has answered. */
extern const Addresses *tcp_addresses(const Tcp *tcp);
extern const SockAddr *tcp_peer(const Tcp *tcp);

extern const char *tcp_error(const Tcp *tcp);
extern void tcp_close(Tcp *tcp);

#endif

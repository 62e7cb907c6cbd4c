/*
 * Carries Kerberos messages to a realm's KDCs, over TCP (RFC 4120, 7.2.2).  The library's own
 * transport would wait for a dead KDC for half a minute, and could not be interrupted.
 */
#ifndef NET_KDC_H
#define NET_KDC_H

#include "base/bytes.h"
#include "net/network.h"

typedef struct Kdc Kdc;

/*
 * Servers are as host or host:port, separated by spaces; with NULL they are looked up in DNS.  Each
 * gets timeout_ms to answer before the next is tried.  Free the result with network_object_free().
 */
extern Kdc *kdc_open(const Network *network, const char *realm, const char *servers,
					 int timeout_ms);

/* Copies the request.  It goes first to the server that answered the last one. */
extern void kdc_send(Kdc *kdc, Bytes request);

/* NET_*.  *result is then the answer, or a terminated text on why there is none. */
extern int kdc_poll(Kdc *kdc, Bytes *result);

#endif

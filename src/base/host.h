/*
 * What code that includes no server header needs from the program around it.  The server supplies
 * these in host.c; unit tests, fuzzers and the simulator bring their own.
 */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include <stddef.h>
#include <stdint.h>

/* These never return NULL: out of memory, they do not return.  Realloc and free accept NULL. */
extern void *host_alloc(size_t size);
extern void *host_alloc_zero(size_t size);
extern void *host_realloc(void *pointer, size_t size);
extern char *host_strdup(const char *string);
extern void host_free(void *pointer);

extern uint32_t host_crc32c(const void *data, size_t len);

#endif

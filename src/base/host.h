/*
 * What code that includes no server header needs from the program around it.  The server supplies
 * these in pg/host.c; unit tests, fuzzers and the simulator bring their own.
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

/*
 * States an invariant.  Test builds check it, and stop the program if it fails.  Release builds do
 * not even evaluate it, since that would restart the user's server.
 */
#ifdef KPRODUCER_TESTING
extern void host_assertion_failed(const char *condition, const char *file, int line)
	__attribute__((noreturn));
#define host_assert(condition)                                                                     \
	((condition) ? (void) 0 : host_assertion_failed(#condition, __FILE__, __LINE__))
#else
#define host_assert(condition) ((void) sizeof(!(condition)))
#endif

#endif

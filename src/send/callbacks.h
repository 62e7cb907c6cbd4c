/* The SQL functions that a message passes through.  Any of them may call kafka_send itself. */
#ifndef SEND_CALLBACKS_H
#define SEND_CALLBACKS_H

#include "send/send.h"
#include "serialize/failure.h"

/*
 * Changes the request to what the last interceptor returns.  Returns false, and calls none, if the
 * key or the value cannot be turned into bytes for them.
 */
extern bool run_interceptors(SendRequest *request, Failure *failure);

/* Replaces the key and the value with the bytea that their functions, if any, make of them. */
extern void run_serializer_functions(SendRequest *request);

/* Sets the hash of a serialized message. */
extern void run_partitioner_function(const Producer *producer, Message *message);

#endif

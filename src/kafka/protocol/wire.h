/*
 * The protocol's primitive types.  Readers and writers know whether their message's version is
 * flexible (KIP-482), so one function describes a message in all its versions.
 */
#ifndef KAFKA_PROTOCOL_WIRE_H
#define KAFKA_PROTOCOL_WIRE_H

#include "kafka/protocol/util.h"

/* Bytes that go out from where they lie, before offset "at" of the writer's own. */
typedef struct WireSplice
{
	size_t at;
	Bytes bytes;
} WireSplice;

typedef struct WireWriter
{
	char *data;
	size_t len;
	size_t capacity;
	WireSplice *splices;
	int splice_count;
	int splice_capacity;
	size_t spliced_len;
	int16_t version;
	bool flexible;
} WireWriter;

extern void wire_put_raw(WireWriter *writer, const void *data, size_t len);
extern void wire_put_int8(WireWriter *writer, int value);
extern void wire_put_int16(WireWriter *writer, int value);
extern void wire_put_int32(WireWriter *writer, int32_t value);
extern void wire_put_int64(WireWriter *writer, int64_t value);
extern void wire_put_uvarint(WireWriter *writer, uint32_t value);
extern void wire_put_count(WireWriter *writer, int32_t count);		 /* of an array; -1 for null */
extern void wire_put_string(WireWriter *writer, const char *string); /* may be NULL */
extern void wire_put_bytes(WireWriter *writer, Bytes bytes);
/* Like wire_put_bytes(), but long ones are not copied and must stay until they have been sent. */
extern void wire_lend_bytes(WireWriter *writer, Bytes bytes);
/* Ends a structure, with no tagged fields. */
extern void wire_put_end(WireWriter *writer);
extern void wire_writer_free(WireWriter *writer);

/* Once a read has run past the end, all reads give zero or null: check "failed" at the end. */
typedef struct WireReader
{
	const char *at;
	const char *end;
	int16_t version;
	bool flexible;
	bool failed;
	int32_t throttle_ms;
} WireReader;

extern void wire_fail(WireReader *reader);
extern Bytes wire_get_raw(WireReader *reader, int64_t len);
extern int8_t wire_get_int8(WireReader *reader);
extern int16_t wire_get_int16(WireReader *reader);
extern int32_t wire_get_int32(WireReader *reader);
extern int64_t wire_get_int64(WireReader *reader);
/* The length of an array whose items take at least item_size bytes each; 0 for null. */
extern int32_t wire_get_count(WireReader *reader, int item_size);
extern Bytes wire_get_string(WireReader *reader);
extern Bytes wire_get_bytes(WireReader *reader);
/* Reads ThrottleTimeMs, which the connection then obeys. */
extern void wire_get_throttle(WireReader *reader);
/* Ends a structure, skipping its tagged fields. */
extern void wire_get_end(WireReader *reader);
/* Before wire_get_end(): finds a tagged field of the structure, without moving on. */
extern bool wire_find_tag(const WireReader *reader, uint32_t tag, WireReader *field);

/* Stores the low "size" bytes of a number, big-endian, and returns where they end. */
static inline char *
wire_store(char *at, int64_t value, int size)
{
	for (int i = 0; i < size; i++)
		at[i] = (char) ((uint64_t) value >> (8 * (size - 1 - i)));
	return at + size;
}

#endif

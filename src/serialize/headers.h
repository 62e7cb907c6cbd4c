/* A message's headers, kept in the form that they have inside a Kafka record. */
#ifndef SERIALIZE_HEADERS_H
#define SERIALIZE_HEADERS_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

#include "format/message.h"

/*
 * Both append to a buffer that holds only this message's headers, and set the message's headers,
 * header_count and has_id_header.  add_header takes UTF-8; the value may be null.
 */
extern void add_header(Message *message, StringInfo buffer, Bytes name, Bytes value);
extern void add_jsonb_headers(Message *message, StringInfo buffer, Jsonb *headers);

/*
 * Gives an object, unless jsonb would reorder the names or drop a repeated one; then it gives an
 * array of objects with one key each.  Bytes that the database cannot hold as text are shown in
 * hex, like bytea.  Raises an error on corrupt input.
 */
extern Jsonb *headers_to_jsonb(Bytes headers, int32 count);

/* For headers that have been through headers_to_jsonb(): turns its hex text back into the bytes. */
extern void restore_raw_headers(Message *message, Bytes original);

#endif

/* Encoding and checked decoding of chunks and the messages in them. */
#include "format/chunk.h"

#include <lz4.h>

#include "base/host.h"
#include "format/message_id.h"
#include "format/packing.h"

#define CHUNK_VERSION 1
#define LONE_MESSAGE_VERSION 1

enum ChunkFlag
{
	IS_FIRST = 1 << 0,
	IS_LAST = 1 << 1,
	PREPARED = 1 << 2,
	IS_COMPRESSED = 1 << 3,
	ALL_CHUNK_FLAGS = (1 << 4) - 1
};

enum MessageFlag
{
	HAS_TOPIC = 1 << 0,
	HAS_HEADERS = 1 << 1,
	HAS_PARTITION = 1 << 2,
	HAS_TIMESTAMP = 1 << 3,
	HAS_ID_HEADER = 1 << 4,
	HAS_SCHEMAS = 1 << 5,
	HAS_HASH = 1 << 6,
	HAS_DEFECT = 1 << 7,
	HAS_NEXT_ID = 1 << 8, /* its predecessor's, with the next serial */
	ALL_MESSAGE_FLAGS = (1 << 9) - 1
};

/* Each message's start depends on the last one's size, so prefetching needs a hint. */
#define PREFETCH_DISTANCE 768

/* The size comes first, so that a message can be collected before it is decoded. */
#define MAX_STORED_SIZE (MESSAGE_MAX_SIZE + MESSAGE_PREFIX_MAX_SIZE)

const Message empty_message = {.key = {NULL, -1},
							   .value = {NULL, -1},
							   .headers = {"", 0},
							   .partition = -1,
							   .hash = -1,
							   .timestamp_ms = MESSAGE_TIME_OF_ID,
							   .defect = {NULL, -1}};

static size_t
encode_header(const ChunkHeader *header, char *out)
{
	char *start = out;

	out = uvarint_store(out, CHUNK_VERSION);
	out = uvarint_store(out, (header->is_first ? IS_FIRST : 0) | (header->is_last ? IS_LAST : 0) |
								 (header->prepared ? PREPARED : 0) |
								 (header->is_compressed ? IS_COMPRESSED : 0));
	out = uvarint_store(out, header->incarnation);
	out = uvarint_store(out, header->committed_us);
	if (header->is_first)
	{
		out = uvarint_store(out, header->messages);
		out = uvarint_store(out, header->bytes);
		out = uvarint_store(out, header->messages_before);
		out = uvarint_store(out, header->bytes_before);
	}
	else
	{
		out = uvarint_store(out, header->first_ordinal);
		out = uvarint_store(out, header->carried);
	}
	return out - start;
}

size_t
chunk_encode(ChunkHeader *header, Bytes payload, char *out)
{
	/* Compression saves space only if two chunks, with their headers, then fit in one page. */
	int limit = payload.len / 2 - CHUNK_HEADER_MAX_SIZE;
	size_t size = encode_header(header, out);

	if (header->is_compressed)
	{
		int len =
			limit > 0 ? LZ4_compress_default(payload.data, out + size, payload.len, limit) : 0;

		if (len > 0)
			return size + len;
		header->is_compressed = false;
		size = encode_header(header, out);
	}
	memcpy(out + size, payload.data, payload.len);
	return size + payload.len;
}

bool
chunk_header_decode(Bytes *chunk, ChunkHeader *header)
{
	if (unpack_number(chunk) != CHUNK_VERSION)
		return false;

	int64_t flags = unpack_at_most(chunk, ALL_CHUNK_FLAGS);

	*header = (ChunkHeader){.is_first = flags & IS_FIRST,
							.is_last = flags & IS_LAST,
							.prepared = flags & PREPARED,
							.is_compressed = flags & IS_COMPRESSED};
	header->incarnation = unpack_number(chunk);
	header->committed_us = unpack_at_most(chunk, MAX_POSITION);
	if (header->is_first)
	{
		header->messages = unpack_at_most(chunk, MAX_POSITION);
		header->bytes = unpack_at_most(chunk, MAX_POSITION);
		header->messages_before = unpack_at_most(chunk, MAX_POSITION);
		header->bytes_before = unpack_at_most(chunk, MAX_POSITION);
	}
	else
	{
		header->first_ordinal = unpack_at_most(chunk, MAX_POSITION);
		header->carried = (int32_t) unpack_at_most(chunk, INT32_MAX);
	}
	return !bytes_is_null(*chunk);
}

static size_t
size_of(Bytes bytes)
{
	return bytes.len > 0 ? bytes.len : 0;
}

/* Returns the flags that say how the message differs from its predecessor. */
static unsigned
succeed(Predecessor *predecessor, const Message *message)
{
	bool is_next = predecessor->topic_len > 0 &&
				   message_id_half(message->id) == message_id_half(predecessor->id) &&
				   message_id_half(message->id + 8) == message_id_half(predecessor->id + 8) + 1;
	unsigned flags = is_next ? HAS_NEXT_ID : 0;

	memcpy(predecessor->id, message->id, MESSAGE_ID_SIZE);
	if (bytes_equal(message->topic, (Bytes){predecessor->topic, predecessor->topic_len}))
		return flags;
	memcpy(predecessor->topic, message->topic.data, message->topic.len);
	predecessor->topic_len = message->topic.len;
	return flags | HAS_TOPIC;
}

size_t
message_encode_prefix(const Message *message, Predecessor *predecessor, char *out)
{
	char fields[MESSAGE_PREFIX_MAX_SIZE];
	unsigned flags = succeed(predecessor, message) | (message->header_count ? HAS_HEADERS : 0) |
					 (message->partition >= 0 ? HAS_PARTITION : 0) |
					 (message->timestamp_ms != MESSAGE_TIME_OF_ID ? HAS_TIMESTAMP : 0) |
					 (message->has_id_header ? HAS_ID_HEADER : 0) |
					 (message->key_schema || message->value_schema ? HAS_SCHEMAS : 0) |
					 (message->hash >= 0 ? HAS_HASH : 0) |
					 (bytes_is_null(message->defect) ? 0 : HAS_DEFECT);
	char *end = uvarint_store(fields, flags);

	if (!(flags & HAS_NEXT_ID))
	{
		memcpy(end, message->id, MESSAGE_ID_SIZE);
		end += MESSAGE_ID_SIZE;
	}
	end = uvarint_store(end, message->key.len + 1);
	end = uvarint_store(end, message->value.len + 1);
	if (flags & HAS_TOPIC)
	{
		end = uvarint_store(end, message->topic.len);
		memcpy(end, message->topic.data, message->topic.len);
		end += message->topic.len;
	}
	if (flags & HAS_HEADERS)
		end = uvarint_store(uvarint_store(end, message->header_count), message->headers.len);
	if (flags & HAS_PARTITION)
		end = uvarint_store(end, message->partition);
	if (flags & HAS_TIMESTAMP)
		end = uvarint_store(end, message->timestamp_ms);
	if (flags & HAS_SCHEMAS)
		end = uvarint_store(uvarint_store(end, message->key_schema), message->value_schema);
	if (flags & HAS_HASH)
		end = uvarint_store(end, message->hash);
	if (flags & HAS_DEFECT)
		end = uvarint_store(end, message->defect.len);

	size_t fields_size = end - fields;
	char *after_size =
		uvarint_store(out, fields_size + size_of(message->key) + size_of(message->value) +
							   size_of(message->headers) + size_of(message->defect));

	memcpy(after_size, fields, fields_size);
	return after_size - out + fields_size;
}

size_t
message_encode_lone_prefix(const Message *message, char *out)
{
	char *after_version = uvarint_store(out, LONE_MESSAGE_VERSION);

	return after_version - out + message_encode_prefix(message, &(Predecessor){0}, after_version);
}

/* *message holds the predecessor, if there is one.  Its topic is left null if it is the same. */
static bool
decode_body(Bytes in, bool has_predecessor, Message *message)
{
	int64_t flags = unpack_at_most(&in, ALL_MESSAGE_FLAGS);
	Bytes id = unpack_bytes(&in, flags & HAS_NEXT_ID ? 0 : MESSAGE_ID_SIZE);
	int64_t key_len = unpack_at_most(&in, INT32_MAX) - 1;
	int64_t value_len = unpack_at_most(&in, INT32_MAX) - 1;
	int64_t headers_len = 0;

	if (bytes_is_null(id) || (!has_predecessor && (flags & (HAS_NEXT_ID | HAS_TOPIC)) != HAS_TOPIC))
		return false;
	if (flags & HAS_NEXT_ID)
		message_id_set_half(message->id + 8, message_id_half(message->id + 8) + 1);
	else
		memcpy(message->id, id.data, MESSAGE_ID_SIZE);
	message->topic =
		unpack_bytes(&in, flags & HAS_TOPIC ? unpack_at_most(&in, MESSAGE_MAX_TOPIC_LEN) : -1);
	message->has_id_header = flags & HAS_ID_HEADER;
	message->header_count = 0;
	if (flags & HAS_HEADERS)
	{
		message->header_count = (int32_t) unpack_at_most(&in, MESSAGE_MAX_SIZE);
		headers_len = unpack_at_most(&in, MESSAGE_MAX_SIZE);
	}
	message->partition = flags & HAS_PARTITION ? (int32_t) unpack_at_most(&in, INT32_MAX) : -1;
	message->timestamp_ms =
		flags & HAS_TIMESTAMP ? unpack_at_most(&in, MAX_POSITION) : message_id_time_ms(message->id);
	message->key_schema = flags & HAS_SCHEMAS ? (int64_t) unpack_number(&in) : 0;
	message->value_schema = flags & HAS_SCHEMAS ? (int64_t) unpack_number(&in) : 0;
	message->hash = flags & HAS_HASH ? unpack_at_most(&in, INT64_MAX) : -1;

	int64_t defect_len = flags & HAS_DEFECT ? unpack_at_most(&in, MESSAGE_MAX_SIZE) : -1;

	message->key = unpack_bytes(&in, key_len);
	message->value = unpack_bytes(&in, value_len);
	message->headers = unpack_bytes(&in, headers_len);
	message->defect = unpack_bytes(&in, defect_len);
	if (in.len != 0)
		return false;
	if (bytes_is_null(message->topic))
		return true;

	/* Topic names go on to logs and SQL as text. */
	for (int32_t i = 0; i < message->topic.len; i++)
		if (message->topic.data[i] <= ' ' || message->topic.data[i] > '~')
			return false;
	return message->topic.len > 0;
}

/* Consumes one message's body if all of it is there. */
static Bytes
take_body(Bytes *in)
{
	Bytes rest = *in;
	Bytes body = unpack_bytes(&rest, unpack_at_most(&rest, MAX_STORED_SIZE));

	if (!bytes_is_null(body))
		*in = rest;
	return body;
}

bool
message_decode(Bytes stored, Message *message)
{
	if (unpack_number(&stored) != LONE_MESSAGE_VERSION)
		return false;

	Bytes body = take_body(&stored);

	return stored.len == 0 && decode_body(body, false, message);
}

void
chunk_decoder_reset(ChunkDecoder *decoder)
{
	decoder->next = (MessageAddress){0};
	decoder->expects_chunk = false;
	decoder->payload.len = 0;
	decoder->pieces_len = 0;
	decoder->topic_len = 0;
}

void
chunk_decoder_free(ChunkDecoder *decoder)
{
	host_free(decoder->pieces);
	host_free(decoder->decompressed);
	decoder->pieces = decoder->decompressed = NULL;
	decoder->pieces_size = 0;
}

static bool
collect(ChunkDecoder *decoder, Bytes piece)
{
	int64_t len = (int64_t) decoder->pieces_len + piece.len;

	if (len > MAX_STORED_SIZE)
		return false;
	if (len > decoder->pieces_size)
	{
		decoder->pieces = host_realloc(decoder->pieces, len + len / 2);
		decoder->pieces_size = (int32_t) (len + len / 2);
	}
	if (piece.len > 0)
		memcpy(decoder->pieces + decoder->pieces_len, piece.data, piece.len);
	decoder->pieces_len = (int32_t) len;
	return true;
}

/* Null if the block is corrupt. */
static Bytes
decompress(ChunkDecoder *decoder, Bytes block)
{
	if (decoder->decompressed == NULL)
		decoder->decompressed = host_alloc(CHUNK_PAYLOAD_MAX_SIZE);

	int len =
		LZ4_decompress_safe(block.data, decoder->decompressed, block.len, CHUNK_PAYLOAD_MAX_SIZE);

	return len > 0 ? (Bytes){decoder->decompressed, len} : NULL_BYTES;
}

bool
chunk_decoder_feed(ChunkDecoder *decoder, int64_t position, int32_t chunk, Bytes data)
{
	ChunkHeader *header = &decoder->header;
	bool was_reset = decoder->next.position == 0;

	if (position <= 0 || !chunk_header_decode(&data, header) || header->is_first != (chunk == 0))
		return false;
	if (header->is_compressed)
		data = decompress(decoder, data);
	if (header->carried > data.len)
		return false;

	if (decoder->expects_chunk)
	{
		if (position != decoder->next.position || chunk != (int64_t) decoder->next.chunk + 1 ||
			header->first_ordinal != decoder->next.ordinal)
			return false;
	}
	else if (!was_reset && chunk != 0)
		return false;

	/* After a reset we lack the start of the message that continues here, so skip its rest. */
	Bytes carried = unpack_bytes(&data, header->carried);

	if (decoder->pieces_len > 0 && !collect(decoder, carried))
		return false;
	if (chunk == 0)
		decoder->topic_len = 0;
	decoder->next = (MessageAddress){position, header->first_ordinal, chunk};
	decoder->expects_chunk = !header->is_last;
	decoder->payload = data;
	return true;
}

static ChunkResult
finish_message(ChunkDecoder *decoder, Bytes body)
{
	Message *message = &decoder->current.message;

	if (!decode_body(body, decoder->topic_len > 0, message))
		return CHUNK_CORRUPT;
	if (!bytes_is_null(message->topic))
	{
		memcpy(decoder->topic, message->topic.data, message->topic.len);
		decoder->topic_len = message->topic.len;
	}
	message->topic = (Bytes){decoder->topic, decoder->topic_len};
	decoder->current.committed_us = decoder->header.committed_us;
	return CHUNK_MESSAGE;
}

ChunkResult
chunk_decoder_next(ChunkDecoder *decoder)
{
	if (decoder->pieces_len > 0)
	{
		Bytes pieces = {decoder->pieces, decoder->pieces_len};
		Bytes body = take_body(&pieces);

		if (bytes_is_null(body))
			return decoder->payload.len == 0 && decoder->expects_chunk ? CHUNK_EXHAUSTED
																	   : CHUNK_CORRUPT;
		decoder->pieces_len = 0;
		return pieces.len == 0 ? finish_message(decoder, body) : CHUNK_CORRUPT;
	}
	if (decoder->payload.len <= 0)
		return CHUNK_EXHAUSTED;

	decoder->current.address = decoder->next;
	decoder->next.ordinal++;
	prefetch_message(decoder->payload.data, PREFETCH_DISTANCE);

	Bytes body = take_body(&decoder->payload);

	if (!bytes_is_null(body))
		return finish_message(decoder, body);
	if (!decoder->expects_chunk || !collect(decoder, decoder->payload))
		return CHUNK_CORRUPT;
	decoder->payload.len = 0;
	return CHUNK_EXHAUSTED;
}

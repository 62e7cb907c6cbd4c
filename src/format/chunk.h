/*
 * The stored form of messages.
 *
 * A transaction's messages make one run of bytes, cut into page-sized chunks wherever a chunk
 * fills.  A message leaves out its topic and its id if they follow from the one before it in the
 * same chunk, so reading can start at any chunk.  A chunk's payload may be an LZ4 block.
 */
#ifndef FORMAT_CHUNK_H
#define FORMAT_CHUNK_H

#include "format/cursor.h"
#include "format/message.h"

#define CHUNK_HEADER_MAX_SIZE 96
#define CHUNK_PAYLOAD_MAX_SIZE 32768 /* the largest page that PostgreSQL can be built with */
#define MESSAGE_PREFIX_MAX_SIZE (MESSAGE_MAX_TOPIC_LEN + 128)

typedef struct ChunkHeader
{
	bool is_first;
	bool is_last;
	bool prepared;
	bool is_compressed;
	uint64_t incarnation;
	int64_t committed_us;  /* since 1970; rises with the position */
	int64_t first_ordinal; /* how many messages start in earlier chunks */
	int32_t carried;	   /* leading bytes that belong to the last of those */

	/* In the first chunk: the transaction's size, and that of all before it, even aborted ones. */
	int64_t messages;
	int64_t bytes;
	int64_t messages_before;
	int64_t bytes_before;
} ChunkHeader;

/*
 * Compresses the payload if header->is_compressed is set and that more than halves it; the field
 * then says whether it did.  `out` needs room for the largest header and the plain payload.
 */
extern size_t chunk_encode(ChunkHeader *header, Bytes payload, char *out);

/* Leaves the payload in *chunk. */
extern bool chunk_header_decode(Bytes *chunk, ChunkHeader *header);

/* The previous message in the chunk, whose topic and id the next need not repeat. */
typedef struct Predecessor
{
	int32_t topic_len; /* 0 if there is none */
	uint8_t id[MESSAGE_ID_SIZE];
	char topic[MESSAGE_MAX_TOPIC_LEN];
} Predecessor;

/*
 * A stored message is its prefix, then its key, value, headers and defect.  It becomes the
 * predecessor.
 */
extern size_t message_encode_prefix(const Message *message, Predecessor *predecessor, char *out);

/* For a message stored alone, as held ones are.  Its prefix has a version, its topic and its id. */
extern size_t message_encode_lone_prefix(const Message *message, char *out);

/* Decodes one of those.  The message points into the input. */
extern bool message_decode(Bytes stored, Message *message);

typedef struct StoredMessage
{
	Message message;
	MessageAddress address;
	int64_t committed_us;
} StoredMessage;

/* Turns consecutive chunks back into messages.  All zeroes is a valid initial state. */
typedef struct ChunkDecoder
{
	StoredMessage current;
	ChunkHeader header;
	MessageAddress next; /* with the number of the latest chunk */
	bool expects_chunk;	 /* the transaction goes on in the next one */
	Bytes payload;
	char *decompressed;
	char topic[MESSAGE_MAX_TOPIC_LEN];
	int32_t topic_len;
	/* A message that spans chunks is collected here. */
	char *pieces;
	int32_t pieces_len;
	int32_t pieces_size;
} ChunkDecoder;

typedef enum ChunkResult
{
	CHUNK_MESSAGE, /* in decoder->current, until the next call */
	CHUNK_EXHAUSTED,
	CHUNK_CORRUPT
} ChunkResult;

/* Lets the next chunk be from anywhere, even the middle of a transaction. */
extern void chunk_decoder_reset(ChunkDecoder *decoder);
extern void chunk_decoder_free(ChunkDecoder *decoder);

/* The data must stay in place until it is exhausted.  False if it is corrupt or out of sequence. */
extern bool chunk_decoder_feed(ChunkDecoder *decoder, int64_t position, int32_t chunk, Bytes data);
extern ChunkResult chunk_decoder_next(ChunkDecoder *decoder);

#endif

/* Stored chunks, held messages and placement pages.  The input is chunks, each after its length. */
#include <stdlib.h>

#include "base/host.h"
#include "format/chunk.h"
#include "format/placement.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reads every byte that the message claims to have. */
static void
touch(const Message *message)
{
	const Bytes parts[] = {message->topic, message->key, message->value, message->headers,
						   message->defect};

	for (int i = 0; i < 5; i++)
		if (parts[i].len > 0)
			host_crc32c(parts[i].data, parts[i].len);
	if (message->topic.len < 1 || message->topic.len > MESSAGE_MAX_TOPIC_LEN ||
		message->headers.len < 0)
		abort();
}

static void
decode_chunks(const uint8_t *data, size_t size)
{
	ChunkDecoder decoder = {0};
	ChunkResult result = CHUNK_EXHAUSTED;
	int64_t position = 1;
	int32_t number = size > 0 ? data[0] % 2 : 0;

	for (size_t at = 1; result == CHUNK_EXHAUSTED && at < size && at + data[at] < size;
		 at += 1 + data[at])
	{
		char *chunk = host_alloc(data[at]); /* by itself, so that reading past it is noticed */

		memcpy(chunk, data + at + 1, data[at]);
		result = CHUNK_CORRUPT;
		if (chunk_decoder_feed(&decoder, position, number, (Bytes){chunk, data[at]}))
			while ((result = chunk_decoder_next(&decoder)) == CHUNK_MESSAGE)
				touch(&decoder.current.message);
		host_free(chunk);
		position += !decoder.expects_chunk;
		number = decoder.expects_chunk ? number + 1 : 0;
	}
	chunk_decoder_free(&decoder);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Bytes whole = {(const char *) data, (int32_t) size};
	PlacementReader reader;
	const Placement *placement;
	Message message;

	decode_chunks(data, size);
	if (message_decode(whole, &message))
		touch(&message);

	placement_reader_init(&reader, (MessageAddress){1, MAX_POSITION}, whole);
	while ((placement = placement_next(&reader)))
		if (placement->partition < PLACEMENT_HELD || placement->position > MAX_POSITION)
			abort();
	return 0;
}

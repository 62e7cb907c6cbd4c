/* Chunks and placement pages give back what was put in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "format/chunk.h"
#include "format/message_id.h"
#include "format/placement.h"

#define MESSAGES 20

static unsigned short seed[3] = {4, 5, 6};
static char filler[600];

static int32_t
below(int32_t limit)
{
	return (int32_t) (nrand48(seed) % limit);
}

static Bytes
some_bytes(void)
{
	return below(4) == 0 ? NULL_BYTES
						 : (Bytes){filler + below(100), below(2) ? below(3) : below(500)};
}

static Message
some_message(const Message *previous)
{
	Message message = empty_message;

	memcpy(message.id, filler + below(100), MESSAGE_ID_SIZE);
	if (previous && below(4) > 0)
	{
		message_id_set_half(message.id, message_id_half(previous->id) + (below(8) == 0));
		message_id_set_half(message.id + 8,
							message_id_half(previous->id + 8) + 1 + (below(8) == 0));
	}
	else if (below(2))
		memset(message.id + 9, 0xff, 7); /* so that the next one carries */
	message.topic = bytes_of_string(below(2) ? "a" : "orders");
	message.key = some_bytes();
	message.value = some_bytes();
	message.defect = some_bytes();
	message.header_count = below(2);
	message.headers = (Bytes){filler, message.header_count * below(50)};
	message.has_id_header = below(2);
	message.partition = below(3) - 1;
	message.hash = below(2) ? -1 : INT64_MAX;
	message.timestamp_ms = below(1000);
	message.value_schema = below(2) ? 0 : INT64_MIN;
	return message;
}

static size_t
encode(const Message *message, Predecessor *predecessor, char *out)
{
	const Bytes parts[] = {message->key, message->value, message->headers, message->defect};
	size_t size = message_encode_prefix(message, predecessor, out);

	for (int i = 0; i < 4; i++)
		if (parts[i].len > 0)
		{
			memcpy(out + size, parts[i].data, parts[i].len);
			size += parts[i].len;
		}
	return size;
}

static void
check_same(const Message *a, const Message *b)
{
	assert_memory_equal(a->id, b->id, MESSAGE_ID_SIZE);
	assert_true(bytes_equal(a->topic, b->topic) && bytes_equal(a->key, b->key) &&
				bytes_equal(a->value, b->value) && bytes_equal(a->headers, b->headers) &&
				bytes_equal(a->defect, b->defect));
	assert_true(a->header_count == b->header_count && a->has_id_header == b->has_id_header &&
				a->partition == b->partition && a->hash == b->hash &&
				a->timestamp_ms == b->timestamp_ms && a->key_schema == b->key_schema &&
				a->value_schema == b->value_schema);
}

static void
messages_survive_any_chunk_size_and_starting_chunk(void **state)
{
	static char log[MESSAGES * 2048];
	Message messages[MESSAGES];
	int32_t starts[MESSAGES + 1] = {0};
	ChunkDecoder decoder = {0};
	int compressed = 0;

	for (int run = 0; run < 500; run++)
	{
		int32_t size = 1 + below(run % 2 ? 8 : 900);
		int32_t number = below(2) * below(5);
		int started = 0;
		int next = -1;
		Predecessor predecessor = {0};

		for (int i = 0; i < MESSAGES; i++)
		{
			messages[i] = some_message(i > 0 ? &messages[i - 1] : NULL);
			starts[i + 1] =
				starts[i] + (int32_t) encode(&messages[i], &predecessor, log + starts[i]);
			if (starts[i + 1] / size != starts[i] / size)
				predecessor.topic_len = 0;
		}
		chunk_decoder_reset(&decoder);
		for (int32_t at = number * size, end = starts[MESSAGES]; at < end; at += size, number++)
		{
			char chunk[CHUNK_HEADER_MAX_SIZE + 900];
			int32_t len = end - at < size ? end - at : size;
			ChunkResult result;

			while (starts[started] < at)
				started++;
			if (next < 0)
				next = started;

			ChunkHeader header = {.is_first = number == 0,
								  .is_last = at + len == end,
								  .is_compressed = below(2),
								  .first_ordinal = started,
								  .carried =
									  starts[started] - at < len ? starts[started] - at : len};
			int32_t stored = (int32_t) chunk_encode(&header, (Bytes){log + at, len}, chunk);

			compressed += header.is_compressed;
			assert_true(chunk_decoder_feed(&decoder, 7, number, (Bytes){chunk, stored}));
			while ((result = chunk_decoder_next(&decoder)) == CHUNK_MESSAGE)
			{
				assert_int_equal(decoder.current.address.ordinal, next);
				assert_int_equal(decoder.current.address.chunk, starts[next] / size);
				check_same(&decoder.current.message, &messages[next++]);
			}
			assert_int_equal(result, CHUNK_EXHAUSTED);
		}
		assert_true(next == MESSAGES || next == -1);
	}
	assert_true(compressed > 100);
	chunk_decoder_free(&decoder);
}

static void
check_stored_chunk(Bytes chunk)
{
	ChunkDecoder decoder = {0};
	const Message *message = &decoder.current.message;
	char id[MESSAGE_ID_TEXT_LEN + 1] = {0};

	assert_true(chunk_decoder_feed(&decoder, 1, 0, chunk));
	assert_int_equal(chunk_decoder_next(&decoder), CHUNK_MESSAGE);
	assert_true(bytes_equal(message->topic, bytes_of_string("t")));
	assert_true(bytes_equal(message->key, bytes_of_string("k")));
	assert_true(bytes_equal(message->value, bytes_of_string("vv")));
	assert_int_equal(message->timestamp_ms, 0x019000000002);
	assert_int_equal(message_id_serial(message->id), 42);
	message_id_format(message->id, id);
	assert_string_equal(id, "01900000-0002-7000-8000-00000000002a");
	assert_int_equal(chunk_decoder_next(&decoder), CHUNK_EXHAUSTED);
	chunk_decoder_free(&decoder);
}

#define STORED_MESSAGE                                                                             \
	"\x18\x01\x01\x90\x00\x00\x00\x02\x70\x00\x80\x00\x00\x00\x00\x00\x00\x2a\x02\x03\x01tkvv"

/* Outboxes that are already stored must stay readable. */
static void
chunk_format_1_is_stable(void **state)
{
	static const char plain[] = "\x01\x03\x09\x0a\x01\x19\x00\x00" STORED_MESSAGE;
	static const char lz4[] = "\x01\x0b\x09\x0a\x01\x19\x00\x00\xf0\x0a" STORED_MESSAGE;

	check_stored_chunk((Bytes){plain, sizeof(plain) - 1});
	check_stored_chunk((Bytes){lz4, sizeof(lz4) - 1});
}

/* An empty value without a key, whose topic and id follow from its predecessor's. */
#define SUCCESSOR "\x04\x80\x02\x00\x01"

static void
a_message_can_follow_from_the_one_before(void **state)
{
	static const char pair[] = "\x01\x03\x09\x0a\x02\x1e\x00\x00" STORED_MESSAGE SUCCESSOR;
	static const char alone[] = "\x01\x03\x09\x0a\x01\x07\x00\x00\x06\x81\x02\x00\x01\x01t";
	ChunkDecoder decoder = {0};
	Message second;
	Predecessor predecessor = {0};
	char out[MESSAGE_PREFIX_MAX_SIZE];

	assert_true(chunk_decoder_feed(&decoder, 1, 0, (Bytes){pair, sizeof(pair) - 1}));
	assert_int_equal(chunk_decoder_next(&decoder), CHUNK_MESSAGE);
	message_encode_prefix(&decoder.current.message, &predecessor, out);
	assert_int_equal(chunk_decoder_next(&decoder), CHUNK_MESSAGE);
	second = decoder.current.message;
	assert_int_equal(message_id_serial(second.id), 43);
	assert_int_equal(second.timestamp_ms, 0x019000000002);
	second.timestamp_ms = MESSAGE_TIME_OF_ID;
	assert_int_equal(message_encode_prefix(&second, &predecessor, out), sizeof(SUCCESSOR) - 1);
	assert_memory_equal(out, SUCCESSOR, sizeof(SUCCESSOR) - 1);

	/* Not from one of another transaction. */
	assert_true(chunk_decoder_feed(&decoder, 2, 0, (Bytes){alone, sizeof(alone) - 1}));
	assert_int_equal(chunk_decoder_next(&decoder), CHUNK_CORRUPT);
	chunk_decoder_free(&decoder);
}

static void
placements_survive_a_page(void **state)
{
	static Placement placements[PLACEMENT_PAGE_SIZE];

	for (int run = 0; run < 200; run++)
	{
		const int64_t offsets[] = {-1, 0, below(1000), INT64_MAX};
		const int32_t partitions[] = {PLACEMENT_HELD, 0, 64, below(1000), INT32_MAX};
		PlacementWriter writer = {.len = 0};
		PlacementReader reader;
		Placement next = {.position = below(2), .ordinal = below(9)};
		int count = 0;

		for (;; count++)
		{
			next.partition = partitions[below(5)];
			next.offset = next.partition == PLACEMENT_HELD ? -1 : offsets[below(4)];
			if (!placement_add(&writer, &next))
				break;
			placements[count] = next;
			next.ordinal = below(3) ? next.ordinal + 1 : 0;
			next.position += next.ordinal == 0 ? 1 + below(300) : 0;
		}
		placement_reader_init(&reader, writer.first, (Bytes){writer.page, writer.len});
		for (const Placement *expected = placements; expected < placements + count; expected++)
		{
			const Placement *read = placement_next(&reader);

			assert_true(read && read->position == expected->position &&
						read->ordinal == expected->ordinal && read->offset == expected->offset &&
						read->partition == expected->partition);
		}
		assert_null(placement_next(&reader));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_survive_any_chunk_size_and_starting_chunk),
		cmocka_unit_test(chunk_format_1_is_stable),
		cmocka_unit_test(a_message_can_follow_from_the_one_before),
		cmocka_unit_test(placements_survive_a_page),
	};

	for (size_t i = 0; i < sizeof(filler); i++)
		filler[i] = (char) (i < 200 ? below(256) : 0); /* so that long values compress */
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A strict reader of record batches, which shares no code with their writer. */
#include <lz4frame.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "support/model.h"

#define LZ4_INDEPENDENT_BLOCKS 0x20

void
model_violation(const char *what)
{
	(void) fprintf(stderr, "the modelled cluster objects: %s\n", what);
	abort();
}

static void
require(bool condition, const char *what)
{
	if (!condition)
		model_violation(what);
}

static size_t
inflate_gzip(Bytes input, char *output, size_t room)
{
	z_stream stream = {.next_in = (Bytef *) input.data,
					   .avail_in = (uInt) input.len,
					   .next_out = (Bytef *) output,
					   .avail_out = (uInt) room};

	require(inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK, "zlib");

	int result = inflate(&stream, Z_FINISH);

	inflateEnd(&stream);
	return result == Z_STREAM_END ? stream.total_out : 0;
}

static size_t
inflate_lz4(Bytes input, char *output, size_t room)
{
	LZ4F_dctx *context;
	size_t len = (size_t) input.len;

	require(input.data[4] & LZ4_INDEPENDENT_BLOCKS, "LZ4 blocks depend on each other");
	LZ4F_createDecompressionContext(&context, LZ4F_VERSION);

	size_t result = LZ4F_decompress(context, output, &room, input.data, &len, NULL);

	LZ4F_freeDecompressionContext(context);
	return result == 0 ? room : 0;
}

/* 0 if there is too little room. */
static size_t
decompress(KafkaCodec codec, Bytes input, char *output, size_t room)
{
	size_t len;

	switch (codec)
	{
		case KAFKA_CODEC_GZIP:
			return inflate_gzip(input, output, room);
		case KAFKA_CODEC_SNAPPY:
			return snappy_uncompress(input.data, (size_t) input.len, output, &room) ? 0 : room;
		case KAFKA_CODEC_LZ4:
			return inflate_lz4(input, output, room);
		case KAFKA_CODEC_ZSTD:
			len = ZSTD_decompress(output, room, input.data, (size_t) input.len);
			return ZSTD_isError(len) ? 0 : len;
		default:
			model_violation("unknown codec");
	}
}

static int64_t
get_varint(WireReader *reader)
{
	uint64_t bits = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8_t byte = (uint8_t) wire_get_int8(reader);

		bits |= (uint64_t) (byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return bits & 1 ? -(int64_t) (bits >> 1) - 1 : (int64_t) (bits >> 1);
}

static Bytes
get_field(WireReader *reader)
{
	int64_t len = get_varint(reader);

	return len == -1 ? NULL_BYTES : wire_get_raw(reader, len);
}

static Bytes
copy_of(Bytes bytes)
{
	return bytes_is_null(bytes) ? bytes : (Bytes){kafka_copy_string(bytes), bytes.len};
}

/* Returns the latest timestamp. */
static int64_t
decode_records(WireReader *reader, ModelBatch *batch, int64_t base_timestamp)
{
	int64_t latest = INT64_MIN;

	batch->records = host_alloc_zero((size_t) batch->count * sizeof(ModelRecord));
	for (int32_t i = 0; i < batch->count; i++)
	{
		ModelRecord *record = &batch->records[i];
		int64_t length = get_varint(reader);
		const char *start = reader->at;

		require(wire_get_int8(reader) == 0, "record attributes");
		record->timestamp = base_timestamp + get_varint(reader);
		require(get_varint(reader) == i, "offset delta");
		record->key = copy_of(get_field(reader));
		record->value = copy_of(get_field(reader));
		record->header_count = (int) get_varint(reader);
		record->codec = batch->codec;
		for (int header = 0; header < record->header_count; header++)
		{
			require(!bytes_is_null(get_field(reader)), "header name");
			get_field(reader);
		}
		require(reader->at - start == length, "record length");
		latest = max64(latest, record->timestamp);
	}
	require(!reader->failed && reader->at == reader->end, "size of the records");
	return latest;
}

void
model_decode_batch(Bytes wire, ModelBatch *batch)
{
	WireReader reader = {.at = wire.data, .end = wire.data + wire.len};
	char *plain = NULL;

	require(wire_get_int64(&reader) == 0, "base offset");
	require(wire_get_int32(&reader) == wire.len - 12, "batch length");
	wire_get_int32(&reader);
	require(wire_get_int8(&reader) == 2, "magic");

	uint32_t crc = (uint32_t) wire_get_int32(&reader);

	require(crc == host_crc32c(reader.at, (size_t) (reader.end - reader.at)), "checksum");

	int attributes = wire_get_int16(&reader);
	int32_t last_delta = wire_get_int32(&reader);
	int64_t base_timestamp = wire_get_int64(&reader);
	int64_t max_timestamp = wire_get_int64(&reader);

	*batch = (ModelBatch){.codec = attributes & 7, .transactional = attributes & 0x10};
	batch->producer_id = wire_get_int64(&reader);
	batch->epoch = wire_get_int16(&reader);
	batch->sequence = wire_get_int32(&reader);
	batch->count = wire_get_int32(&reader);
	require((attributes & ~0x17) == 0 && batch->count > 0 && last_delta == batch->count - 1,
			"batch header");
	for (size_t room = 16384, len = 0; batch->codec != KAFKA_CODEC_NONE && len == 0; room *= 4)
	{
		require(room < INT32_MAX, "compressed records");
		plain = host_realloc(plain, room);
		len = decompress(batch->codec, (Bytes){reader.at, (int32_t) (reader.end - reader.at)},
						 plain, room);
		if (len > 0)
			reader = (WireReader){.at = plain, .end = plain + len};
	}
	require(decode_records(&reader, batch, base_timestamp) == max_timestamp, "max timestamp");
	host_free(plain);
}

void
model_free_records(ModelRecord *records, int count)
{
	for (int i = 0; i < count; i++)
	{
		host_free((void *) records[i].key.data);
		host_free((void *) records[i].value.data);
	}
	host_free(records);
}

/* Compression of a batch's records. */
#include "kafka/producer/codec.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "base/host.h"

#define GZIP_WRAPPER 16
#define GZIP_MEMORY_LEVEL 8
#define JAVA_DEFAULT_LZ4_LEVEL 9

static void
free_gzip(KafkaCompressor *compressor)
{
	if (compressor->gzip)
		deflateEnd(compressor->gzip);
	host_free(compressor->gzip);
	compressor->gzip = NULL;
}

static size_t
compress_gzip(KafkaCompressor *compressor, int level, Bytes input, char *output, size_t room)
{
	if (compressor->gzip && compressor->gzip_level == level)
		deflateReset(compressor->gzip);
	else
	{
		free_gzip(compressor);
		compressor->gzip = host_alloc_zero(sizeof(z_stream));
		compressor->gzip_level = level;
		if (deflateInit2(compressor->gzip, level, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
						 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		{
			free_gzip(compressor);
			return 0;
		}
	}

	z_stream *stream = compressor->gzip;

	stream->next_in = (Bytef *) input.data;
	stream->avail_in = (uInt) input.len;
	stream->next_out = (Bytef *) output;
	stream->avail_out = (uInt) room;
	return deflate(stream, Z_FINISH) == Z_STREAM_END ? stream->total_out : 0;
}

static size_t
compress_snappy(Bytes input, char *output, size_t room)
{
	return snappy_compress(input.data, (size_t) input.len, output, &room) == SNAPPY_OK ? room : 0;
}

static size_t
compress_lz4(KafkaCompressor *compressor, int level, Bytes input, char *output, size_t room)
{
	/* Java takes its default level to mean the fast compressor. */
	const LZ4F_preferences_t preferences = {
		.frameInfo = {.blockSizeID = LZ4F_max64KB, .blockMode = LZ4F_blockIndependent},
		.compressionLevel = level == JAVA_DEFAULT_LZ4_LEVEL ? 0 : level,
		.autoFlush = 1};

	if (compressor->lz4 == NULL &&
		LZ4F_isError(LZ4F_createCompressionContext(&compressor->lz4, LZ4F_VERSION)))
		return 0;

	size_t head = LZ4F_compressBegin(compressor->lz4, output, room, &preferences);

	if (LZ4F_isError(head))
		return 0;

	size_t body = LZ4F_compressUpdate(compressor->lz4, output + head, room - head, input.data,
									  (size_t) input.len, NULL);

	if (LZ4F_isError(body))
		return 0;

	size_t tail = LZ4F_compressEnd(compressor->lz4, output + head + body, room - head - body, NULL);

	return LZ4F_isError(tail) ? 0 : head + body + tail;
}

static size_t
compress_zstd(KafkaCompressor *compressor, int level, Bytes input, char *output, size_t room)
{
	if (compressor->zstd == NULL)
		compressor->zstd = ZSTD_createCCtx();
	if (compressor->zstd == NULL)
		return 0;

	size_t len =
		ZSTD_compressCCtx(compressor->zstd, output, room, input.data, (size_t) input.len, level);

	return ZSTD_isError(len) ? 0 : len;
}

size_t
kafka_compress(KafkaCompressor *compressor, KafkaCodec codec, int level, Bytes input, char *output,
			   size_t room)
{
	switch (codec)
	{
		case KAFKA_CODEC_GZIP:
			return compress_gzip(compressor, level, input, output, room);
		case KAFKA_CODEC_SNAPPY:
			return compress_snappy(input, output, room);
		case KAFKA_CODEC_LZ4:
			return compress_lz4(compressor, level, input, output, room);
		case KAFKA_CODEC_ZSTD:
			return compress_zstd(compressor, level, input, output, room);
		case KAFKA_CODEC_NONE:
			break;
	}
	return 0;
}

void
kafka_compressor_free(KafkaCompressor *compressor)
{
	free_gzip(compressor);
	LZ4F_freeCompressionContext(compressor->lz4);
	ZSTD_freeCCtx(compressor->zstd);
	*compressor = (KafkaCompressor){0};
}

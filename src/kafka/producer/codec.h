/* Compression of a batch's records, in the framing that Kafka expects of each codec. */
#ifndef KAFKA_PRODUCER_CODEC_H
#define KAFKA_PRODUCER_CODEC_H

#include "kafka/producer/producer.h"

#define KAFKA_COMPRESS_SLACK 256

/* The libraries' contexts, made on first use and then kept.  Starts zeroed. */
typedef struct KafkaCompressor
{
	struct z_stream_s *gzip;
	int gzip_level;
	struct LZ4F_cctx_s *lz4;
	struct ZSTD_CCtx_s *zstd;
} KafkaCompressor;

/* The most that any codec's output can take.  Snappy's bound is the highest. */
static inline int64_t
kafka_compress_bound(int64_t len)
{
	return len + len / 6 + KAFKA_COMPRESS_SLACK;
}

/* Returns the compressed length, or 0 if the library failed. */
extern size_t kafka_compress(KafkaCompressor *compressor, KafkaCodec codec, int level, Bytes input,
							 char *output, size_t room);
extern void kafka_compressor_free(KafkaCompressor *compressor);

#endif

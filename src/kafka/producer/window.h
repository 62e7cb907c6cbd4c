/*
 * The send window: how many bytes the producer may accept ahead of the brokers' acknowledgements.
 *
 * A transaction cannot end before all that it has accepted is acknowledged, and until it ends it
 * hides every producer's records on its partitions.  So the window is what the brokers have lately
 * acknowledged in a few seconds.  Like TCP's it starts small, and doubles with each round trip on a
 * fast link.
 */
#ifndef KAFKA_PRODUCER_WINDOW_H
#define KAFKA_PRODUCER_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

#define KAFKA_MIN_WINDOW (INT64_C(64) * 1024)

/* Starts zeroed, but for max_size.  Bytes are those of batches before compression. */
typedef struct KafkaWindow
{
	int64_t size;
	int64_t max_size;
	int64_t updated_at;
	bool under_quota;
} KafkaWindow;

/*
 * Notes that so many bytes, possibly none, were acknowledged since the last call.  throttled_until
 * is as kafka_client_throttled_until() returns it.
 */
extern void kafka_window_update(KafkaWindow *window, int64_t acknowledged, int64_t throttled_until,
								int64_t now_us);

#endif

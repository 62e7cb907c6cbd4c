/* The window is a moving average of the acknowledged bytes a second, times a few seconds. */
#include "kafka/producer/window.h"

#include "kafka/protocol/util.h"

#define WINDOW_SECONDS 3.0

/*
 * By default a broker lets ten seconds' quota through at once, and then makes the client pause.  A
 * shorter average would take each such burst for the speed of the link.
 */
#define QUOTA_AVERAGE_SECONDS 10.0
#define QUOTA_WINDOW_SECONDS 1.0
#define QUOTA_MEMORY_US (3600 * US_PER_SECOND)

void
kafka_window_update(KafkaWindow *window, int64_t acknowledged, int64_t throttled_until,
					int64_t now_us)
{
	bool under_quota = throttled_until > 0 && now_us < throttled_until + QUOTA_MEMORY_US;
	double average_seconds = under_quota ? QUOTA_AVERAGE_SECONDS : WINDOW_SECONDS;
	double window_seconds = under_quota ? QUOTA_WINDOW_SECONDS : WINDOW_SECONDS;
	double elapsed_seconds = (double) (now_us - window->updated_at) / US_PER_SECOND;
	double size = (double) window->size;

	host_assert(acknowledged >= 0 && elapsed_seconds >= 0);

	/* The window has grown on the first burst. */
	if (under_quota && !window->under_quota)
		size *= QUOTA_WINDOW_SECONDS / QUOTA_AVERAGE_SECONDS;
	size = (size * average_seconds + (double) acknowledged * window_seconds) /
		   (average_seconds + elapsed_seconds);

	window->size = max64(min64((int64_t) size, window->max_size), KAFKA_MIN_WINDOW);
	window->updated_at = now_us;
	window->under_quota = under_quota;
}

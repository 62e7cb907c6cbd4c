/* What the relay tells kproducer.status, pg_stat_activity and the log. */
#ifndef RELAY_REPORT_H
#define RELAY_REPORT_H

#include "publisher/publisher.h"
#include "outbox/workers/state.h"

extern void report_init(Slot *slot, const char *producer_name);

/* The publisher is NULL while paused or disabled.  Returns when to call again at the latest. */
extern int64 report_state(const Publisher *publisher, int64 now_us);

/* Makes it the last error, and logs it unless it has been logged lately. */
extern void report_warning(const char *message);

#endif

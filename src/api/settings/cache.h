/* What producers.c caches besides the producers. */
#ifndef API_SETTINGS_CACHE_H
#define API_SETTINGS_CACHE_H

#include "api/settings/tables.h"

/* TopicLimits, valid until the end of the transaction. */
extern List *cached_topic_limits(void);

#endif

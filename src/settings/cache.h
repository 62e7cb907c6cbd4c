/* What producers.c caches besides the producers. */
#ifndef SETTINGS_CACHE_H
#define SETTINGS_CACHE_H

#include "settings/tables.h"

/* TopicLimits, valid until the end of the transaction. */
extern List *cached_topic_limits(void);

#endif

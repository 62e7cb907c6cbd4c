/* Checks across settings. */
#ifndef SETTINGS_CHECK_H
#define SETTINGS_CHECK_H

#include "settings/changes.h"

/* These raise on a contradiction.  The topic is NO_TOPIC for the producer's own settings. */
extern void check_producer_settings(const Settings *settings);
extern void check_topic_settings(const Settings *settings, const char *topic);

/* Gives a notice for what has just been set but has no effect under the other settings. */
extern void notice_unused_settings(const Settings *settings, const Changes *changes);

#endif

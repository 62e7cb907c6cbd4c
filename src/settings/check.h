/* Checks across settings. */
#ifndef SETTINGS_CHECK_H
#define SETTINGS_CHECK_H

#include "settings/changes.h"

/* These raise on a contradiction.  The topic is NO_TOPIC for the producer's own settings. */
extern void check_producer_settings(const Settings *settings);
extern void check_topic_settings(const Settings *settings, const char *topic);

/* Gives notice of what has just been set and lies idle under the other settings. */
extern void notice_unused_settings(const Settings *settings, const Changes *changes);

#endif

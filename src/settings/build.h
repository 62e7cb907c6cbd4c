/* Settings from what is stored, with the defaults filled in. */
#ifndef SETTINGS_BUILD_H
#define SETTINGS_BUILD_H

#include "settings/definition.h"

/* From a list of StoredSettings.  A topic's result shares values with its producer's. */
extern Settings *build_producer_settings(List *stored);
extern Settings *build_topic_settings(const Settings *producer, List *stored);

#endif

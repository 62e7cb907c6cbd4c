/* Settings from what is stored, with the defaults filled in. */
#ifndef API_SETTINGS_BUILD_H
#define API_SETTINGS_BUILD_H

#include "api/settings/definition.h"

/* From a list of StoredSettings.  A topic's result shares values with its producer's. */
extern Settings *build_producer_settings(List *stored);
extern Settings *build_topic_settings(const Settings *producer, List *stored);

#endif

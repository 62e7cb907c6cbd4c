/* Translates the values that other clients take, such as Java class names, into ours. */
#ifndef SETTINGS_IMPORT_TRANSLATE_H
#define SETTINGS_IMPORT_TRANSLATE_H

#include "settings/definition.h"

/* The value given under this name or alias, as setting id takes it.  Raises if it has no match. */
extern const char *translate_value(SettingId id, const char *name, const char *value);

/* Whether a partitioner is to be taken as murmur2 with partitioner.ignore.keys. */
extern bool partitioner_ignores_keys(const char *value);

/* Raises unless the SASL callback handler is built in.  True if it is MSK's for OAUTHBEARER. */
extern bool check_callback_handler(const char *name, const char *value);

#endif

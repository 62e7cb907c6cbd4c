/* From a setting's text to its value. */
#ifndef SETTINGS_VALUE_H
#define SETTINGS_VALUE_H

#include "settings/definition.h"
#include "pg/compat.h"

/*
 * Raises if the text is no value of the setting.  The result's text is in canonical spelling.
 * Functions are not looked up; owners is as in StoredSetting.
 */
extern SettingValue *parse_value(SettingId id, const char *text, List *owners);

pg_noreturn extern void invalid_value(SettingId id, const char *text, const char *detail,
									  const char *hint);

/* The values that a setting takes, such as "0 to 1, or all". */
extern char *describe_values(SettingId id);

/* Ignores case, hyphens and underscores.  NULL if the setting has no such choice. */
extern const struct config_enum_entry *find_choice(SettingId id, const char *text);

#endif

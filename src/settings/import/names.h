/* The names that Java's and librdkafka's producers have for settings. */
#ifndef SETTINGS_IMPORT_NAMES_H
#define SETTINGS_IMPORT_NAMES_H

#include "settings/definition.h"

typedef struct SettingAlias
{
	const char *name;
	SettingId id;
} SettingAlias;

/* A setting of other clients that is accepted, and has no effect here. */
typedef struct IgnoredName
{
	const char *name;	 /* a final * stands for any ending */
	const char *allowed; /* values that change nothing, each followed by a space; NULL for all */
	const char *reason;	 /* why it cannot matter, or why other values are refused */
} IgnoredName;

/* Both end with a NULL name. */
extern const SettingAlias setting_aliases[];
extern const IgnoredName ignored_names[];

/* By name or alias, in lower case. */
extern SettingId find_setting(const char *name);
extern const IgnoredName *find_ignored_name(const char *name);

/* Gives a notice that it has no effect, or raises if the value asks for what we cannot do. */
extern void check_ignored_setting(const IgnoredName *ignored, const char *name, const char *value);

/* The name or alias that may have been meant, or NULL. */
extern const char *closest_setting_name(const char *name);

#endif

/* What one call of configure asks for. */
#ifndef SETTINGS_CHANGES_H
#define SETTINGS_CHANGES_H

#include "settings/definition.h"
#include "settings/tables.h"

typedef struct Changes
{
	const char *topic;
	StoredSetting *of[SETTING_COUNT];	 /* NULL for a setting that is left alone */
	const char *given_as[SETTING_COUNT]; /* the name or alias that the user wrote */
	List *topic_configs; /* the changes of SETTING_TOPIC_CREATION_CONFIG, which has many names */
} Changes;

/* Checks each of the Properties by itself, and gives notice of those that it skips. */
extern Changes *changes_from_properties(List *properties, const char *topic);

/* If they set source.url, adds whether it needs a password, which depends on who sets it. */
extern void changes_note_source_owner(Changes *changes);

/* Adds a reset of each of the StoredSettings of their topic that they leave alone. */
extern void changes_reset_the_rest(Changes *changes, List *stored);

/* The StoredSettings of the changes' topic as they would be afterwards. */
extern List *apply_changes(List *stored, const Changes *changes);

#endif

/* The settings that concern the schema of a topic's keys, or of its values. */
#ifndef SERIALIZE_SCHEMA_OPTIONS_H
#define SERIALIZE_SCHEMA_OPTIONS_H

#include "settings/settings.h"

typedef struct SchemaOptions
{
	SerializerKind format;
	const char *given; /* key.schema or value.schema, or NULL */
	const char *references;
	int32 id;			/* use.schema.id, or -1 */
	bool from_registry; /* by that id, or the subject's latest version */
	SubjectStrategy strategy;
} SchemaOptions;

extern SchemaOptions schema_options(const Settings *settings, bool is_key);

/* Raises an error if a registry format cannot work with these settings. */
extern void check_schema_settings(const Settings *settings, const char *topic);

#endif

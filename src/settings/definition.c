/* Builds the array of definitions from table.def. */
#include "postgres.h"

#include <sys/socket.h>

#include "kafka/producer/producer.h"
#include "settings/definition.h"

#define PER_TOPIC FLAG_PER_TOPIC
#define RECONNECT FLAG_RECONNECT
#define DERIVED FLAG_DERIVED
#define SECRET FLAG_SECRET
#define REFERENCES FLAG_REFERENCES
#define SERVER_FILE FLAG_SERVER_FILE
#define IDENTITY FLAG_IDENTITY
#define ADDRESS FLAG_ADDRESS
#define TRUST FLAG_TRUST
#define REGISTRY FLAG_REGISTRY
#define SHARED FLAG_SHARED
#define RANGE(low, high) .min = (low), .max = (high)
#define CHOICES(...) .choices = ((const struct config_enum_entry[]){__VA_ARGS__, {NULL}})

const SettingDefinition setting_definitions[SETTING_COUNT] = {
#define SECTION(title)
#define SETTING(id, name_, kind_, default_, flags_, ...)                                           \
	{.name = name_,                                                                                \
	 .kind = TAKES_##kind_,                                                                        \
	 .default_text = default_,                                                                     \
	 .flags = flags_,                                                                              \
	 .description = __VA_ARGS__},
#include "settings/table.def"
#undef SETTING
#undef SECTION
};

/* The rows of the table in order: a section's title, or NULL for a setting. */
static const char *const outline[] = {
#define SECTION(title) title,
#define SETTING(...) NULL,
#include "settings/table.def"
#undef SETTING
#undef SECTION
};

const char *
setting_section(SettingId id)
{
	const char *title = NULL;
	SettingId next = 0;

	for (size_t row = 0; next <= id; row++)
	{
		if (outline[row] != NULL)
			title = outline[row];
		else
			next++;
	}
	return title;
}

SettingId
setting_by_name(const char *name)
{
	SettingId id = 0;

	while (id < SETTING_COUNT && strcmp(setting_definitions[id].name, name) != 0)
		id++;
	if (id == NO_SETTING &&
		strncmp(name, TOPIC_CREATION_PREFIX, strlen(TOPIC_CREATION_PREFIX)) == 0)
		return SETTING_TOPIC_CREATION_CONFIG;
	return id;
}

const char *
setting_name(SettingId id)
{
	return setting_definitions[id].name;
}

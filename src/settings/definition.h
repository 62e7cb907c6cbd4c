/* What table.def says of each setting, and how values are held in memory. */
#ifndef SETTINGS_DEFINITION_H
#define SETTINGS_DEFINITION_H

#include "utils/guc.h"

#include "settings/settings.h"

typedef enum SettingKind
{
	TAKES_BOOL,
	TAKES_INT,
	TAKES_PERCENT, /* written as a fraction */
	TAKES_ENUM,	   /* one of the choices, or a function if the definition allows it */
	TAKES_SET,	   /* any of the choices */
	TAKES_TEXT,
	TAKES_DOCUMENT, /* text of several lines */
	TAKES_TOPIC,
	TAKES_SERVERS,
	TAKES_URL,
	TAKES_URLS,
	TAKES_JAAS,
	TAKES_FUNCTIONS
} SettingKind;

typedef enum SettingFlag
{
	FLAG_PER_TOPIC = 1 << 0,
	FLAG_RECONNECT = 1 << 1, /* a change makes the relay connect again */
	FLAG_DERIVED = 1 << 2,	 /* its default follows other settings */
	FLAG_SECRET = 1 << 3,
	FLAG_REFERENCES = 1 << 4,  /* may hold ${file:...} or ${env:...} */
	FLAG_SERVER_FILE = 1 << 5, /* names a file of the server */
	FLAG_IDENTITY = 1 << 6,	   /* names a file that we authenticate with */
	FLAG_ADDRESS = 1 << 7,	   /* decides where credentials are sent */
	FLAG_TRUST = 1 << 8,	   /* decides how the server at that address is verified */
	FLAG_REGISTRY = 1 << 9,	   /* concerns the schema registry, not the brokers */
	FLAG_SHARED = 1 << 10	   /* concerns both the registry and the brokers */
} SettingFlag;

typedef enum FunctionRole
{
	FUNCTION_NONE,
	FUNCTION_PARTITIONER,
	FUNCTION_SERIALIZER,
	FUNCTION_ON_SEND,
	FUNCTION_ON_ACKNOWLEDGEMENT
} FunctionRole;

typedef struct SettingDefinition
{
	const char *name;
	SettingKind kind;
	const char *default_text;
	int flags;
	const char *description;
	int64 min;
	int64 max;			   /* for text, its length in bytes; 0 for any */
	const char *minus_one; /* if set, this word and -1 are accepted besides the range */
	const struct config_enum_entry *choices; /* ends with a NULL name; a set has a bit for each */
	FunctionRole function;
} SettingDefinition;

extern const SettingDefinition setting_definitions[SETTING_COUNT];

extern const char *setting_section(SettingId id);

#define NO_SETTING SETTING_COUNT

/*
 * SETTING_TOPIC_CREATION_CONFIG stands for all other names with this prefix.  Each is stored by
 * itself, and the setting's value is all of them, as lines of name=value without the prefix.
 */
#define TOPIC_CREATION_PREFIX "topic.creation.default."

/* By its exact name; aliases are in names.h. */
extern SettingId setting_by_name(const char *name);

static inline bool
setting_has(SettingId id, int flags)
{
	return (setting_definitions[id].flags & flags) != 0;
}

/* Never changed once it is part of a Settings, so that several can share it. */
typedef struct SettingValue
{
	const char *text;
	const char *utf8; /* converted ahead, because converting needs a transaction */
	int64 number;
	List *functions;
	bool is_set;
	bool is_missing; /* as in StoredSetting */
} SettingValue;

struct Settings
{
	const SettingValue *values[SETTING_COUNT];
};

#endif

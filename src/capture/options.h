/* The `options` of capture(). */
#ifndef CAPTURE_OPTIONS_H
#define CAPTURE_OPTIONS_H

#include "capture/definition.h"

#define OPTION_REPLICATED "include.replicated"
#define OPTION_IGNORE_REMOVED "ignore.removed.rows"
#define OPTION_SNAPSHOT "snapshot.mode"
#define OPTION_SKIP_UNCHANGED "skip.messages.without.change"
#define OPTION_SKIPPED "skipped.operations"
#define OPTION_KEY_COLUMNS "message.key.columns"
#define OPTION_INCLUDE_COLUMNS "column.include.list"
#define OPTION_EXCLUDE_COLUMNS "column.exclude.list"
#define BOOLEAN_CHOICES "false, true"

typedef struct Option
{
	const char *name; /* NULL ends an array of these */
	const char *default_value;
	const char *choices; /* "a, b, c", or NULL for any text */
} Option;

/* An option as it was given.  The value is NULL for JSON's null. */
typedef struct Property
{
	const char *name;
	const char *value;
} Property;

extern List *properties_of(const Jsonb *object);

/*
 * Gives the definition the options in `kept`, changed by those in `given`, where null removes one.
 * Either may be NULL.  A connector's configuration also chooses the format.
 */
extern void options_define(Definition *definition, const Jsonb *kept, const Jsonb *given);

/* What to give so that the options `new` take the place of `old`, and any others stay. */
extern Jsonb *options_replacing(const Jsonb *new, const Jsonb *old);

/* In a connector's configuration, the router's properties follow "transforms.ALIAS.". */
extern const char *without_transform_prefix(const char *name);

/* NULL if the format has none of this name. */
extern const Option *find_option(const struct Format *format, const char *name);

/* NULL removes it. */
extern void option_set(Definition *definition, const char *name, const char *value);

/* The value or else the default, which may be NULL. */
extern const char *option_text(const Definition *definition, const char *name);
extern bool option_is(const Definition *definition, const char *name, const char *value);

static inline bool
option_is_true(const Definition *definition, const char *name)
{
	return option_is(definition, name, "true");
}

static inline bool
same_option(const Definition *a, const Definition *b, const char *name)
{
	return same_string(option_text(a, name), option_text(b, name));
}

/* Whether the rows that a table has already are not wanted. */
extern bool skips_snapshot(const Definition *definition);

/* Whether the options differ at most in what a row's last message does not depend on. */
extern bool options_give_same_rows(const Definition *a, const Definition *b);

/* The parts of a text between separators, without the spaces around them. */
extern List *split_trimmed(const char *text, char separator);

#endif

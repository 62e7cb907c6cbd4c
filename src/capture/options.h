/* The `options` of capture(). */
#ifndef CAPTURE_OPTIONS_H
#define CAPTURE_OPTIONS_H

#include "capture/definition.h"

#define OPTION_REPLICATED "include.replicated"
#define BOOLEAN_CHOICES "false, true"

typedef struct Option
{
	const char *name; /* NULL ends an array of these */
	const char *default_value;
	const char *choices; /* "a, b, c", or NULL for any text */
} Option;

/* Checks the user's object, which may be NULL, against the definition's format and stores it. */
extern void options_define(Definition *definition, Jsonb *given);
extern void option_set(Definition *definition, const char *name, const char *value);

/* The value or else the default, which may be NULL. */
extern const char *option_text(const Definition *definition, const char *name);
extern bool option_is(const Definition *definition, const char *name, const char *value);

static inline bool
option_is_true(const Definition *definition, const char *name)
{
	return option_is(definition, name, "true");
}

/* The parts of a text between separators, without the spaces around them. */
extern List *split_trimmed(const char *text, char separator);

#endif

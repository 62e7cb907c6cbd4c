/* Reads sasl.jaas.config:  MODULE FLAG [NAME=VALUE]... ;  */
#ifndef SETTINGS_IMPORT_JAAS_H
#define SETTINGS_IMPORT_JAAS_H

#include <string.h>

#define JAAS_MAX_OPTIONS 32

typedef struct JaasOption
{
	const char *name;
	const char *value;
} JaasOption;

typedef struct Jaas
{
	const char *error; /* a sentence that quotes nothing of the text; the rest is then partial */
	const char *module;
	int option_count;
	JaasOption options[JAAS_MAX_OPTIONS];
	char strings[];
} Jaas;

/* The bytes that the result needs: at worst every character is a token with a terminator. */
#define JAAS_SIZE(text) (sizeof(Jaas) + 2 * strlen(text) + 1)

extern void jaas_parse(const char *text, Jaas *jaas);

#endif

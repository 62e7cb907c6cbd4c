/* Any text is read without a fault, and any password that is quoted properly comes back. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "settings/import/jaas.h"

static Jaas *
parse(const char *text)
{
	Jaas *jaas = malloc(JAAS_SIZE(text));

	jaas_parse(text, jaas);
	return jaas;
}

static void
read_all(const char *text)
{
	Jaas *jaas = parse(text);
	size_t total = 0;

	for (int i = 0; i < jaas->option_count; i++)
		total += strlen(jaas->options[i].name) + strlen(jaas->options[i].value);
	assert(total <= strlen(text));
	free(jaas);
}

static void
round_trip(const char *password, char quote)
{
	char *text = calloc(2 * strlen(password) + 32, 1);
	char *out = stpcpy(text, "M required p=");

	*out++ = quote;
	for (const char *p = password; *p != '\0'; p++)
	{
		if (*p == quote || strchr("\\\r\n", *p) != NULL)
			*out++ = '\\';
		*out++ = (char) (*p == '\n' ? 'n' : *p == '\r' ? 'r' : *p);
	}
	*out++ = quote;
	*out = ';';

	Jaas *jaas = parse(text);

	assert(jaas->error == NULL && jaas->option_count == 1);
	assert(strcmp(jaas->options[0].value, password) == 0);
	free(jaas);
	free(text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);

	read_all(text);
	round_trip(text, '"');
	round_trip(text, '\'');
	free(text);
	return 0;
}

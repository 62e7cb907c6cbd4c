/* Any text is read without a fault, and any value that is written as Java would write it comes
 * back. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "settings/import/properties.h"

static void
read_all(char *text)
{
	size_t length = strlen(text);
	PropertiesReader reader = properties_reader(text);
	size_t total = 0;
	char *name;
	char *value;

	while (properties_next(&reader, &name, &value))
		total += strlen(name) + strlen(value);
	assert(total <= length);
}

static void
round_trip(const char *original)
{
	char *text = calloc(2 * strlen(original) + 8, 1);
	char *out = stpcpy(text, "a=<");
	char *name;
	char *value;

	for (const char *p = original; *p != '\0'; p++)
	{
		if (strchr("\\\r\n", *p) != NULL)
			*out++ = '\\';
		*out++ = (char) (*p == '\n' ? 'n' : *p == '\r' ? 'r' : *p);
	}
	*out = '>';

	PropertiesReader reader = properties_reader(text);
	bool found = properties_next(&reader, &name, &value);

	assert(found && strlen(value) == strlen(original) + 2);
	assert(memcmp(value + 1, original, strlen(original)) == 0);
	free(text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);

	round_trip(text);
	read_all(text);
	free(text);
	return 0;
}

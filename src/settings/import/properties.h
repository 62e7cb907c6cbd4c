/* Reads the format of java.util.Properties, from UTF-8. */
#ifndef SETTINGS_IMPORT_PROPERTIES_H
#define SETTINGS_IMPORT_PROPERTIES_H

#include <stdbool.h>

typedef struct PropertiesReader
{
	char *next;
	int next_line;
	int line;		   /* where the latest property, or the error, begins */
	const char *error; /* a sentence that quotes nothing of the text */
} PropertiesReader;

/* Reading overwrites the text with the names and values. */
extern PropertiesReader properties_reader(char *text);

/* False at the end or on an error.  Name and value are trimmed, as Kafka trims them. */
extern bool properties_next(PropertiesReader *reader, char **name, char **value);

/* Strips white space in place, also the invisible kinds that come along with pasted text. */
extern char *trim_pasted(char *text);

#endif

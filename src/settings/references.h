/* ${file:PATH:KEY}, ${file:PATH}, ${directory:PATH:FILE} and ${env:NAME} in values. */
#ifndef SETTINGS_REFERENCES_H
#define SETTINGS_REFERENCES_H

/* The first reference in the text, or NULL. */
extern const char *find_reference(const char *text);

/* Whether the text is one reference and nothing else. */
extern bool is_reference(const char *text);

#endif

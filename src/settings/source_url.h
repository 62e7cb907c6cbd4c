/* The setting source.url: a libpq connection string or URI. */
#ifndef SETTINGS_SOURCE_URL_H
#define SETTINGS_SOURCE_URL_H

#include "nodes/pg_list.h"

/*
 * Returns its options as DefElems, or raises an error that quotes none of it.  With
 * `password_required` it must have a password, and nothing that would use the server's own files.
 */
extern List *parse_source_url(const char *url, bool password_required);

/* NULL if it is not given. */
extern char *source_url_option(List *options, const char *name);

#endif

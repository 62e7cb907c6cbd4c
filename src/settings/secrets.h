/*
 * Secrets are options of a user mapping on the extension's foreign server.  That is a catalog, so
 * logical decoding does not see it, and pg_dump leaves out the mappings of an extension's server.
 * Standbys, template copies and pg_upgrade keep it.
 */
#ifndef SETTINGS_SECRETS_H
#define SETTINGS_SECRETS_H

#include "settings/settings.h"

/* As of the active snapshot.  NULL if there is none. */
extern char *secret_read(int producer, SettingId id);

/* A NULL text deletes it.  The caller holds tables_lock(). */
extern void secret_write(int producer, SettingId id, const char *text);

/* Call after CREATE USER MAPPING, so that DROP EXTENSION needs no CASCADE to drop ours. */
extern void secrets_tie_to_server(void);

#endif

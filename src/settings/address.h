/* Settings that are addresses.  The parsers return canonical spelling or raise. */
#ifndef SETTINGS_ADDRESS_H
#define SETTINGS_ADDRESS_H

#include "settings/settings.h"

extern char *parse_servers(SettingId id, const char *text);
extern char *parse_urls(SettingId id, const char *text);

/* As setting_resolve(), and it is also an error if a reference leads to no list of brokers. */
extern char *resolve_bootstrap_servers(const Settings *settings, char **error);

extern bool is_file_url(const char *url);

#endif

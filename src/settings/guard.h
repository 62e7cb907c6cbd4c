/* Keeps configure from being a way to the server's files and identity, or to stored secrets. */
#ifndef SETTINGS_GUARD_H
#define SETTINGS_GUARD_H

#include "settings/changes.h"

/* Raises unless the current user may take a producer's own settings from before to after. */
extern void guard_changes(const Settings *before, const Settings *after, const Changes *changes);

#endif

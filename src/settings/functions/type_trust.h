/* Keeps a sender's own code from running with the rights of a polymorphic function's owner. */
#ifndef SETTINGS_FUNCTIONS_TYPE_TRUST_H
#define SETTINGS_FUNCTIONS_TYPE_TRUST_H

#include "settings/functions/lookup.h"

extern void check_type_is_trusted(const SettingFunction *function, Oid type, NullableDatum value);

#endif

/* SQL functions that settings name: partitioners, serializers and interceptors. */
#ifndef SETTINGS_FUNCTIONS_CALL_H
#define SETTINGS_FUNCTIONS_CALL_H

#include "settings/settings.h"

/* Each takes one argument.  It is kept by name, and looked up when it is needed. */
typedef struct SettingFunction SettingFunction;

extern const char *setting_function_name(const SettingFunction *function);

/* As declared, so the argument's may be polymorphic.  These raise if the function is gone. */
extern Oid setting_function_argument_type(SettingFunction *function);
extern Oid setting_function_result_type(SettingFunction *function);

/*
 * Calls it as its owner, security-restricted, with search_path = pg_catalog, pg_temp unless it sets
 * its own.  The argument is first cast to the declared type, with the caller's rights.  The result
 * is in the current memory context.  Needs a transaction and an active snapshot.
 */
extern NullableDatum setting_function_call(SettingFunction *function, NullableDatum argument,
										   Oid type);

#endif

/* What the login module and the options in sasl.jaas.config mean as settings. */
#ifndef SETTINGS_IMPORT_LOGIN_H
#define SETTINGS_IMPORT_LOGIN_H

#include "settings/definition.h"

typedef struct JaasLogin
{
	const char *error; /* a sentence without secrets */
	const char *values[SETTING_COUNT];
	List *ignored; /* the names of options that have no effect */
} JaasLogin;

/* Never raises. */
extern JaasLogin *login_from_jaas(const char *text);

/* Whether sasl.jaas.config can give this setting. */
extern bool login_can_give(SettingId id);

#endif

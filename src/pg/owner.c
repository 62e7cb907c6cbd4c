/* Running a user's code with its owner's rights, and no more. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "pg/owner.h"
#include "pg/subtransaction.h"

/* The settings that change how an expression or a value is parsed and printed. */
static const struct
{
	const char *name;
	const char *value;
} fixed_settings[] = {
	{"DateStyle", "ISO, MDY"},		  {"IntervalStyle", "postgres"},
	{"extra_float_digits", "1"},	  {"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"}, {"array_nulls", "on"},
	{"quote_all_identifiers", "off"},
};

static void
fix_setting(const char *name, const char *value)
{
	if (strcmp(GetConfigOption(name, false, false), value) != 0)
		set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

Caller
become_role(Oid role)
{
	Caller caller;

	GetUserIdAndSecContext(&caller.user, &caller.security_context);
	SetUserIdAndSecContext(role, caller.security_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	caller.guc_level = NewGUCNestLevel();
	fix_setting("search_path", "pg_catalog, pg_temp");
	return caller;
}

Caller
become_role_in_fixed_style(Oid role)
{
	Caller caller = become_role(role);

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		fix_setting(fixed_settings[i].name, fixed_settings[i].value);
	return caller;
}

void
resume_caller(Caller caller)
{
	/* As if aborting, so that no SET in the user's code outlasts it. */
	AtEOXact_GUC(false, caller.guc_level);
	SetUserIdAndSecContext(caller.user, caller.security_context);
}

typedef struct Call
{
	Oid role;
	void (*function)(void *);
	void *argument;
} Call;

static void
call_as_role(void *argument)
{
	const Call *call = argument;
	Caller caller = become_role_in_fixed_style(call->role);

	call->function(call->argument);
	resume_caller(caller);
}

char *
try_as_role(Oid role, void (*function)(void *), void *argument)
{
	return try_unless_transient(call_as_role, &(Call){role, function, argument});
}

/* From the text of a setting to the functions that it names. */
#ifndef SETTINGS_FUNCTIONS_LOOKUP_H
#define SETTINGS_FUNCTIONS_LOOKUP_H

#include "settings/functions/call.h"
#include "settings/tables.h"

struct SettingFunction
{
	SettingId setting;
	const char *signature; /* schema.name(type): an OID would not survive a dump */
	List *owners;		   /* as in StoredSetting */

	/* What the last look-up found.  call.c repeats it when the generation has passed. */
	uint64 generation;
	Oid oid;
	Oid owner;
	Oid argument_type;
	Oid result_type;
	struct CallSite *site;
};

/* Splits a list of signatures, and looks nothing up. */
extern List *parse_functions(SettingId id, const char *text, List *owners);
extern List *copy_functions(List *functions);
extern bool has_function_named(List *functions, const char *signature);

/* Whether the member has the role's privileges, or can get them with SET ROLE. */
extern bool can_act_as_role(Oid member, Oid role);

/*
 * Describes, as String nodes, the functions for which look_up_function() would raise: of one
 * producer, or with NULL of all.
 */
extern List *unusable_functions(const Producer *only);

/* Fills in the function's OID, owner and types, or raises. */
extern void look_up_function(SettingFunction *function);

/* Looks up names as the user typed them, checks that the user may, and makes them signatures. */
extern void qualify_functions(StoredSetting *change);

#endif

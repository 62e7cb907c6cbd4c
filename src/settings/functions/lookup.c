#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "settings/functions/lookup.h"
#include "settings/import/properties.h"
#include "settings/functions/signature.h"
#include "settings/value.h"
#include "pg/catalog.h"

static const char *const expected_signatures[] = {
	[FUNCTION_PARTITIONER] = "take bytea or kproducer.message, and return integer or bigint",
	[FUNCTION_SERIALIZER] = "take one argument and return bytea",
	[FUNCTION_ON_SEND] = "take and return kproducer.message",
	[FUNCTION_ON_ACKNOWLEDGEMENT] = "take kproducer.outbox[] and return void",
};

static SettingFunction *
new_function(SettingId id, const char *signature, List *owners)
{
	SettingFunction *function = palloc0(sizeof(SettingFunction));
	ListCell *cell;

	function->setting = id;
	function->signature = pstrdup(signature);
	foreach (cell, owners)
		function->owners = lappend(function->owners, pstrdup(lfirst(cell)));
	return function;
}

List *
parse_functions(SettingId id, const char *text, List *owners)
{
	List *functions = NIL;

	while (*text != '\0')
	{
		size_t length = signature_span(text, ',');
		const char *signature = trim_pasted(pnstrdup(text, length));

		if (*signature != '\0')
			functions = lappend(functions, new_function(id, signature, owners));
		text += length + (text[length] == ',');
	}
	return functions;
}

List *
copy_functions(List *functions)
{
	List *copy = NIL;
	ListCell *cell;

	foreach (cell, functions)
	{
		const SettingFunction *function = lfirst(cell);

		copy =
			lappend(copy, new_function(function->setting, function->signature, function->owners));
	}
	return copy;
}

bool
has_function_named(List *functions, const char *signature)
{
	ListCell *cell;

	foreach (cell, functions)
		if (strcmp(((const SettingFunction *) lfirst(cell))->signature, signature) == 0)
			return true;
	return false;
}

/* Membership is not enough: from PostgreSQL 16 on, it can be granted without INHERIT and SET. */
bool
can_act_as_role(Oid member, Oid role)
{
	return has_privs_of_role(member, role) || can_set_role(member, role);
}

static Oid
extension_type(const char *name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(get_namespace_oid(EXTENSION_NAME, false)));
}

static bool
fits_role(FunctionRole role, Form_pg_proc form)
{
	if (form->prokind != PROKIND_FUNCTION || form->proretset || form->pronargs != 1 ||
		OidIsValid(form->provariadic))
		return false;

	Oid argument = form->proargtypes.values[0];
	Oid result = form->prorettype;

	switch (role)
	{
		case FUNCTION_PARTITIONER:
			return (argument == BYTEAOID || argument == extension_type("message")) &&
				   (result == INT2OID || result == INT4OID || result == INT8OID);
		case FUNCTION_SERIALIZER:
			return result == BYTEAOID && (get_typtype(argument) != TYPTYPE_PSEUDO ||
										  IsPolymorphicType(argument) || argument == RECORDOID);
		case FUNCTION_ON_SEND:
			return argument == extension_type("message") && result == argument;
		case FUNCTION_ON_ACKNOWLEDGEMENT:
			return argument == get_array_type(extension_type("outbox")) && result == VOIDOID;
		case FUNCTION_NONE:
			break;
	}
	return false;
}

/* Fills in its owner and types.  False if it is missing, or has the wrong signature for its
 * setting. */
static bool
describe_function(SettingFunction *function, Oid oid)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(row))
		return false;

	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(row);
	bool fits = fits_role(setting_definitions[function->setting].function, form);

	if (fits)
	{
		function->oid = oid;
		function->owner = form->proowner;
		function->argument_type = form->proargtypes.values[0];
		function->result_type = form->prorettype;
	}
	ReleaseSysCache(row);
	return fits;
}

/*
 * A function runs with its owner's rights, so its owner was checked when it was named.  This keeps
 * a later change of owner, or another function of the same name, from gaining more rights than
 * those.
 */
static bool
has_approved_owner(const SettingFunction *function)
{
	ListCell *cell;

	foreach (cell, function->owners)
	{
		Oid approved = get_role_oid(lfirst(cell), true);

		if (OidIsValid(approved) && can_act_as_role(approved, function->owner))
			return true;
	}
	return function->owners == NIL;
}

void
look_up_function(SettingFunction *function)
{
	const char *setting = setting_name(function->setting);

	if (!describe_function(function, find_by_signature(function->signature)))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("function %s of setting \"%s\" does not exist", function->signature, setting),
			errhint("Create it again, or change the setting. It must %s.",
					expected_signatures[setting_definitions[function->setting].function]));
	if (!has_approved_owner(function))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("function %s of setting \"%s\" has changed its owner", function->signature,
					   setting),
				errhint("Configure the setting again, as a member of role \"%s\".",
						GetUserNameFromId(function->owner, false)));
}

static List *
add_unusable(List *unusable, const char *producer, const StoredSetting *setting)
{
	const char *place = psprintf("producer \"%s\"", producer);
	ListCell *cell;

	if (strcmp(setting->topic, NO_TOPIC) != 0)
		place = psprintf("topic \"%s\" of %s", setting->topic, place);
	foreach (cell, parse_value(setting->id, setting->text, setting->owners)->functions)
	{
		SettingFunction *function = lfirst(cell);

		if (!describe_function(function, find_by_signature(function->signature)) ||
			!has_approved_owner(function))
			unusable = lappend(
				unusable,
				makeString(psprintf("function %s, which setting \"%s\" of %s names",
									function->signature, setting_name(setting->id), place)));
	}
	return unusable;
}

List *
unusable_functions(const Producer *only)
{
	List *unusable = NIL;
	ListCell *each;
	ListCell *cell;

	if (!OidIsValid(tables_announced_relation()))
		return NIL;
	tables_begin();
	foreach (each, only != NULL ? list_make1((void *) only) : tables_read_producers())
	{
		const Producer *producer = lfirst(each);

		foreach (cell, tables_read_settings(producer->number, NULL))
			if (setting_definitions[((StoredSetting *) lfirst(cell))->id].function != FUNCTION_NONE)
				unusable = add_unusable(unusable, producer->name, lfirst(cell));
	}
	tables_end();
	return unusable;
}

static void
report_unknown_function(const SettingFunction *function, bool is_class)
{
	SettingId id = function->setting;

	invalid_value(id, function->signature,
				  is_class
					  ? "Java classes cannot run here, and to ignore this one would change the "
						"records."
					  : "There is no such function.",
				  NULL);
}

/* The functions that a name could mean to the current user. */
static List *
candidates_for(const SettingFunction *function)
{
	const char *text = function->signature;
	List *parts = signature_name_parts(text);
	List *name = NIL;
	List *candidates = NIL;
	ListCell *cell;

	if (parts == NIL || list_length(parts) > 2)
		report_unknown_function(function, parts != NIL);
	if (text[signature_span(text, '(')] == '(')
		return list_make1_oid(
			DatumGetObjectId(DirectFunctionCall1(regprocedurein, CStringGetDatum(text))));
	foreach (cell, parts)
		name = lappend(name, makeString(lfirst(cell)));
	for (FuncCandidateList each = FuncnameGetCandidates(name, -1, NIL, false, false, false, true);
		 each != NULL; each = each->next)
		candidates = lappend_oid(candidates, each->oid);
	if (candidates == NIL)
		report_unknown_function(function, false);
	return candidates;
}

static void
choose_function(SettingFunction *function)
{
	SettingId id = function->setting;
	int matches = 0;
	ListCell *cell;

	foreach (cell, candidates_for(function))
		matches += describe_function(function, lfirst_oid(cell));
	if (matches == 0)
		invalid_value(
			id, function->signature, "The function has the wrong signature.",
			psprintf("It must %s.", expected_signatures[setting_definitions[id].function]));
	if (matches > 1)
		invalid_value(id, function->signature, "Several functions have that name.",
					  "Add the type of its argument in parentheses.");
	if (isAnyTempNamespace(get_func_namespace(function->oid)))
		invalid_value(id, function->signature, "Other sessions cannot call a temporary function.",
					  "Create it in an ordinary schema.");
	if (!can_act_as_role(GetUserId(), function->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to name function %s in setting \"%s\"",
					   signature_of(function->oid), setting_name(id)),
				errdetail("It would run with the rights of its owner, \"%s\".",
						  GetUserNameFromId(function->owner, false)),
				errhint("Only a member of that role may name it."));
}

void
qualify_functions(StoredSetting *change)
{
	StringInfoData signatures;
	ListCell *cell;

	initStringInfo(&signatures);
	foreach (cell, parse_functions(change->id, change->text, NIL))
	{
		SettingFunction *function = lfirst(cell);

		choose_function(function);

		/* DROP FUNCTION waits for this, and so finds the setting. */
		LockDatabaseObject(ProcedureRelationId, function->oid, 0, AccessShareLock);
		if (!describe_function(function, function->oid))
			report_unknown_function(function, false);
		appendStringInfo(&signatures, "%s%s", signatures.len > 0 ? ", " : "",
						 signature_of(function->oid));
		if (!superuser())
			change->owners = lappend(change->owners, GetUserNameFromId(function->owner, false));
	}
	change->text = signatures.data;
}

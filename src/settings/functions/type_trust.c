/*
 * A function that takes any type runs code that comes with the type: value::text and to_json(value)
 * call its casts, and an assignment its domains' checks.  The sender chooses the type, so that code
 * must belong to someone who has the rights of the function's owner anyway.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "settings/functions/type_trust.h"

static void
check_code_owner(const SettingFunction *function, Oid type, int cache, Oid object,
				 AttrNumber owner_column)
{
	Oid owner = GetSysCacheOid1(cache, owner_column, ObjectIdGetDatum(object));

	if (!can_act_as_role(owner, function->owner))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot pass type %s to function %s of setting \"%s\"", format_type_be(type),
				   function->signature, setting_name(function->setting)),
			errdetail("The type has a cast or a check of role \"%s\", which could then run with "
					  "the rights of role \"%s\".",
					  GetUserNameFromId(owner, false), GetUserNameFromId(function->owner, false)),
			errhint("Cast the value first, or give the function to a less privileged role."));
}

static void
check_casts(const SettingFunction *function, Oid type)
{
	CatCList *casts = SearchSysCacheList1(CASTSOURCETARGET, ObjectIdGetDatum(type));

	for (int i = 0; i < casts->n_members; i++)
	{
		Form_pg_cast cast = (Form_pg_cast) GETSTRUCT(&casts->members[i]->tuple);

		if (!OidIsValid(cast->castfunc))
			continue;
		check_code_owner(function, type, PROCOID, cast->castfunc, Anum_pg_proc_proowner);
	}
	ReleaseSysCacheList(casts);
}

static void check_type(const SettingFunction *function, Oid type);

static void
check_row(const SettingFunction *function, Oid type, int32 typmod)
{
	TupleDesc row = lookup_rowtype_tupdesc(type, typmod);

	for (int i = 0; i < row->natts; i++)
		if (!TupleDescAttr(row, i)->attisdropped)
			check_type(function, TupleDescAttr(row, i)->atttypid);
	ReleaseTupleDesc(row);
}

static void
check_type(const SettingFunction *function, Oid type)
{
	/* The types inside an anonymous row are known only to each value, and cannot be checked here.
	 */
	if (type == RECORDOID || type == RECORDARRAYOID)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot pass nested anonymous rows to function %s of setting \"%s\"",
					   function->signature, setting_name(function->setting)),
				errhint("Cast them to a named row type."));
	if (type < FirstNormalObjectId)
		return;
	check_stack_depth();
	check_casts(function, type);
	switch (get_typtype(type))
	{
		case TYPTYPE_COMPOSITE:
			check_row(function, type, -1);
			break;
		case TYPTYPE_DOMAIN:
			if (DomainHasConstraints(type))
				check_code_owner(function, type, TYPEOID, type, Anum_pg_type_typowner);
			check_type(function, GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, type));
			break;
		case TYPTYPE_RANGE:
			check_type(function, get_range_subtype(type));
			break;
		case TYPTYPE_MULTIRANGE:
			check_type(function, get_multirange_range(type));
			break;
		default:
			check_type(function, get_element_type(type));
	}
}

void
check_type_is_trusted(const SettingFunction *function, Oid type, NullableDatum value)
{
	if (type != RECORDOID)
		check_type(function, type);
	else if (!value.isnull)
	{
		HeapTupleHeader row = DatumGetHeapTupleHeader(value.value);

		if (HeapTupleHeaderGetTypeId(row) != RECORDOID)
			check_type(function, HeapTupleHeaderGetTypeId(row));
		else
			check_row(function, RECORDOID, HeapTupleHeaderGetTypMod(row));
	}
}

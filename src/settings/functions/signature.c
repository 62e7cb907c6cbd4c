/*
 * A signature is made of the catalog's own names and is read back name by name.  The text of a
 * regprocedure would not do: it changes between versions of PostgreSQL, and reading it takes the
 * right to use the schema, which a sender may lack.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "settings/functions/signature.h"

size_t
signature_span(const char *text, char stop)
{
	bool quoted = false;
	int depth = 0;
	const char *p = text;

	for (; *p != '\0' && (*p != stop || quoted || depth > 0); p++)
	{
		quoted ^= *p == '"';
		if (!quoted)
			depth += (*p == '(') - (*p == ')');
	}
	return p - text;
}

static List *
parts_before(const char *text, char stop)
{
	List *parts;

	return SplitIdentifierString(pnstrdup(text, signature_span(text, stop)), '.', &parts) ? parts
																						  : NIL;
}

List *
signature_name_parts(const char *signature)
{
	return parts_before(signature, '(');
}

static char *
name_of_type(Oid type)
{
	HeapTuple row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for type %u", type);

	Form_pg_type form = (Form_pg_type) GETSTRUCT(row);
	bool is_built_in = form->typnamespace == PG_CATALOG_NAMESPACE;
	char *name = quote_qualified_identifier(
		is_built_in ? NULL : get_namespace_name(form->typnamespace), NameStr(form->typname));

	ReleaseSysCache(row);
	return name;
}

char *
signature_of(Oid function)
{
	Oid *arguments;
	int count;

	get_func_signature(function, &arguments, &count);

	Oid element = get_element_type(arguments[0]);
	bool is_array = OidIsValid(element) && get_array_type(element) == arguments[0];

	return psprintf("%s(%s%s)",
					quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
											   get_func_name(function)),
					name_of_type(is_array ? element : arguments[0]), is_array ? "[]" : "");
}

static Oid
find_type(const char *text)
{
	List *parts = parts_before(text, '[');

	if (parts == NIL)
		return InvalidOid;

	Oid schema =
		list_length(parts) == 1 ? PG_CATALOG_NAMESPACE : get_namespace_oid(linitial(parts), true);
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(llast(parts)),
							   ObjectIdGetDatum(schema));

	return text[signature_span(text, '[')] == '[' ? get_array_type(type) : type;
}

Oid
find_by_signature(const char *signature)
{
	List *parts = signature_name_parts(signature);
	const char *arguments = signature + signature_span(signature, '(');
	size_t length = strlen(arguments);

	if (list_length(parts) != 2 || length < 2)
		return InvalidOid;

	Oid type = find_type(pnstrdup(arguments + 1, length - 2));

	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(lsecond(parts)),
						   PointerGetDatum(buildoidvector(&type, 1)),
						   ObjectIdGetDatum(get_namespace_oid(linitial(parts), true)));
}

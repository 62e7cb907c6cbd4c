/* What the three formats share when they derive a schema from a SQL type. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "serialize/schema/derive.h"
#include "serialize/utf8.h"

static bool
is_name_character(unsigned char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/* ASCII that cannot be in a name becomes an underscore, and any other character _uXXXX. */
char *
legal_name(Bytes name)
{
	bool is_unicode = try_to_utf8(&name);
	StringInfoData legal;

	initStringInfo(&legal);
	if (name.len == 0 || isdigit((unsigned char) name.data[0]))
		appendStringInfoChar(&legal, '_');
	for (int i = 0; i < name.len;)
	{
		const unsigned char *next = (const unsigned char *) name.data + i;

		if (!IS_HIGHBIT_SET(*next))
			appendStringInfoChar(&legal, is_name_character(*next) ? (char) *next : '_');
		else
			appendStringInfo(&legal, "_u%04x", is_unicode ? utf8_to_unicode(next) : *next);
		i += is_unicode ? pg_utf_mblen(next) : 1;
	}

	char *result = pstrdup(legal.data);

	pfree(legal.data);
	return result;
}

static char *
comparable(char *name, bool for_protoc)
{
	if (!for_protoc)
		return name;

	char *folded = palloc(strlen(name) + 1);
	char *next = folded;

	for (; *name != '\0'; name++)
		if (*name != '_')
			*next++ = (char) pg_ascii_tolower(*name);
	*next = '\0';
	return folded;
}

static bool
is_among(const char *name, char **names, int count)
{
	for (int i = 0; i < count; i++)
		if (names[i] != NULL && strcmp(names[i], name) == 0)
			return true;
	return false;
}

char **
field_names(const RowShape *shape, bool for_protoc)
{
	char **names = palloc0(shape->count * sizeof(char *));
	char **taken = palloc0(shape->count * sizeof(char *));

	/* Names that need no change go first, so that a changed name never displaces one of them. */
	for (int pass = 0; pass < 2; pass++)
		for (int i = 0; i < shape->count; i++)
		{
			if (names[i] != NULL)
				continue;

			char *legal = legal_name(bytes_of_string(shape->columns[i].name));
			char *name = legal;

			CHECK_FOR_INTERRUPTS();
			if (pass == 0 &&
				(strcmp(legal, shape->columns[i].name) != 0 ||
				 (for_protoc && is_among(comparable(name, true), taken, shape->count))))
				continue;
			for (int suffix = 2; is_among(comparable(name, for_protoc), taken, shape->count);
				 suffix++)
				name = psprintf("%s_%d", legal, suffix);
			names[i] = name;
			taken[i] = comparable(name, for_protoc);
		}
	return names;
}

char *
default_record_name(Bytes topic, bool is_key)
{
	StringInfoData name;
	int start = 0;

	initStringInfo(&name);
	for (int end = 0; end <= topic.len; end++)
		if (end == topic.len || topic.data[end] == '.')
		{
			appendStringInfo(&name, "%s.", legal_name((Bytes){topic.data + start, end - start}));
			start = end + 1;
		}
	return psprintf("%s%s", name.data, is_key ? "Key" : "Value");
}

char *
qualified_type_name(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, type);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);

	Form_pg_type form = (Form_pg_type) GETSTRUCT(tuple);
	char *name = psprintf(
		"%s.%s", legal_name(bytes_of_string(get_namespace_name_or_temp(form->typnamespace))),
		legal_name(bytes_of_string(NameStr(form->typname))));

	ReleaseSysCache(tuple);
	return name;
}

char *
type_origin(Oid type)
{
	return psprintf(UINT64_FORMAT "/%u/%u", GetSystemIdentifier(), MyDatabaseId, type);
}

/* A trigger on a partitioned table gets rows of the partition's type. */
static Oid
root_row_type(Oid type)
{
	Oid table = type != RECORDOID ? get_typ_typrelid(type) : InvalidOid;
	List *ancestors =
		OidIsValid(table) && get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL;

	return ancestors != NIL ? get_rel_type_id(llast_oid(ancestors)) : type;
}

/* The name that the topic gave to this very type, or else to one that was called the same. */
static const char *
remembered_name(const TopicHistory *history, const RecordName *wanted)
{
	const char *of_namesake = NULL;
	ListCell *cell;

	foreach (cell, history->record_names)
	{
		const RecordName *known = lfirst(cell);

		if (wanted->origin[0] != '\0' && strcmp(known->origin, wanted->origin) == 0)
			return known->record_name;
		if (of_namesake == NULL && strcmp(known->type_name, wanted->type_name) == 0)
			of_namesake = known->record_name;
	}
	return of_namesake != NULL ? of_namesake : wanted->type_name;
}

static bool
name_is_taken(const Derivation *derivation, const char *name)
{
	ListCell *cell;

	foreach (cell, derivation->rows)
		if (strcmp(((DerivedRow *) lfirst(cell))->name, name) == 0)
			return true;
	return false;
}

static char *
unique_name(const Derivation *derivation, const char *wanted)
{
	char *name = pstrdup(wanted);

	while (name_is_taken(derivation, name))
		name = psprintf("%s_", name);
	return name;
}

static char *
name_row_type(Derivation *derivation, Oid type)
{
	RecordName *name = palloc(sizeof(RecordName));

	/* Each session has temporary types of its own, which are not worth a row each. */
	bool is_temporary = get_rel_persistence(get_typ_typrelid(type)) == RELPERSISTENCE_TEMP;

	*name = (RecordName){is_temporary ? "" : type_origin(type), qualified_type_name(type)};

	char *chosen = unique_name(derivation, remembered_name(derivation->history, name));

	name->record_name = chosen;
	derivation->schema->record_names = lappend(derivation->schema->record_names, name);
	return chosen;
}

static DerivedRow *
new_row(Oid type, int32 typmod)
{
	DerivedRow *row = palloc(sizeof(DerivedRow));

	*row = (DerivedRow){type, typmod, row_shape_of_type(type, typmod)->serial, type};
	return row;
}

void
derive_watch(Derivation *derivation, Oid type)
{
	derivation->watched = lappend(derivation->watched, new_row(type, -1));
}

DerivedRow *
derive_row(Derivation *derivation, Oid type, int32 typmod, bool *is_new)
{
	DerivedRow *row;
	ListCell *cell;

	*is_new = false;
	if (type != RECORDOID)
		typmod = -1;
	foreach (cell, derivation->rows)
	{
		row = lfirst(cell);
		if (row->type == type && row->typmod == typmod)
			return row;
	}

	row = new_row(type, typmod);
	if (!derivation->schema->by_old_rules)
		row->named_after = root_row_type(type);
	if (row->named_after != type)
		derive_watch(derivation, row->named_after);
	row->name = type == RECORDOID ? unique_name(derivation, derivation->default_name)
								  : name_row_type(derivation, row->named_after);
	derivation->rows = lappend(derivation->rows, row);
	*is_new = true;
	return row;
}

static bool
are_unaltered(List *rows)
{
	ListCell *cell;

	foreach (cell, rows)
	{
		DerivedRow *row = lfirst(cell);

		if (row_shape_of_type(row->type, row->typmod)->serial != row->serial)
			return false;
	}
	return true;
}

bool
derivation_is_current(const Derivation *derivation)
{
	return are_unaltered(derivation->rows) && are_unaltered(derivation->watched);
}

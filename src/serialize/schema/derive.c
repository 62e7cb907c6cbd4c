/* What the three formats share when they derive a schema from a SQL type. */
#include "postgres.h"

#include "access/htup_details.h"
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
static char *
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

static bool
is_among(const char *name, char **names, int count)
{
	for (int i = 0; i < count; i++)
		if (names[i] != NULL && strcmp(names[i], name) == 0)
			return true;
	return false;
}

char **
field_names(const RowShape *shape)
{
	char **names = palloc0(shape->count * sizeof(char *));

	/* Names that need no change go first, so that a changed name never displaces one of them. */
	for (int pass = 0; pass < 2; pass++)
		for (int i = 0; i < shape->count; i++)
		{
			if (names[i] != NULL)
				continue;

			char *legal = legal_name(bytes_of_string(shape->columns[i].name));
			char *name = legal;

			if (pass == 0 && strcmp(legal, shape->columns[i].name) != 0)
				continue;
			for (int suffix = 2; is_among(name, names, shape->count); suffix++)
				name = psprintf("%s_%d", legal, suffix);
			names[i] = name;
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

static char *
row_type_name(Oid type)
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

static bool
name_is_taken(const Derivation *derivation, const char *name)
{
	ListCell *cell;

	foreach (cell, derivation->rows)
		if (strcmp(((DerivedRow *) lfirst(cell))->name, name) == 0)
			return true;
	return false;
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

	char *name = type == RECORDOID ? pstrdup(derivation->default_name) : row_type_name(type);

	while (name_is_taken(derivation, name))
		name = psprintf("%s_", name);
	row = palloc(sizeof(DerivedRow));
	*row = (DerivedRow){type, typmod, row_shape_of_type(type, typmod)->serial, name};
	derivation->rows = lappend(derivation->rows, row);
	*is_new = true;
	return row;
}

bool
derivation_is_current(const Derivation *derivation)
{
	ListCell *cell;

	foreach (cell, derivation->rows)
	{
		DerivedRow *row = lfirst(cell);

		if (row_shape_of_type(row->type, row->typmod)->serial != row->serial)
			return false;
	}
	return true;
}

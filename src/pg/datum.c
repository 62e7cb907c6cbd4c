/* Between datums and the C types that the rest of the code works with. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"

#include "pg/datum.h"

Datum
foreign_text_datum(const char *string)
{
	text *result = cstring_to_text(string);
	char *data = VARDATA(result);
	int len = (int) strlen(string);

	for (int i = 0; (i += pg_encoding_verifymbstr(GetDatabaseEncoding(), data + i, len - i)) < len;)
		data[i] = '?';
	return PointerGetDatum(result);
}

List *
strings_of_array(Datum array)
{
	Datum *elements;
	bool *nulls;
	int count;
	List *strings = NIL;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements,
					  &nulls, &count);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			strings = lappend(strings, TextDatumGetCString(elements[i]));
	return strings;
}

Datum
array_of_strings(List *strings)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach (cell, strings)
		accumArrayResult(array, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
						 CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

int
string_position(List *strings, const char *wanted)
{
	for (int i = 0; i < list_length(strings); i++)
		if (strcmp(list_nth(strings, i), wanted) == 0)
			return i;
	return -1;
}

bool
same_strings(List *a, List *b)
{
	for (int i = 0; i < list_length(a) && i < list_length(b); i++)
		if (strcmp(list_nth(a, i), list_nth(b, i)) != 0)
			return false;
	return list_length(a) == list_length(b);
}

bool
same_string(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

const char *
unqualified_name(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot != NULL ? dot + 1 : name;
}

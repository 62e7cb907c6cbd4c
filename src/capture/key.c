/* A table's unique indexes, and the keys that they enforce. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_index.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/format.h"
#include "capture/key.h"
#include "pg/catalog.h"

static Form_pg_index
index_in(const ListCell *cell)
{
	return (Form_pg_index) GETSTRUCT((HeapTuple) lfirst(cell));
}

/* This is the order in which Debezium looks for a key. */
static int
compare_indexes(const ListCell *a, const ListCell *b)
{
	const char *first = get_rel_name(index_in(a)->indexrelid);
	const char *second = get_rel_name(index_in(b)->indexrelid);

	if (index_in(a)->indisprimary != index_in(b)->indisprimary)
		return index_in(a)->indisprimary ? -1 : 1;
	return strcmp(first != NULL ? first : "", second != NULL ? second : "");
}

List *
unique_indexes(Oid table)
{
	List *rows = catalog_rows(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, table);
	List *found = NIL;
	ListCell *cell;

	foreach (cell, rows)
		if (index_in(cell)->indisprimary ||
			(index_in(cell)->indisunique && index_in(cell)->indisvalid &&
			 heap_attisnull(lfirst(cell), Anum_pg_index_indpred, NULL) &&
			 heap_attisnull(lfirst(cell), Anum_pg_index_indexprs, NULL)))
			found = lappend(found, lfirst(cell));
	list_sort(found, compare_indexes);
	return found;
}

List *
table_key(Relation relation, const Format *format)
{
	TupleDesc desc = RelationGetDescr(relation);
	List *indexes = unique_indexes(RelationGetRelid(relation));
	ListCell *cell;

	foreach (cell, indexes)
	{
		Form_pg_index index = index_in(cell);
		List *names = NIL;

		for (int i = 0; i < index->indnkeyatts; i++)
			if (format->key_may_hold_nulls ||
				column_has_no_nulls(desc, index->indkey.values[i] - 1))
				names =
					lappend(names, get_attname(index->indrelid, index->indkey.values[i], false));
		if (list_length(names) == index->indnkeyatts)
			return names;
	}
	return NIL;
}

KeyStrength
key_strength(const Definition *definition)
{
	List *indexes = unique_indexes(definition->table);
	KeyStrength strength = KEY_NOT_UNIQUE;
	ListCell *cell;

	foreach (cell, indexes)
	{
		Form_pg_index index = index_in(cell);
		KeyStrength given = index->indisvalid ? KEY_UNIQUE_NOT_NULL : KEY_NOT_UNIQUE;

		for (int i = 0; i < index->indnkeyatts; i++)
		{
			HeapTuple tuple = SearchSysCacheCopyAttNum(index->indrelid, index->indkey.values[i]);
			Form_pg_attribute column = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;

			if (column == NULL ||
				string_position(definition->key_columns, NameStr(column->attname)) < 0)
				given = KEY_NOT_UNIQUE;
			else if (!column->attnotnull)
				given = Min(given, KEY_UNIQUE);
		}
		strength = Max(strength, given);
	}
	return strength;
}

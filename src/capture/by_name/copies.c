/*
 * Keeping what a capture hides out of the topics of its table's copies.
 *
 * A migration fills orders_new or orders_backup with the rows of orders.  The schema's capture
 * takes that table too, and no mask for orders names it.  Tools spell such a table out as often as
 * they use LIKE, so a copy is known by its columns: it has all of the original's, or no others.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/by_name/copies.h"

/* From the catalog, since a lock on another table could make this DDL wait. */
static List *
column_names_of(Oid table)
{
	List *names = NIL;
	char *name;

	for (AttrNumber number = 1; (name = get_attname(table, number, true)); number++)
		if (get_attnum(table, name) != InvalidAttrNumber)
			names = lappend(names, name);
	return names;
}

static bool
contains_all(List *names, List *wanted)
{
	ListCell *cell;

	foreach (cell, wanted)
		if (string_position(names, lfirst(cell)) < 0)
			return false;
	return true;
}

static bool
hides(const Definition *definition, const char *column)
{
	return string_position(definition->key_columns, column) < 0 &&
		   (!definition_publishes(definition, column) ||
			string_position(definition->masked_columns, column) >= 0);
}

/* Those of the table's columns that are hidden in a table of its schema which it is a copy of. */
static List *
hidden_in_originals(Oid table)
{
	List *columns = column_names_of(table);
	List *definitions = all_definitions();
	List *hidden = NIL;
	ListCell *each;
	ListCell *cell;

	foreach (each, definitions)
	{
		const Definition *other = lfirst(each);

		if ((other->columns == NIL && other->exclude_columns == NIL &&
			 other->masked_columns == NIL) ||
			get_rel_namespace(other->table) != get_rel_namespace(table))
			continue;

		List *original = column_names_of(other->table);

		if (!contains_all(columns, original) && !contains_all(original, columns))
			continue;
		foreach (cell, original)
			if (hides(other, lfirst(cell)) && string_position(columns, lfirst(cell)) >= 0 &&
				string_position(hidden, lfirst(cell)) < 0)
				hidden = lappend(hidden, lfirst(cell));
	}
	return hidden;
}

void
hide_copied_columns(Oid table, CaptureArguments *arguments)
{
	List *hidden = hidden_in_originals(table);
	ListCell *cell;

	if (hidden == NIL)
		return;

	Relation relation = relation_open(table, NoLock);
	const Definition *plain = definition_build(relation, arguments, NULL);

	foreach (cell, hidden)
	{
		const char *name = lfirst(cell);

		/* The schema's own options may cover the copy too. */
		if (hides(plain, name) || !is_stored_column(TupleDescAttr(RelationGetDescr(relation),
																  get_attnum(table, name) - 1)))
			continue;
		arguments->exclude_columns =
			(Names){true, lappend(arguments->exclude_columns.list, lfirst(cell))};
		ereport(NOTICE,
				errmsg("column \"%s\" of table %s is not published", name, table_sql_name(table)),
				errdetail("The table looks like a copy of one whose capture hides that column."),
				errhint("To publish it, SELECT kproducer.alter_capture(%s, exclude_columns => "
						"'{}').",
						table_literal(table)));
	}
	relation_close(relation, NoLock);
}

/*
 * What a capture's messages depend on in the catalogs.
 *
 * Each column that is published, or that the key or the condition uses, is described by facts: its
 * name, and how its type writes values, down through domains, arrays, ranges, composites and the
 * labels of enums.  A new fact, such as a new label, changes no stored value.  A fact that no
 * longer holds does, unless we know better, so no list of harmful commands is needed.
 *
 * Facts hold OIDs and column numbers, so they are not dumped.  They are recorded anew on restore.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "capture/format.h"
#include "capture/rows.h"
#include "capture/state/dependencies.h"
#include "pg/catalog.h"
#include "pg/rows.h"

#define DEPENDENCIES "capture_dependencies"

/* A fact is a column's number, a space, one of these letters, and the details. */
#define FACT_NAME 'n'
#define FACT_VALUE 'v'
#define FACT_KEY_TYPE 'k'

/* The columns of kproducer.capture_dependencies. */
enum
{
	TABLE,
	COLUMN_COUNT,
	KEY_STRENGTH,
	FACTS,
	NAMES_OBJECTS
};

/* NULL for a dropped column. */
static Form_pg_attribute
column_row(Oid relation, int number)
{
	HeapTuple tuple = SearchSysCacheCopyAttNum(relation, (int16) number);

	return tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;
}

static int
column_count(Oid relation)
{
	Form_pg_class form = class_row(relation);

	return form != NULL ? form->relnatts : 0;
}

static List *add_type_facts(List *facts, const char *path, Oid oid, int32 typmod);

static List *
add_label_facts(List *facts, const char *path, Oid type)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < rows->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&rows->members[i]->tuple);

		facts = lappend(facts, psprintf("%s %u=%s", path, label->oid, NameStr(label->enumlabel)));
	}
	ReleaseSysCacheList(rows);
	return facts;
}

static List *
add_field_facts(List *facts, const char *path, Oid relation)
{
	int count = column_count(relation);

	facts = lappend(facts, psprintf("%s %d fields", path, count));
	for (int number = 1; number <= count; number++)
	{
		Form_pg_attribute field = column_row(relation, number);

		if (field != NULL)
			facts =
				add_type_facts(facts, psprintf("%s %d=%s", path, number, NameStr(field->attname)),
							   field->atttypid, field->atttypmod);
	}
	return facts;
}

/* Types that write equal values alike, such as integer and bigint, have the same facts. */
static List *
add_type_facts(List *facts, const char *path, Oid oid, int32 typmod)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(oid));
	Form_pg_type type = tuple != NULL ? (Form_pg_type) GETSTRUCT(tuple) : NULL;

	check_stack_depth();
	if (type == NULL)
		return facts;
	if (type->typtype == TYPTYPE_DOMAIN)
		return add_type_facts(facts, path, type->typbasetype, type->typtypmod);
	if (IsTrueArrayType(type))
		return add_type_facts(facts, psprintf("%s array", path), type->typelem, typmod);
	if (type->typtype == TYPTYPE_RANGE)
		return add_type_facts(facts, psprintf("%s range", path), get_range_subtype(oid), -1);
	if (type->typtype == TYPTYPE_MULTIRANGE)
		return add_type_facts(facts, psprintf("%s multi", path), get_multirange_range(oid), -1);
	if (type->typtype == TYPTYPE_ENUM)
		return add_label_facts(facts, path, oid);
	if (type->typtype == TYPTYPE_COMPOSITE)
		return add_field_facts(facts, path, type->typrelid);
	if (oid == INT2OID || oid == INT4OID || oid == INT8OID)
		return lappend(facts, psprintf("%s integer", path));
	if (oid == TEXTOID || oid == VARCHAROID)
		return lappend(facts, psprintf("%s text", path));

	/* Of a numeric's precision and scale, only the scale shows in its values. */
	if (oid == NUMERICOID && typmod >= VARHDRSZ)
		typmod = (typmod - VARHDRSZ) & 0xffff;
	return lappend(facts, psprintf("%s %u(%d)", path, oid, typmod));
}

static List *
add_column_facts(List *facts, const Definition *definition, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);
	bool published = definition_publishes(definition, name);
	bool needed = string_position(definition->needed_columns, name) >= 0;
	bool in_key = string_position(definition->key_columns, name) >= 0;
	char *path = psprintf("%d %c", column->attnum, FACT_VALUE);

	if (published)
		facts = lappend(facts, psprintf("%d %c%s", column->attnum, FACT_NAME, name));
	/* By name, because pg_upgrade keeps no collation's OID. */
	if (needed && definition->condition != NULL && OidIsValid(column->attcollation))
		facts = lappend(
			facts, psprintf("%s collation %s", path, get_collation_name(column->attcollation)));
	if (in_key)
		facts = lappend(facts, psprintf("%d %c%u(%d)", column->attnum, FACT_KEY_TYPE,
										column->atttypid, column->atttypmod));
	return published || needed ? add_type_facts(facts, path, column->atttypid, column->atttypmod)
							   : facts;
}

static int
compare_facts(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

Dependencies
dependencies_now(const Definition *definition)
{
	Dependencies now = {column_count(definition->table), key_strength(definition)};

	/* An event stays what it was when it was sent, whatever becomes of its row. */
	for (int number = 1; number <= now.column_count && !definition->format->is_log; number++)
	{
		Form_pg_attribute column = column_row(definition->table, number);

		if (column != NULL && is_stored_column(column))
			now.facts = add_column_facts(now.facts, definition, column);
	}
	list_sort(now.facts, compare_facts);
	return now;
}

bool
dependencies_load(Oid table, Dependencies *recorded)
{
	RowScan scan;

	if (!faults_are_tracked() || !rows_fetch(&scan, DEPENDENCIES, ObjectIdGetDatum(table)))
		return false;
	*recorded =
		(Dependencies){DatumGetInt32(scan.row.values[COLUMN_COUNT]),
					   DatumGetInt32(scan.row.values[KEY_STRENGTH]), row_strings(&scan.row, FACTS)};
	return true;
}

void
dependencies_store(const Definition *definition, const Dependencies *dependencies)
{
	/* A condition is stored with every name qualified, but for those in pg_catalog. */
	bool names_objects =
		definition->condition != NULL && strchr(definition->condition, '.') != NULL;
	Row row = {{ObjectIdGetDatum(definition->table), Int32GetDatum(dependencies->column_count),
				Int32GetDatum(dependencies->key_strength)}};

	row_set(&row, NAMES_OBJECTS, BoolGetDatum(names_objects));
	row_set_strings(&row, FACTS, dependencies->facts);
	if (faults_are_tracked())
		rows_replace(DEPENDENCIES, row.values[TABLE], &row);
}

void
dependencies_forget(Oid table)
{
	if (faults_are_tracked())
		rows_replace(DEPENDENCIES, ObjectIdGetDatum(table), NULL);
}

List *
definitions_with_user_conditions(void)
{
	List *definitions = NIL;
	RowScan scan;

	if (!faults_are_tracked())
		return NIL;
	rows_begin(&scan, rows_open(DEPENDENCIES, AccessShareLock), "names_objects",
			   ForwardScanDirection, SnapshotSelf, EQ(NAMES_OBJECTS, BoolGetDatum(true)));
	while (rows_next(&scan))
	{
		Definition *definition = definition_load(DatumGetObjectId(scan.row.values[TABLE]));

		if (definition != NULL && definition->condition != NULL &&
			class_row(definition->table) != NULL)
			definitions = lappend(definitions, definition);
	}
	rows_end(&scan);
	table_close(scan.table, AccessShareLock);
	return definitions;
}

bool
same_dependencies(const Dependencies *a, const Dependencies *b)
{
	return a->column_count == b->column_count && a->key_strength == b->key_strength &&
		   same_strings(a->facts, b->facts);
}

static List *
add_fault(List *faults, FaultKind kind, const char *column, const char *how)
{
	Fault *fault = palloc(sizeof(Fault));

	*fault = (Fault){kind, psprintf("Column \"%s\" %s.", column, how)};
	return lappend(faults, fault);
}

List *
add_value_faults(List *faults, const Definition *definition, const char *column, const char *how)
{
	/* Keys may have changed, or rows left the condition. */
	bool needed = string_position(definition->needed_columns, column) >= 0;

	if (needed)
		faults = add_fault(faults, FAULT_STALE_KEYS, column, how);
	if (needed || definition_publishes(definition, column))
		faults = add_fault(faults, FAULT_UNSENT_ROWS, column, how);
	return faults;
}

static List *
add_faults_of_lost_fact(List *faults, const Definition *definition, const char *fact,
						bool *key_retyped)
{
	char *rest;
	Form_pg_attribute column = column_row(definition->table, (int) strtol(fact, &rest, 10));

	if (rest[1] == FACT_NAME)
		return add_fault(faults, FAULT_UNSENT_ROWS, rest + 2,
						 column != NULL ? "was renamed" : "was dropped");
	if (rest[1] == FACT_VALUE && column != NULL)
		return add_value_faults(faults, definition, NameStr(column->attname), VALUES_CHANGED);
	*key_retyped |= rest[1] == FACT_KEY_TYPE;
	return faults;
}

/* A default that has since been dropped still shows as the missing value of the leaves' rows. */
static bool
was_filled_when_added(Form_pg_attribute column)
{
	List *leaves = leaves_of(column->attrelid, NoLock);
	ListCell *cell;

	foreach (cell, leaves)
	{
		Form_pg_attribute in_leaf =
			column_row(lfirst_oid(cell), get_attnum(lfirst_oid(cell), NameStr(column->attname)));

		if (in_leaf != NULL && in_leaf->atthasmissing)
			return true;
	}
	return column->atthasdef || column->attidentity != '\0' ||
		   get_typdefault(column->atttypid) != NULL;
}

List *
column_faults(const Definition *definition, const Dependencies *recorded, const Dependencies *now,
			  bool *key_retyped)
{
	List *faults = NIL;
	int next = 0;
	ListCell *cell;

	*key_retyped = false;
	foreach (cell, recorded->facts)
	{
		while (next < list_length(now->facts) &&
			   strcmp(list_nth(now->facts, next), lfirst(cell)) < 0)
			next++;
		if (next == list_length(now->facts) ||
			strcmp(list_nth(now->facts, next), lfirst(cell)) != 0)
			faults = add_faults_of_lost_fact(faults, definition, lfirst(cell), key_retyped);
	}
	for (int number = recorded->column_count + 1;
		 number <= now->column_count && !definition->format->is_log; number++)
	{
		Form_pg_attribute column = column_row(definition->table, number);

		if (column != NULL && is_stored_column(column) &&
			definition_publishes(definition, NameStr(column->attname)) &&
			was_filled_when_added(column))
			faults = add_fault(faults, FAULT_UNSENT_ROWS, NameStr(column->attname),
							   "was added with a value for each row");
	}
	return faults;
}

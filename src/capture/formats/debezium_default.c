/*
 * The default that Debezium puts in a column's schema.  It does not evaluate the default's
 * expression but reads its text, and since a key's schema is part of the key, we read it the same
 * way.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "capture/connector.h"
#include "capture/formats/debezium_types.h"
#include "pg/catalog.h"
#include "pg/owner.h"

#define COMPUTED "\\(?[a-z0-9_.]+\\(.*\\).*, current_(timestamp|time|date), localtime(stamp)?"

/* What stands for a default that a function computes.  NULL if this type's defaults are left out.
 */
static const char *
text_for_computed(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case VARBITOID:
		case INTERVALOID:
			return "0";
		case BITOID:
			return "00";
		case NUMERICOID:
		case FLOAT4OID:
		case FLOAT8OID:
			return "0.0";
		case BPCHAROID:
		case VARCHAROID:
		case TEXTOID:
		case XMLOID:
			return "";
		case JSONOID:
		case JSONBOID:
			return "{}";
		case UUIDOID:
			return "00000000-0000-0000-0000-000000000000";
		case TIMEOID:
			return "00:00";
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return "1970-01-01 00:00+00";
		default:
			return NULL;
	}
}

/* The first string literal in the text, or else the whole text. */
static const char *
literal_in(const char *expression)
{
	const char *c = strchr(expression, '\'');
	StringInfo literal = makeStringInfo();

	if (c == NULL)
		return strncmp(expression, "NULL::", strlen("NULL::")) == 0 ? NULL : expression;
	for (c++; *c != '\0' && (*c != '\'' || *++c == '\''); c++)
		appendStringInfoChar(literal, *c);
	return literal->data;
}

typedef struct Reading
{
	Form_pg_attribute column;
	const DebeziumType *type;
	const char *json;
} Reading;

static const char *
default_as_text(Form_pg_attribute column)
{
	List *rows = catalog_rows(AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid,
							  column->attrelid);
	Relation catalog = table_open(AttrDefaultRelationId, AccessShareLock);
	const char *tree = NULL;
	bool isnull;
	ListCell *cell;

	foreach (cell, rows)
		if (((Form_pg_attrdef) GETSTRUCT((HeapTuple) lfirst(cell)))->adnum == column->attnum)
			tree = TextDatumGetCString(heap_getattr((HeapTuple) lfirst(cell), Anum_pg_attrdef_adbin,
													RelationGetDescr(catalog), &isnull));
	table_close(catalog, AccessShareLock);
	return tree != NULL ? deparse_expression(stringToNode(tree), NIL, false, false) : "NULL::";
}

static void
read_default(void *argument)
{
	Reading *reading = argument;
	Oid type = reading->column->atttypid;
	const char *expression = default_as_text(reading->column);
	const char *text =
		matches_any(COMPUTED, expression) ? text_for_computed(type) : literal_in(expression);
	StringInfo json = makeStringInfo();
	Oid input;
	Oid parameter;

	if (text == NULL || (type_is_enum(type) && *expression != '\''))
		return;
	if (type == BOOLOID)
		text = pg_strcasecmp(text, "true") == 0 ? "true" : "false";
	getTypeInputInfo(type, &input, &parameter);

	Datum value = OidInputFunctionCall(input, pstrdup(text), parameter,
									   type == NUMERICOID ? reading->column->atttypmod : -1);

	if (write_debezium_value(json, reading->type, value))
		reading->json = pnstrdup(json->data, json->len);
}

const char *
debezium_default(Form_pg_attribute column, const DebeziumType *type)
{
	Reading reading = {column, type};
	Oid oid = column->atttypid;

	/* A text that is no value of the type, such as "(1 + 2)", gives no default. */
	if (column->atthasdef && column->attgenerated == '\0' &&
		type->encoding != AS_VARIABLE_DECIMAL &&
		(text_for_computed(oid) != NULL || type_is_enum(oid)))
		try_as_role(table_owner(column->attrelid), read_default, &reading);
	return reading.json;
}

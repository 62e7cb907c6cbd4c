/* The options by which Debezium selects tables, columns, operations and topics. */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/connector.h"
#include "capture/format.h"
#include "capture/formats/router_options.h"
#include "capture/masks.h"

/* A comma inside brackets of any kind belongs to the expression. */
List *
split_patterns(const char *patterns)
{
	char *copy = pstrdup(patterns);
	int depth = 0;

	for (char *c = copy; *c != '\0'; c++)
	{
		if (*c == '\\' && c[1] != '\0')
			c++;
		else if (*c == ',' && depth <= 0)
			*c = '\1';
		else
			depth += (strchr("([{", *c) != NULL) - (strchr(")]}", *c) != NULL);
	}
	return split_trimmed(copy, '\1');
}

bool
matches_any(const char *patterns, const char *name)
{
	List *items = split_patterns(patterns);
	bool found = false;
	ListCell *cell;

	/* It tries them all, so that one call shows whether all are valid. */
	foreach (cell, items)
		found |= DatumGetBool(DirectFunctionCall2Coll(
			texticregexeq, C_COLLATION_OID, CStringGetTextDatum(name),
			CStringGetTextDatum(psprintf("^(?:%s)$", (char *) lfirst(cell)))));
	return found;
}

bool
matches_column(const Definition *definition, const char *patterns, const char *column)
{
	return matches_any(patterns, column) ||
		   matches_any(patterns, psprintf("%s.%s", plain_table_name(definition->table), column)) ||
		   (definition->first_name != NULL &&
			matches_any(patterns, psprintf("%s.%s", definition->first_name, column)));
}

static bool
lists_allow(const Definition *definition, const char *kind, const char *name)
{
	const char *included = option_text(definition, psprintf("%s.include.list", kind));
	const char *excluded = option_text(definition, psprintf("%s.exclude.list", kind));

	return (included == NULL || *included == '\0' || matches_any(included, name)) &&
		   (excluded == NULL || !matches_any(excluded, name));
}

bool
options_include_table(Jsonb *options, Oid table)
{
	Definition holder = {.format = &row_format, .options = options};

	return lists_allow(&holder, "schema", get_namespace_name(get_rel_namespace(table))) &&
		   lists_allow(&holder, "table", plain_table_name(table));
}

List *
operations_of_options(const Definition *definition)
{
	static const char *const letters[] = {
		[OP_INSERT] = "c", [OP_UPDATE] = "u", [OP_DELETE] = "d", [OP_TRUNCATE] = "t"};
	const char *given = option_text(definition, OPTION_SKIPPED);
	List *names = NIL;

	if (!matches_any("(\\s*([cudt]|none)\\s*(,|$))*", given))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", OPTION_SKIPPED, given),
				errhint("It is none, or a list of c, u, d and t."));
	for (Operation op = OP_INSERT; op < OP_BACKFILL; op++)
		if (!matches_any(given, letters[op]))
			names = lappend(names, pstrdup(operation_names[op]));
	return names;
}

/* From "table:a,b;other:c", the patterns table.a, table.b and other.c. */
static List *
key_patterns(const Definition *definition)
{
	const char *given = option_text(definition, OPTION_KEY_COLUMNS);
	List *tables = given != NULL ? split_trimmed(given, ';') : NIL;
	List *patterns = NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		char *table = lfirst(cell);
		char *colon = strrchr(table, ':');
		List *columns = colon != NULL ? split_trimmed(colon + 1, ',') : NIL;

		if (colon == NULL && *table != '\0')
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", OPTION_KEY_COLUMNS, table),
				errhint(
					"Each item is schema.table:column,column, and items are separated by \";\"."));
		for (int i = 0; i < list_length(columns); i++)
			patterns = lappend(
				patterns,
				psprintf("%s.%s",
						 (char *) linitial(split_trimmed(pnstrdup(table, colon - table), '\1')),
						 (char *) list_nth(columns, i)));
	}
	return patterns;
}

List *
key_of_options(const Definition *definition, Relation relation)
{
	List *patterns = key_patterns(definition);
	List *key = NIL;
	ListCell *cell;

	foreach (cell, patterns)
		for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		{
			Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
			char *name = pstrdup(NameStr(column->attname));

			if (is_stored_column(column) && string_position(key, name) < 0 &&
				matches_any(lfirst(cell),
							psprintf("%s.%s", plain_table_name(definition->table), name)))
				key = lappend(key, name);
		}
	return key;
}

static char *
routed(const Definition *definition, char *topic)
{
	const char *regex = option_text(definition, "topic.regex");

	if (regex == NULL)
		return topic;

	Routing routing = java_routing(regex, option_text(definition, "topic.replacement"));
	Bytes result = route_to_topic(&routing, bytes_of_string(topic));

	return pnstrdup(result.data, result.len);
}

char *
with_topic_prefix(const Definition *definition, const char *table, bool adjust)
{
	const char *prefix = option_text(definition, "topic.prefix");
	const char *name = prefix != NULL ? psprintf("%s.%s", prefix, table) : table;
	StringInfo topic = makeStringInfo();

	for (const char *c = name; *c != '\0'; c += adjust ? pg_mblen(c) : 1)
		appendStringInfoChar(topic, !adjust ||
											(!IS_HIGHBIT_SET(*c) && isalnum((unsigned char) *c)) ||
											strchr("._-", *c)
										? *c
										: '_');
	return topic->data;
}

char *
topic_of_options(const Definition *definition, bool adjust)
{
	return routed(definition, with_topic_prefix(definition, plain_table_name(definition->table),
												adjust || definition->format == &debezium_format));
}

static void
show_option(void *name)
{
	errcontext("option \"%s\"", without_salt(name));
}

void
check_connector_options(const Definition *definition)
{
	List *properties = properties_of(definition->options);
	List *keys = key_patterns(definition);
	ListCell *cell;

	foreach (cell, properties)
	{
		const Property *property = lfirst(cell);
		ErrorContextCallback context = {error_context_stack, show_option, pstrdup(property->name)};

		error_context_stack = &context;
		if (is_mask_option(property->name) || pg_str_endswith(property->name, "clude.list"))
			matches_any(property->value, "");
		error_context_stack = context.previous;
	}
	foreach (cell, keys)
		matches_any(lfirst(cell), "");
	operations_of_options(definition);
	routed(definition, "");
}

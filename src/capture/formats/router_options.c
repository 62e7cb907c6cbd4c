/* The properties of Debezium's outbox event router. */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "capture/formats/debezium_types.h"
#include "capture/formats/router_options.h"
#include "capture/table.h"

#define PLACEMENT_OPTION "table.fields.additional.placement"

/* The first five name the columns of PART_ID to PART_TIMESTAMP. */
const Option router_options[] = {
	{"table.field.event.id", "id"},
	{"table.field.event.key", "aggregateid"},
	{"table.field.event.payload", "payload"},
	{"route.by.field", "aggregatetype"},
	{"table.field.event.timestamp"},
	{PLACEMENT_OPTION, ""},
	{"route.topic.regex", "(?<routedByValue>.*)"},
	{"route.topic.replacement", "outbox.event.${routedByValue}"},
	{"route.tombstone.on.empty.payload", "false", BOOLEAN_CHOICES},
	{"table.expand.json.payload", "false", BOOLEAN_CHOICES},
	DEBEZIUM_TYPE_OPTIONS,
	{NULL},
};

static const char *const part_names[] = {
	[PART_HEADER] = "header", [PART_ENVELOPE] = "envelope", [PART_PARTITION] = "partition"};

static List *
add_placement(List *placements, Part part, const char *column, const char *alias)
{
	EventField *placement = palloc(sizeof(EventField));

	*placement = (EventField){part, column, alias};
	return lappend(placements, placement);
}

static List *
add_additional_field(List *placements, const char *text)
{
	List *words = split_trimmed(text, ':');

	if (list_length(words) == 2 || list_length(words) == 3)
		for (Part part = PART_HEADER; part <= PART_PARTITION; part++)
			if (pg_strcasecmp(lsecond(words), part_names[part]) == 0)
				return add_placement(placements, part, linitial(words),
									 list_length(words) == 3 ? lthird(words) : linitial(words));
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", PLACEMENT_OPTION, text),
			errhint("Each item is column:header, column:envelope or column:partition, and may end "
					"in :alias."));
}

List *
router_placements(const Definition *definition)
{
	List *additional = split_trimmed(option_text(definition, PLACEMENT_OPTION), ',');
	List *placements = NIL;
	ListCell *cell;

	for (Part part = PART_ID; part <= PART_TIMESTAMP; part++)
	{
		const char *column = option_text(definition, router_options[part].name);

		if (column != NULL && (part != PART_ROUTE || definition->topic == NULL))
			placements =
				add_placement(placements, part, column, part == PART_ID ? "id" : "payload");
	}
	foreach (cell, additional)
		if (*(char *) lfirst(cell) != '\0')
			placements = add_additional_field(placements, lfirst(cell));
	return placements;
}

/* Java's regular expressions can name a group and PostgreSQL's cannot. */
static char *
without_group_names(const char *java, List **names)
{
	StringInfo pattern = makeStringInfo();
	bool in_brackets = false;

	for (const char *c = java; *c != '\0'; c++)
	{
		appendStringInfoChar(pattern, *c);
		if (*c == '\\' && c[1] != '\0')
			appendStringInfoChar(pattern, *++c);
		else if (*c == '[' || *c == ']')
			in_brackets = *c == '[';
		else if (*c != '(' || in_brackets)
			continue;
		else if (c[1] != '?')
			*names = lappend(*names, "");
		else if (c[2] == '<' && isalpha((unsigned char) c[3]) && strchr(c, '>') != NULL)
		{
			*names = lappend(*names, pnstrdup(c + 3, strcspn(c + 3, ">")));
			c = strchr(c, '>');
		}
	}
	return pattern->data;
}

static char *
with_numbered_groups(const char *java, List *names)
{
	StringInfo replacement = makeStringInfo();

	for (const char *c = java; *c != '\0'; c++)
	{
		int group = -1;

		if (*c != '$')
		{
			appendStringInfoChar(replacement, *c);
			continue;
		}
		if (c[1] == '{' && strchr(c, '}') != NULL)
		{
			group = string_position(names, pnstrdup(c + 2, strcspn(c + 2, "}")));
			c = strchr(c, '}');
		}
		else if (c[1] >= '1' && c[1] <= '9')
			group = *++c - '1';
		if (group < 0 || group >= Min(list_length(names), 9))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("route.topic.replacement \"%s\" names a group that route.topic.regex "
						   "does not have",
						   java));
		appendStringInfo(replacement, "\\%d", group + 1);
	}
	return replacement->data;
}

Routing
java_routing(const char *regex, const char *java_replacement)
{
	List *names = NIL;
	char *pattern = without_group_names(regex, &names);
	char *replacement = with_numbered_groups(java_replacement, names);
	size_t plain = strcspn(replacement, "\\");

	if (strcmp(pattern, "(.*)") == 0 && strcmp(replacement + plain, "\\1") == 0)
		return (Routing){pnstrdup(replacement, plain)};
	return (Routing){NULL, cstring_to_text(psprintf("^(?:%s)$", pattern)),
					 cstring_to_text(replacement)};
}

Routing
router_routing(const Definition *definition)
{
	return java_routing(option_text(definition, "route.topic.regex"),
						option_text(definition, "route.topic.replacement"));
}

Bytes
route_to_topic(const Routing *routing, Bytes route)
{
	if (routing->prefix != NULL)
		return bytes_of_string(psprintf("%s%.*s", routing->prefix, route.len, route.data));
	return bytes_of_varlena(DirectFunctionCall3Coll(
		textregexreplace_noopt, C_COLLATION_OID,
		PointerGetDatum(cstring_to_text_with_len(route.data, route.len)),
		PointerGetDatum(routing->pattern), PointerGetDatum(routing->replacement)));
}

static void
check_placement(const Definition *definition, const EventField *placement, Relation relation)
{
	RowShape *shape =
		shape_of_names(RelationGetDescr(relation), list_make1(pstrdup(placement->column)));
	const char *option =
		placement->part <= PART_TIMESTAMP ? router_options[placement->part].name : PLACEMENT_OPTION;

	if (shape->count == 0 || !definition_publishes(definition, placement->column))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("format outbox needs column \"%s\" of table %s", placement->column,
					   table_sql_name(definition->table)),
				errhint("Name another column in the option %s.", option));
	if (!type_can_play(shape->columns[0].type, placement->part))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" has the wrong type for the option %s", placement->column, option),
			errhint("A partition is an integer, and a timestamp is a timestamp."));
}

bool
type_can_play(const SqlType *type, Part part)
{
	if (part == PART_PARTITION)
		return type->kind == KIND_INT4;
	return part != PART_TIMESTAMP || type->kind == KIND_TIMESTAMP || type->kind == KIND_TIMESTAMPTZ;
}

void
router_define(Definition *definition, Relation relation)
{
	List *placements = router_placements(definition);
	Routing routing = router_routing(definition);
	ListCell *cell;

	/* Run the regular expression once, so that a bad one fails here and not in an INSERT. */
	route_to_topic(&routing, bytes_of_string(""));
	foreach (cell, placements)
	{
		check_placement(definition, lfirst(cell), relation);
		definition_need_column(definition, ((EventField *) lfirst(cell))->column);
	}
}

void
router_rename_column(Definition *definition, const char *from, const char *to)
{
	List *placements = router_placements(definition);
	StringInfo additional = makeStringInfo();
	ListCell *cell;

	foreach (cell, placements)
	{
		EventField *placement = lfirst(cell);
		bool renamed = strcmp(placement->column, from) == 0;

		if (placement->part > PART_TIMESTAMP)
			appendStringInfo(additional, "%s%s:%s:%s", additional->len > 0 ? "," : "",
							 renamed ? to : placement->column, part_names[placement->part],
							 placement->alias);
		else if (renamed)
			option_set(definition, router_options[placement->part].name, to);
	}
	if (additional->len > 0)
		option_set(definition, PLACEMENT_OPTION, additional->data);
}

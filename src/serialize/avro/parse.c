/* An Avro schema's text into the tree that values are encoded by. */
#include "postgres.h"

#include "miscadmin.h"

#include "serialize/avro/avro.h"
#include "serialize/json_text.h"

#define MAX_DECIMAL_PRECISION 10000 /* also bounds the size of a fixed decimal */

typedef struct Parser
{
	AvroOptions options;
	List *named_types;
	Failure *failure;
} Parser;

static const char *const kind_names[] = {"null",   "boolean", "int",	"long",	  "float",
										 "double", "bytes",	  "string", "record", "enum",
										 "fixed",  "array",	  "map",	"union"};

static const struct
{
	const char *name;
	AvroKind kind;
	AvroLogical logical;
	int64 nanos_per_unit;
} logical_types[] = {
	{"decimal", AVRO_BYTES, LOGICAL_DECIMAL},
	{"decimal", AVRO_FIXED, LOGICAL_DECIMAL},
	{"uuid", AVRO_STRING, LOGICAL_UUID},
	{"uuid", AVRO_FIXED, LOGICAL_UUID},
	{"date", AVRO_INT, LOGICAL_DATE},
	{"time-millis", AVRO_INT, LOGICAL_TIME, 1000000},
	{"time-micros", AVRO_LONG, LOGICAL_TIME, 1000},
	{"timestamp-millis", AVRO_LONG, LOGICAL_TIMESTAMP, 1000000},
	{"timestamp-micros", AVRO_LONG, LOGICAL_TIMESTAMP, 1000},
	{"timestamp-nanos", AVRO_LONG, LOGICAL_TIMESTAMP, 1},
	{"local-timestamp-millis", AVRO_LONG, LOGICAL_TIMESTAMP, 1000000},
	{"local-timestamp-micros", AVRO_LONG, LOGICAL_TIMESTAMP, 1000},
	{"local-timestamp-nanos", AVRO_LONG, LOGICAL_TIMESTAMP, 1},
};

static AvroType *parse_type(Parser *parser, const JsonbValue *json, const char *namespace);

const char *
avro_type_name(const AvroType *type)
{
	StringInfoData branches;

	if (type->kind != AVRO_UNION)
		return type->name != NULL ? type->name : kind_names[type->kind];
	initStringInfo(&branches);
	for (int i = 0; i < type->count; i++)
		appendStringInfo(&branches, "%s%s", i > 0 ? ", " : "",
						 avro_type_name(type->members[i].type));
	return psprintf("[%s]", branches.data);
}

static AvroType *
refuse(Parser *parser, const char *problem)
{
	fail(parser->failure, ERRCODE_INVALID_PARAMETER_VALUE, "the Avro schema %s", problem);
	return NULL;
}

static AvroType *
new_type(AvroKind kind)
{
	AvroType *type = palloc0(sizeof(AvroType));

	type->kind = kind;
	return type;
}

static const char *
full_name(const char *name, const char *namespace)
{
	if (strchr(name, '.') != NULL || namespace[0] == '\0')
		return name;
	return psprintf("%s.%s", namespace, name);
}

static AvroType *
find_named(const Parser *parser, const char *name)
{
	ListCell *cell;

	foreach (cell, parser->named_types)
		if (strcmp(((AvroType *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static AvroType *
parse_reference(Parser *parser, const char *name, const char *namespace)
{
	for (AvroKind kind = AVRO_NULL; kind <= AVRO_STRING; kind++)
		if (strcmp(name, kind_names[kind]) == 0)
		{
			AvroType *primitive = new_type(kind);

			primitive->takes_any_json = parser->options.values_are_of_sql;
			return primitive;
		}

	AvroType *named = find_named(parser, full_name(name, namespace));

	if (named == NULL)
		named = find_named(parser, name);
	if (named == NULL && parser->options.only_check)
	{
		named = new_type(AVRO_RECORD);
		named->name = full_name(name, namespace);
	}
	return named != NULL ? named : refuse(parser, psprintf("has an unknown type \"%s\"", name));
}

static bool
parse_member(Parser *parser, AvroType *owner, AvroMember *member, const JsonbValue *json,
			 const char *namespace)
{
	if (owner->kind == AVRO_UNION)
	{
		member->type = parse_type(parser, json, namespace);
		if (member->type != NULL && member->type->kind == AVRO_UNION)
			member->type = refuse(parser, "has a union directly inside a union");
		owner->named_branches += member->type != NULL && member->type->name != NULL;
		return member->type != NULL;
	}
	if (owner->kind == AVRO_RECORD)
		member->name = json_string_member(json, "name");
	else if (json->type == jbvString)
		member->name = pnstrdup(json->val.string.val, json->val.string.len);

	const char *problem = member->name == NULL ? "has a member with no name" : NULL;

	for (AvroMember *earlier = owner->members; problem == NULL && earlier < member; earlier++)
		if (strcmp(earlier->name, member->name) == 0)
			problem = psprintf("has \"%s\" twice", member->name);
	if (problem != NULL)
		return refuse(parser, psprintf("%s in %s", problem, owner->name)) != NULL;
	if (owner->kind == AVRO_ENUM)
		return true;
	member->default_value = json_member(json, "default");
	member->type = parse_type(parser, json_member(json, "type"), namespace);
	return member->type != NULL;
}

static AvroType *
parse_members(Parser *parser, AvroType *type, const JsonbValue *list, const char *namespace)
{
	if (list == NULL || !json_is_array(list))
		return refuse(parser, psprintf("has no list of %s in %s",
									   type->kind == AVRO_ENUM ? "symbols" : "fields", type->name));
	type->count = JsonContainerSize(list->val.binary.data);
	type->members = palloc0(type->count * sizeof(AvroMember));
	for (int i = 0; i < type->count; i++)
		if (!parse_member(parser, type, &type->members[i],
						  getIthJsonbValueFromContainer(list->val.binary.data, i), namespace))
			return NULL;
	return type;
}

static AvroType *
parse_named(Parser *parser, AvroKind kind, const JsonbValue *json, const char *enclosing)
{
	const char *name = json_string_member(json, "name");
	const char *namespace = json_string_member(json, "namespace");
	AvroType *type = new_type(kind);

	if (name == NULL)
		return refuse(parser, psprintf("has type \"%s\" with no name", kind_names[kind]));
	type->name = full_name(name, namespace != NULL ? namespace : enclosing);
	if (find_named(parser, type->name) != NULL)
		return refuse(parser, psprintf("defines %s twice", type->name));
	parser->named_types = lappend(parser->named_types, type);
	if (kind == AVRO_FIXED)
	{
		type->size = json_count_member(json, "size");
		return type->size >= 0 ? type : refuse(parser, psprintf("has no size in %s", type->name));
	}

	const char *last_dot = strrchr(type->name, '.');

	return parse_members(parser, type, json_member(json, kind == AVRO_ENUM ? "symbols" : "fields"),
						 last_dot != NULL ? pnstrdup(type->name, last_dot - type->name) : "");
}

/* The specification says to ignore a logical type that is unknown or on the wrong type. */
static AvroType *
parse_logical(Parser *parser, AvroType *type, const JsonbValue *json)
{
	const char *name = json_string_member(json, "logicalType");

	if (type == NULL || name == NULL)
		return type;
	for (size_t i = 0; i < lengthof(logical_types); i++)
		if (logical_types[i].kind == type->kind && strcmp(logical_types[i].name, name) == 0)
		{
			type->logical = logical_types[i].logical;
			type->nanos_per_unit = logical_types[i].nanos_per_unit;
		}
	if (type->logical != LOGICAL_DECIMAL)
		return type;
	type->precision = json_count_member(json, "precision");
	type->scale = json_member(json, "scale") != NULL ? json_count_member(json, "scale") : 0;
	if (type->precision < 1 || type->precision > MAX_DECIMAL_PRECISION || type->scale < 0 ||
		type->scale > type->precision || type->size > MAX_DECIMAL_PRECISION)
		return refuse(parser, "has a decimal with an invalid precision or scale");
	return type;
}

static AvroType *
parse_collection(Parser *parser, AvroKind kind, const JsonbValue *item, const char *namespace)
{
	AvroType *type = new_type(kind);

	type->item = parse_type(parser, item, namespace);
	return type->item != NULL ? type : NULL;
}

static AvroType *
parse_type(Parser *parser, const JsonbValue *json, const char *namespace)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (json != NULL && json->type == jbvString)
		return parse_reference(parser, pnstrdup(json->val.string.val, json->val.string.len),
							   namespace);
	if (json_is_array(json))
		return parse_members(parser, new_type(AVRO_UNION), json, namespace);

	const char *name = json_string_member(json, "type");

	if (name == NULL)
		return refuse(parser, "lacks a type where one is needed");
	if (strcmp(name, "array") == 0)
		return parse_collection(parser, AVRO_ARRAY, json_member(json, "items"), namespace);
	if (strcmp(name, "map") == 0)
		return parse_collection(parser, AVRO_MAP, json_member(json, "values"), namespace);
	if (strcmp(name, "error") == 0)
		return parse_named(parser, AVRO_RECORD, json, namespace);
	for (AvroKind kind = AVRO_RECORD; kind <= AVRO_FIXED; kind++)
		if (strcmp(name, kind_names[kind]) == 0)
			return parse_logical(parser, parse_named(parser, kind, json, namespace), json);

	AvroType *type = parse_reference(parser, name, namespace);

	return type != NULL && type->name == NULL ? parse_logical(parser, type, json) : type;
}

static AvroType *
parse_text(Parser *parser, const char *definition)
{
	JsonbValue root;

	if (!parse_json_with_zeros(bytes_of_string(without_json_comments(definition)), &root,
							   parser->failure))
		return refuse(parser, "is not valid JSON");
	return parse_type(parser, &root, "");
}

/*
 * Referenced schemas may use each other's types, and come in no useful order.  So each is tried
 * until no more can be parsed.  If one that is needed is left over, its type shows up as unknown.
 */
static void
parse_referenced(Parser *parser)
{
	List *waiting = list_copy(parser->options.referenced);

	for (int i = list_length(waiting) - 1; i >= 0; i--)
	{
		int known = list_length(parser->named_types);

		if (parse_text(parser, list_nth(waiting, i)) == NULL)
			parser->named_types = list_truncate(parser->named_types, known);
		else
		{
			waiting = list_delete_nth_cell(waiting, i);
			i = list_length(waiting);
		}
	}
}

AvroType *
avro_parse(const char *definition, AvroOptions options, Failure *failure)
{
	Parser parser = {options, NIL, failure};

	parse_referenced(&parser);
	return parse_text(&parser, definition);
}

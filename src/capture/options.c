/* The `options` of capture(). */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"

#include "capture/connector.h"
#include "capture/format.h"
#include "capture/masks.h"
#include "pg/parse_json.h"
#include "serialize/text.h"

/* Every format has these. */
static const Option common_options[] = {
	{OPTION_REPLICATED, "false", BOOLEAN_CHOICES},
	{OPTION_IGNORE_REMOVED, "false", BOOLEAN_CHOICES},
	{OPTION_SNAPSHOT, "initial", "initial, no_data, never, when_needed, always"},
	{OPTION_SKIP_UNCHANGED, "true", BOOLEAN_CHOICES},
	{OPTION_SKIPPED, "t"},
	{OPTION_KEY_COLUMNS},
	{OPTION_INCLUDE_COLUMNS},
	{OPTION_EXCLUDE_COLUMNS},
	{"table.include.list"},
	{"table.exclude.list"},
	{"schema.include.list"},
	{"schema.exclude.list"},
	{NULL},
};

List *
split_trimmed(const char *text, char separator)
{
	List *parts = NIL;

	for (const char *next = text; next != NULL;)
	{
		const char *start = next;
		const char *end = strchr(start, separator);

		next = end != NULL ? end + 1 : NULL;
		if (end == NULL)
			end = start + strlen(start);
		while (start < end && scanner_isspace(*start))
			start++;
		while (start < end && scanner_isspace(end[-1]))
			end--;
		parts = lappend(parts, pnstrdup(start, end - start));
	}
	return parts;
}

static const Option *
find_among(const Option *options, const char *name)
{
	for (const Option *option = options; option != NULL && option->name != NULL; option++)
		if (pg_strcasecmp(name, option->name) == 0)
			return option;
	return NULL;
}

const Option *
find_option(const Format *format, const char *name)
{
	const Option *option = find_among(common_options, name);

	return option != NULL ? option : find_among(format->options, name);
}

static void
refuse_option(const Format *format, const char *name)
{
	StringInfo known = makeStringInfo();

	for (const Option *option = format->options; option != NULL && option->name != NULL; option++)
		appendStringInfo(known, "%s, ", option->name);
	for (const Option *option = common_options; option->name != NULL; option++)
		appendStringInfo(known, "%s, ", option->name);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("format \"%s\" has no option \"%s\"", format->name, without_salt(name)),
			errhint("Its options are: %sand the masks.", known->data));
}

const char *
without_transform_prefix(const char *name)
{
	const char *prefix = "transforms.";
	const char *dot =
		strncmp(name, prefix, strlen(prefix)) == 0 ? strchr(name + strlen(prefix), '.') : NULL;

	return dot != NULL ? dot + 1 : name;
}

static char *
trimmed(const char *text, int len)
{
	return linitial(split_trimmed(pnstrdup(text, len), '\1'));
}

static const char *
text_of_value(const char *name, const JsonbValue *value)
{
	StringInfo text = makeStringInfo();

	if (value->type == jbvNull)
		return NULL;
	if (value->type == jbvString)
		return trimmed(value->val.string.val, value->val.string.len);
	if (value->type == jbvBinary)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" cannot be an array or an object", without_salt(name)));
	write_jsonb_value(text, value);
	return trimmed(text->data, text->len);
}

static List *
properties_in(const JsonbContainer *object)
{
	JsonbIterator *iterator = JsonbIteratorInit((JsonbContainer *) object);
	JsonbIteratorToken token;
	JsonbValue item;
	List *properties = NIL;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token != WJB_KEY)
			continue;

		Property *property = palloc(sizeof(Property));

		property->name = trimmed(item.val.string.val, item.val.string.len);
		JsonbIteratorNext(&iterator, &item, true);
		property->value = text_of_value(property->name, &item);
		properties = lappend(properties, property);
	}
	return properties;
}

List *
properties_of(const Jsonb *object)
{
	if (object == NULL)
		return NIL;
	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));

	/* Connect's REST API has a connector's properties under "config". */
	JsonbValue *config = getKeyJsonValueFromContainer((JsonbContainer *) &object->root, "config",
													  strlen("config"), NULL);

	return properties_in(config != NULL && json_is_object(config) ? config->val.binary.data
																  : &object->root);
}

static const char *
checked_value(const Option *option, const char *given)
{
	ListCell *cell;

	if (option->choices == NULL || given == NULL)
		return given;

	List *choices = split_trimmed(option->choices, ',');

	foreach (cell, choices)
		if (pg_strcasecmp(given, lfirst(cell)) == 0)
			return lfirst(cell);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", option->name, given),
			errhint("Its values are: %s.", option->choices));
}

static JsonbValue *
json_string(const char *string)
{
	JsonbValue *value = palloc(sizeof(JsonbValue));

	*value = (JsonbValue){jbvString, .val.string = {(int) strlen(string), pstrdup(string)}};
	return value;
}

static Jsonb *
with_member(const Jsonb *object, const char *name, JsonbValue *value)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	pushJsonbValue(&state, WJB_KEY, json_string(name));
	pushJsonbValue(&state, WJB_VALUE, value);

	Jsonb *pair = JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));

	return DatumGetJsonbP(
		DirectFunctionCall2(jsonb_concat, PointerGetDatum(object), JsonbPGetDatum(pair)));
}

void
option_set(Definition *definition, const char *name, const char *value)
{
	if (value != NULL)
		definition->options = with_member(definition->options, name, json_string(value));
	else
		definition->options = DatumGetJsonbP(DirectFunctionCall2(
			jsonb_delete, JsonbPGetDatum(definition->options), CStringGetTextDatum(name)));
}

void
options_define(Definition *definition, const Jsonb *kept, const Jsonb *given)
{
	List *changes = apply_connector(properties_of(given), &definition->format);
	List *properties = properties_of(kept);
	int kept_count = list_length(properties);
	ListCell *cell;

	definition->options = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")));
	properties = list_concat(properties, changes);
	foreach (cell, properties)
	{
		const Property *property = lfirst(cell);
		const char *name = without_transform_prefix(property->name);
		const Option *option = find_option(definition->format, name);

		/* What was kept from another format is left behind. */
		if (option != NULL)
			option_set(definition, option->name, checked_value(option, property->value));
		else if (is_mask_option(name))
			option_set(definition, name, property->value);
		else if (foreach_current_index(cell) >= kept_count && property->value != NULL)
			refuse_option(definition->format, name);
	}
	check_connector_options(definition);
}

Jsonb *
options_replacing(const Jsonb *new, const Jsonb *old)
{
	List *properties = properties_of(old);
	Jsonb *changes = (Jsonb *) new;
	ListCell *cell;

	foreach (cell, properties)
	{
		const char *name = ((Property *) lfirst(cell))->name;

		if (getKeyJsonValueFromContainer((JsonbContainer *) &new->root, name, (int) strlen(name),
										 NULL) == NULL)
			changes = with_member(changes, name, &(JsonbValue){jbvNull});
	}
	return changes;
}

const char *
option_text(const Definition *definition, const char *name)
{
	JsonbValue *value =
		getKeyJsonValueFromContainer(&definition->options->root, name, (int) strlen(name), NULL);

	if (value != NULL && value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);

	const Option *option = find_option(definition->format, name);

	return option != NULL ? option->default_value : NULL;
}

bool
option_is(const Definition *definition, const char *name, const char *value)
{
	const char *actual = option_text(definition, name);

	return actual != NULL && strcmp(actual, value) == 0;
}

bool
skips_snapshot(const Definition *definition)
{
	return option_is(definition, OPTION_SNAPSHOT, "no_data") ||
		   option_is(definition, OPTION_SNAPSHOT, "never");
}

bool
options_give_same_rows(const Definition *a, const Definition *b)
{
	List *properties = list_concat(properties_of(a->options), properties_of(b->options));
	ListCell *cell;

	/* The common options choose tables, columns and operations, which the caller compares. */
	foreach (cell, properties)
	{
		const char *name = ((Property *) lfirst(cell))->name;

		if (find_among(common_options, name) == NULL && !same_option(a, b, name))
			return false;
	}
	return option_is_true(b, OPTION_REPLICATED) || !option_is_true(a, OPTION_REPLICATED);
}
